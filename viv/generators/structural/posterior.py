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
# The prior probability that the effect does not follow T's spread at all. The likelihood
# can hardly tell rho from -rho, so the choice of sign rests on it; the size of rho must not.
EVEN_FOR_SIZE, EVEN_FOR_SIGN = 0.03, 0.5
ODDS_OF_NO_CONFOUNDING = 0.5
# With a normal W, a free effect would fit rho and -rho exactly alike. Most of any difference
# between the two comes from error in the summaries, and this share of it is ignored.
MIRROR_DISCOUNT = 0.65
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
        self.g, self.covariance = g, covariance
        related, even = np.full((2, len(rho)), -np.inf)
        alive = loglik > loglik.max() - HOPELESS
        related[alive], even[alive] = loglik[alive] + _simplicity(
            g[alive], covariance[alive], *self.blocks
        )
        size, sign = (
            np.logaddexp(related + np.log(1 - p), even + np.log(p))
            for p in (EVEN_FOR_SIZE, EVEN_FOR_SIGN)
        )
        widths, sides = np.log(np.gradient(rho)), (rho < 0, rho > 0)
        if min(size[side].max() for side in sides) > size[rho == 0][0] + 2:
            for side in sides:
                size[side] += logsumexp((sign + widths)[side]) - logsumexp((size + widths)[side])
                if self.likelihood.components == 1:
                    size[side] -= MIRROR_DISCOUNT * (loglik[side].max() - loglik.max())
        self.evidence, self.mass = size, softmax(size + widths)

    def best_rho(self) -> float:
        """The median, with a prior mass on exactly no confounding. Without it, chance and
        a varying effect would invent a little."""
        zero = np.abs(self.rho).argmin()
        mass = self.mass.copy()
        mass[zero] *= 1 + ODDS_OF_NO_CONFOUNDING * np.ptp(self.rho) / np.gradient(self.rho)[zero]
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

    def where_zero(self, contrast: Array) -> Array:
        """Weights on rho, given only that this contrast of g's coefficients is zero."""
        variance = contrast @ self.covariance[self.evidence.argmax()] @ contrast
        square = np.where(np.isfinite(self.evidence), (self.g @ contrast) ** 2 / variance, np.inf)
        return softmax(np.log(np.gradient(self.rho)) - square / 2)

    def effect_interval(self, mass: Array, extra_error: float) -> tuple[float, float]:
        """The interval of the effect, mixed over rho with the given weights."""
        error = np.hypot(self.error, extra_error)
        ends = (self.effect - 5 * error).min(), (self.effect + 5 * error).max()

        def excess(value: float, level: float) -> float:
            return float(mass @ ndtr((value - self.effect) / error)) - level

        return brentq(excess, *ends, args=(TAIL,)), brentq(excess, *ends, args=(1 - TAIL,))


def _simplicity(g: Array, covariance: Array, along: slice, across: slice, curve: slice) -> Array:
    """The log marginal likelihood of the coefficients that make the effect vary.

    In the first row the slope varies along T's spread about as much as it does across it, and
    in the second only as much as error in the summaries would make it seem to.
    The curve has a scale of its own.
    """
    slope, scales = slice(along.start, across.stop), SCALES[:, None]
    is_along = np.arange(slope.start, slope.stop) < along.stop
    slight = (0.08 * scales).clip(SCALES[0])
    priors = np.where(is_along, scales, scales), np.where(is_along, slight, scales)
    bends = _marginal(
        g[:, curve], covariance[:, curve, curve], scales.repeat(curve.stop - curve.start, 1)
    )
    return bends + [_marginal(g[:, slope], covariance[:, slope, slope], prior) for prior in priors]


def _marginal(estimate: Array, covariance: Array, prior_sds: Array) -> Array:
    """Laplace's approximation relative to the maximum, averaged over the rows of `prior_sds`."""
    total = covariance + (prior_sds[:, None, None, :] ** 2) * np.eye(estimate.shape[1])
    occam = np.linalg.slogdet(total)[1] - np.linalg.slogdet(covariance)[1]
    return logsumexp(-0.5 * (_chi_square(estimate, total) + occam), axis=0)


def _chi_square(estimate: Array, covariance: Array) -> Array:
    return (estimate * np.linalg.solve(covariance, estimate[..., None])[..., 0]).sum(axis=-1)
