"""First fits, by least squares on selected terms: of T, and of Y by a control function.

    T = level(X) + moved(Z, X) + V                                   (1)
    Y = a(X) + slope(X) T + bend(T) + lambda V + noise               (2)

They shape the instruments and the basis. The band does not rest on (2) being true.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from viv.data.sample import Array, Sample, zscore
from viv.estimators.adjustment import Bends
from viv.stats.least_squares import ROUNDING, least_squares, orthonormal, span
from viv.stats.sampling import Sampling
from viv.stats.selection import Projection, Terms, choose
from viv.stats.splines import quantile_knots, spline_basis

LEVEL_KNOTS = 6
# A limit on the functions of X that a slope may follow.
MAX_MODIFIERS = 200
# The quantiles over which an average over the instrument or over V is taken, and the grid for it.
SHARES, GRID = (np.arange(24) + 0.5) / 24, 200


class Pilot:
    """net: takes the functions of X that matter out of a column.
    t_left: T less `level`. `index` is the instruments combined, and net of X.
    """

    def __init__(self, sample: Sample, sampling: Sampling) -> None:
        self.sample, self.sampling = sample, sampling
        linear = Projection(sample.x, sampling)
        index = instrument_index(sample, linear)
        terms = np.zeros((len(sample), 0))
        if sample.x.shape[1]:
            terms = Bends.candidates(replace(sample, z=index[:, None]))(sample.x)
        chosen = terms[:, choose(terms, np.column_stack([index, sample.t, sample.y]), linear)]
        controls = np.hstack([sample.x, chosen])
        self.level = sample.t - Projection(controls, sampling).unweighted(sample.t)
        if sample.x.shape[1] and self.level.std() > 1e-6:
            controls = np.hstack([controls, _spline(self.level, LEVEL_KNOTS)])
        self.net = Projection(controls, sampling)
        self.t_left, self.index = (
            self.net.unweighted(sample.t),
            zscore(instrument_index(sample, self.net)),
        )
        self.level = sample.t - self.t_left

        modifiers = zscore(np.hstack([sample.x, chosen, terms])[:, :MAX_MODIFIERS])
        self._fit_treatment(modifiers, controls)
        self._fit_outcome(modifiers, controls)
        self.spread = self._spread(modifiers)

    def moved(self, index: Array) -> Array:
        """The part of T that the instruments move, if the rows had this index."""
        return self.strength * index + self.response(index)

    def expected(self, basis: Basis) -> Array:
        """E[basis(T) | Z, X] less E[basis(T) | X] under (1), which is the best instrument for
        that basis. A wrong (1) only makes it weaker."""
        noise = np.quantile(self.t_left - self.moved(self.index), SHARES)
        return self._moved_part(self.level, lambda t: np.mean([basis(t + v) for v in noise], 0))

    def given_control(self, basis: Basis) -> Array:
        """basis(T) less E[basis(T) | V, X]. Even a binary instrument makes this a strong one, but
        it is valid only if (1) holds with a V that is independent of Z."""
        return self._moved_part(self.sample.t - self.moved(self.index), basis)

    def _moved_part(self, base: Array, function: Callable[[Array], Array]) -> Array:
        """function(base + moved), less its mean over the values that the index takes."""
        own = base + self.moved(self.index)
        others = [
            base + self.moved(np.full(len(base), each)) for each in np.quantile(self.index, SHARES)
        ]
        grid = np.linspace(np.min([own, *others]), np.max([own, *others]), GRID)
        # Linear interpolation on the grid, as weights, so that all columns share the work.
        weights = _on_grid(own, grid) - sum(_on_grid(each, grid) for each in others) / len(others)
        return weights @ function(grid)

    def _fit_treatment(self, modifiers: Array, controls: Array) -> None:
        index, t = self.index[:, None], self.sample.t
        given = Projection(np.hstack([controls, index]), self.sampling)
        shapes = Terms.of(index)
        candidates = np.hstack([shapes(index), index * modifiers])
        chosen = choose(candidates, t[:, None], given)
        slopes = np.zeros(1 + candidates.shape[1])
        used = [0, *(1 + each for each in chosen)]
        slopes[used] = _fit(np.hstack([index, candidates])[:, used], t, self.net)
        own, by_x = np.split(slopes[1:], [len(shapes.terms)])
        self.response = Curve(shapes, own, float(shapes(index).mean(axis=0) @ own))
        self.strength = slopes[0] + modifiers @ by_x

    def _spread(self, modifiers: Array) -> Array:
        """How the mean size of the index changes with X."""
        size, constant = np.abs(self.index), Projection(modifiers[:, :0], self.sampling)
        chosen = modifiers[:, choose(modifiers, size[:, None], constant)]
        return chosen @ _fit(chosen, size, constant)

    def _fit_outcome(self, modifiers: Array, controls: Array) -> None:
        t, y = self.sample.t[:, None], self.sample.y
        always = np.column_stack([t, self.t_left - self.moved(self.index)])
        given = Projection(np.hstack([controls, always]), self.sampling)
        shapes = Terms.of(t)
        candidates = np.hstack([shapes(t), self.t_left[:, None] * modifiers])
        chosen = choose(candidates, y[:, None], given)
        slopes = np.zeros(candidates.shape[1])
        slopes[chosen] = _fit(np.hstack([always, candidates[:, chosen]]), y, self.net)[2:]
        own, by_x = np.split(slopes, [len(shapes.terms)])
        self.bend, self.slope = Curve(shapes, own, 0.0), modifiers @ by_x


class Curve:
    """A function of one column: the terms with a coefficient, less `offset`."""

    def __init__(self, terms: Terms, coefficients: Array, offset: float) -> None:
        used = np.flatnonzero(coefficients)
        self.terms, self.coefficients, self.offset = (
            terms.only(list(used)),
            coefficients[used],
            offset,
        )

    def __call__(self, values: Array) -> Array:
        return self.terms(values[:, None]) @ self.coefficients - self.offset


@dataclass(frozen=True)
class Basis:
    """A natural spline. With under three knots it is the line."""

    knots: Array

    def __call__(self, t: Array) -> Array:
        return spline_basis(t, self.knots)


def instrument_index(sample: Sample, net: Projection) -> Array:
    """With several instruments, each unit gets the weights that the other units ask for."""
    if sample.z.shape[1] == 1:
        return net.unweighted(sample.z[:, 0])
    sampling, left = net.sampling, net(sample.z)
    basis = span(left, ROUNDING * np.square(left).sum(axis=0).max())
    scores = sampling.totals(basis * net(sample.t)[:, None])
    index = ((scores.sum(axis=0) - scores)[sampling.units] * basis).sum(axis=1)
    return index if sampling.weights is None else index / np.sqrt(sampling.weights)


def _fit(columns: Array, target: Array, net: Projection) -> Array:
    left = net(columns)
    sizes = np.linalg.norm(left, axis=0) + 1e-9
    return least_squares(left / sizes, net(target)) / sizes


def _spline(values: Array, knots: int) -> Array:
    return orthonormal(spline_basis(values, quantile_knots(values, knots)))


def _on_grid(values: Array, grid: Array) -> sparse.csr_array:
    place = (values - grid[0]) / (grid[1] - grid[0])
    below = place.astype(int).clip(0, len(grid) - 2)
    weights = np.column_stack([1 - (place - below), place - below]).ravel()
    columns = np.column_stack([below, below + 1]).ravel()
    starts = 2 * np.arange(len(values) + 1)
    return sparse.csr_array((weights, columns, starts), (len(values), len(grid)))
