"""How plausible each strength of confounding is, and the effect that follows.

The likelihood is profiled over rho, the correlation of T's residual with U. Where it cannot
tell two values apart, the one that needs the simpler effect wins: the coefficients that make
the effect vary are integrated over a prior of unknown scale.
"""

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline, make_interp_spline
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr, softmax

from viv.data.sample import Array
from viv.generators.structural.design import Regressors
from viv.generators.structural.likelihood import Likelihood, Solution
from viv.generators.summaries import TAIL

GRID = np.arange(1, 10) / 10
REFINEMENTS = 3
SCALES = np.geomspace(0.01, 3, 10)
ALONG_RATIOS = {0.0: 0.03, 1.0: 0.27, 2.5: 0.7}
HOPELESS = 60.0


def profile(likelihood: Likelihood, unconfounded: Solution) -> list[Solution]:
    """Walk from rho = 0 to either side, starting each fit from the trend of the last two."""
    solutions = [unconfounded]
    for side in (GRID, -GRID):
        path = [solutions[1] if len(solutions) > 1 else unconfounded, unconfounded]
        for rho in side:
            start = 2 * path[-1].parameters - path[-2].parameters
            if (
                likelihood.objective(start, rho)[0]
                > likelihood.objective(path[-1].parameters, rho)[0]
            ):
                start = path[-1].parameters
            path.append(likelihood.maximize(float(rho), start, path[-1].covariance))
        solutions += path[2:]
    return sorted(solutions, key=lambda solution: solution.rho)


class Posterior:
    """Holds a fine grid `rho` with its `mass`, and the `effect` and its `error` at each point.

    `average` is the vector that turns the coefficients of g into the average effect.
    """

    def __init__(
        self, likelihood: Likelihood, unconfounded: Solution, regressors: Regressors, average: Array
    ) -> None:
        self.likelihood, self.blocks, self.average = likelihood, regressors.blocks, average
        self.solutions = profile(likelihood, unconfounded)
        for _ in range(REFINEMENTS):
            self._interpolate()
            between = np.add.reduceat(self.mass, np.searchsorted(self.rho, self.nodes[:-1]))
            middles = (self.nodes[:-1] + self.nodes[1:]) / 2
            added = [self.solve(rho) for rho in middles[between > 0.2]]
            self.solutions = sorted(self.solutions + added, key=lambda solution: solution.rho)
        self._interpolate()

    def solve(self, rho: float) -> Solution:
        nearest = self.solutions[np.abs(self.nodes - rho).argmin()]
        return self.likelihood.maximize(float(rho), nearest.parameters, nearest.covariance)

    def _interpolate(self) -> None:
        self.nodes = nodes = np.array([each.rho for each in self.solutions])
        self.rho = rho = np.interp(
            np.arange(20 * len(nodes) - 19) / 20, np.arange(len(nodes)), nodes
        )
        size = len(self.average)
        g = CubicSpline(nodes, [each.parameters[:size] for each in self.solutions])(rho)
        covariance = make_interp_spline(
            nodes, [each.covariance[:size, :size] for each in self.solutions], k=1
        )(rho)
        loglik = CubicHermiteSpline(
            nodes, *np.transpose([(each.loglik, each.slope) for each in self.solutions])
        )(rho)
        self.effect, self.error = (
            g @ self.average,
            np.sqrt(self.average @ covariance @ self.average),
        )
        along = self.blocks[0]
        self.unevenness = _chi_square(g[:, along], covariance[:, along, along])
        self.evidence = np.full(len(rho), -np.inf)
        alive = loglik > loglik.max() - HOPELESS
        self.evidence[alive] = loglik[alive] + _simplicity(
            g[alive], covariance[alive], *self.blocks
        )
        self.mass = softmax(self.evidence + np.log(np.gradient(rho)))

    def best_rho(self) -> float:
        """The median, with even prior odds on exactly no confounding. Without them, chance and
        a varying effect would invent a little."""
        zero = np.abs(self.rho).argmin()
        mass = self.mass.copy()
        mass[zero] *= 1 + np.ptp(self.rho) / np.gradient(self.rho)[zero]
        return float(self.rho[np.searchsorted(mass.cumsum(), mass.sum() / 2)])

    def rho_interval(self) -> tuple[float, float]:
        low, high = np.interp([TAIL, 1 - TAIL], self.mass.cumsum() - self.mass / 2, self.rho)
        return float(low), float(high)

    def rivals(self) -> float:
        """The mass that lies beyond a valley from the highest peak."""
        peak = int(self.evidence.argmax())
        mass = 0.0
        for side in (slice(peak, None), slice(peak, None, -1)):
            evidence = self.evidence[side]
            beyond = np.maximum.accumulate(evidence > np.minimum.accumulate(evidence) + 1)
            mass += self.mass[side][beyond].sum()
        return mass

    def effect_interval(self, mass: Array, extra_error: float) -> tuple[float, float]:
        """The interval of the effect, mixed over rho with the given weights."""
        error = np.hypot(self.error, extra_error)
        ends = (self.effect - 5 * error).min(), (self.effect + 5 * error).max()

        def excess(value: float, level: float) -> float:
            return float(mass @ ndtr((value - self.effect) / error)) - level

        return brentq(excess, *ends, args=(TAIL,)), brentq(excess, *ends, args=(1 - TAIL,))


def _simplicity(g: Array, covariance: Array, along: slice, across: slice, curve: slice) -> Array:
    """The log marginal likelihood of the coefficients that make the effect vary.

    The slope varies along T's spread by some multiple of what it does across it, with the
    prior in `ALONG_RATIOS`. The curve has a scale of its own.
    """
    slope = slice(along.start, across.stop)
    is_along = np.arange(slope.start, slope.stop) < along.stop
    slopes = [
        np.log(prior)
        + _marginal(
            g[:, slope],
            covariance[:, slope, slope],
            np.where(is_along, (ratio * SCALES).clip(SCALES[0])[:, None], SCALES[:, None]),
        )
        for ratio, prior in ALONG_RATIOS.items()
    ]
    bends = _marginal(
        g[:, curve],
        covariance[:, curve, curve],
        np.outer(SCALES, np.ones(curve.stop - curve.start)),
    )
    return logsumexp(slopes, axis=0) + bends


def _marginal(estimate: Array, covariance: Array, prior_sds: Array) -> Array:
    """Laplace's approximation relative to the maximum, averaged over the rows of `prior_sds`."""
    total = covariance + (prior_sds[:, None, None, :] ** 2) * np.eye(estimate.shape[1])
    occam = np.linalg.slogdet(total)[1] - np.linalg.slogdet(covariance)[1]
    return logsumexp(-0.5 * (_chi_square(estimate, total) + occam), axis=0)


def _chi_square(estimate: Array, covariance: Array) -> Array:
    return (estimate * np.linalg.solve(covariance, estimate[..., None])[..., 0]).sum(axis=-1)
