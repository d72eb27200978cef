"""Nonlinear terms of the covariates, and the choice of those that matter."""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np

from viv.data.sample import Array
from viv.stats.covariance import squares
from viv.stats.least_squares import span
from viv.stats.sampling import Sampling
from viv.storage import Storable

# Limits that keep the candidates to a few hundred: the columns with terms of their own, those
# that are paired, and the waves in all and for one column.
MAX_BENT, MAX_PAIRED, WAVES, MAX_WAVES = 40, 20, 120, 24
# With this few columns, each one's terms are also multiplied by the others.
FEW = 4
MAX_CHOSEN, UNITS_PER_TERM = 60, 10
Term = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Terms(Storable, tag="terms"):
    """Each term is a product of (column, order) factors. Orders 1 to 3 are powers, and higher
    ones are cosines of rising frequency between the column's `bounds`."""

    terms: list[Term]
    bounds: Array

    @classmethod
    def of(cls, x: Array, relevance: Array | None = None) -> Terms:
        """Squares, cubes, waves and products. Of many columns, the most relevant ones get them."""
        order = (
            np.arange(x.shape[1]) if relevance is None else np.argsort(-relevance, kind="stable")
        )
        levels = {column: len(np.unique(x[:2000, column])) for column in order.tolist()}
        bent = [column for column, count in levels.items() if count > 2][:MAX_BENT]
        waves = min(MAX_WAVES, WAVES // max(len(bent), 1))
        alone = [(c, k) for c in bent for k in range(2, min(4 + waves, levels[c]))]
        terms: list[Term] = [(factor,) for factor in alone]
        terms += [((a, 1), (b, 1)) for a, b in combinations(list(levels)[:MAX_PAIRED], 2)]
        if len(levels) <= FEW:
            terms += [(factor, (c, 1)) for factor in alone for c in levels if c != factor[0]]
        return cls(terms, np.quantile(x, [0.002, 0.998], axis=0) if x.size else np.zeros((2, 0)))

    def with_lines(self, columns: int) -> Terms:
        """With the columns themselves, in front."""
        return Terms([((column, 1),) for column in range(columns)] + self.terms, self.bounds)

    def only(self, chosen: list[int]) -> Terms:
        return Terms([self.terms[index] for index in chosen], self.bounds)

    def __call__(self, x: Array) -> Array:
        factors = {each: self._factor(x, *each) for each in set().union(*self.terms)}
        values = np.ones((len(self.terms), len(x)))
        for row, term in zip(values, self.terms, strict=True):
            for factor in term:
                row *= factors[factor]
        return values.T

    def _factor(self, x: Array, column: int, order: int) -> Array:
        values = x[:, column]
        if order <= 3:
            return reduce(np.multiply, [values] * order)
        low, high = self.bounds[:, column]
        share = (values - low) / (high - low or 1)
        angle = np.multiply((order - 3) * np.pi, share.clip(0, 1, out=share), out=share)
        return np.cos(angle, out=angle)


class Projection:
    """Takes the fixed effects and some controls out of columns. The results are weighted."""

    def __init__(self, controls: Array, sampling: Sampling) -> None:
        self.sampling = sampling
        ones = np.ones((len(controls), 0 if sampling.groups else 1))
        raw = np.hstack([ones, controls])
        net = self._net(raw) / (np.linalg.norm(sampling.weighted(raw), axis=0) + 1e-300)
        self.basis = span(net)

    def __call__(self, columns: Array) -> Array:
        net = self._net(columns.reshape(len(columns), -1))
        fitted = self.basis @ (self.basis.T @ net)
        return np.subtract(net, fitted, out=fitted).reshape(columns.shape)

    def unweighted(self, columns: Array) -> Array:
        """What is left, in the columns' own units."""
        weights = self.sampling.weights
        return self(columns) if weights is None else (self(columns).T / np.sqrt(weights)).T

    def _net(self, columns: Array) -> Array:
        return self.sampling.weighted(self.sampling.within(columns) if columns.size else columns)


def choose(candidates: Array, targets: Array, given: Projection, noise: float = 0) -> list[int]:
    """The candidates that help to predict any target, by forward selection for each.

    Controlling for all of them is the double selection of Belloni, Chernozhukov and Hansen
    (2014). A term must beat the best of so many useless ones, by a test that allows for clusters.
    A target is taken to have at least the variance `noise`, however well it is fitted.
    """
    if not candidates.shape[1]:
        return []
    floors = 1e-9 * squares(candidates)
    left = given(candidates)
    chosen = [_forward(left, floors, target, given.sampling, noise) for target in given(targets).T]
    return sorted(set().union(*chosen))


def _forward(
    candidates: Array, floors: Array, target: Array, sampling: Sampling, noise: float
) -> list[int]:
    threshold, norms = 2 * np.log(candidates.shape[1]) + 2, squares(candidates)
    chosen: list[int] = []
    basis = candidates[:, :0]
    for _ in range(min(MAX_CHOSEN, sampling.unit_count // UNITS_PER_TERM)):
        gains = (target @ candidates) ** 2 / np.where(norms > floors, norms, np.inf)
        best = int(gains.argmax())
        if gains[best] <= threshold * max(np.mean(target**2), noise, 1e-12):
            break
        new = candidates[:, best] - basis @ (candidates[:, best] @ basis)
        new /= np.linalg.norm(new)
        norms[best] = 0
        if (new @ target) ** 2 > threshold * np.square(sampling.totals(new * target)).sum():
            chosen.append(best)
            basis, target = np.column_stack([basis, new]), target - new * (new @ target)
            norms -= (new @ candidates) ** 2
    return chosen
