"""The posterior of rho, and the effect that follows: Eqs. 13 to 16."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, softmax

from viv.data.sample import Array
from viv.estimators.structural.evidence import Blocks, log_evidence
from viv.estimators.structural.profile import Grid, Profile
from viv.estimators.summaries import TAIL
from viv.stats.linear import Interval

# Numerical: so many times, a node is added in each gap that holds more than this mass.
REFINEMENTS, CROWDED = 3, 0.2
# The prior odds of exactly no confounding. Without them, chance and a varying effect would
# invent a little. Chosen on the simulated designs, with seeds from 100.
ODDS_OF_NO_CONFOUNDING = 0.5
# A dip in log evidence that is deeper than the error of interpolation separates two solutions.
VALLEY = 1.0


class Posterior:
    """The `mass` at each `rho` of a grid (Eq. 13), and the `effect` and its `error` there
    (Eq. 15). `average` turns the coefficients of g into the average effect."""

    def __init__(self, grid: Grid, evidence: Array, average: Array) -> None:
        self.grid, self.rho, self.evidence = grid, grid.rho, evidence
        self.mass = softmax(evidence + grid.log_widths)
        self.effect, self.error = grid.g @ average, np.sqrt(average @ grid.covariance @ average)

    def best_rho(self) -> float:
        """Eq. 14: the median, with a prior mass on exactly no confounding."""
        zero = np.abs(self.rho).argmin()
        mass = self.mass.copy()
        mass[zero] *= 1 + ODDS_OF_NO_CONFOUNDING * np.ptp(self.rho) / np.gradient(self.rho)[zero]
        return float(self.rho[np.searchsorted(mass.cumsum(), mass.sum() / 2)])

    def rho_interval(self) -> Interval:
        low, high = np.interp([TAIL, 1 - TAIL], self.mass.cumsum() - self.mass / 2, self.rho)
        return float(low), float(high)

    def rivals(self) -> float:
        """The mass that lies beyond a valley from the highest peak."""
        peak = int(self.evidence.argmax())
        mass = 0.0
        for side in (slice(peak, None), slice(peak, None, -1)):
            evidence = self.evidence[side]
            beyond = np.maximum.accumulate(evidence > np.minimum.accumulate(evidence) + VALLEY)
            mass += self.mass[side][beyond].sum()
        return mass

    def where_zero(self, contrast: Array) -> Array:
        """Weights on rho, given only that this contrast of g's coefficients is zero."""
        variance = contrast @ self.grid.covariance[self.evidence.argmax()] @ contrast
        square = (self.grid.g @ contrast) ** 2 / variance
        square[~np.isfinite(self.evidence)] = np.inf
        return softmax(self.grid.log_widths - square / 2)

    def effect_interval(self, mass: Array, extra_error: float) -> Interval:
        """Eq. 16: the interval of the effect, mixed over rho with the given weights."""
        error = np.hypot(self.error, extra_error)
        ends = (self.effect - 5 * error).min(), (self.effect + 5 * error).max()

        def excess(value: float, level: float) -> float:
            return float(mass @ ndtr((value - self.effect) / error)) - level

        return brentq(excess, *ends, args=(TAIL,)), brentq(excess, *ends, args=(1 - TAIL,))


def refined_posterior(profile: Profile, blocks: Blocks, average: Array) -> Posterior:
    """Adds nodes to the profile where the mass lies."""

    def posterior() -> Posterior:
        grid = profile.interpolate()
        return Posterior(
            grid, log_evidence(grid, blocks, profile.likelihood.components == 1), average
        )

    for _ in range(REFINEMENTS):
        rough, nodes = posterior(), profile.nodes
        between = np.add.reduceat(rough.mass, np.searchsorted(rough.rho, nodes[:-1]))
        profile.add_nodes(((nodes[:-1] + nodes[1:]) / 2)[between > CROWDED])
    return posterior()
