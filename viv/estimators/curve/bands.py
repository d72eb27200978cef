"""From series IV of several sizes to one set of bounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, stdtrit

from viv.data.sample import Array
from viv.estimators.curve.pilot import Basis, Pilot
from viv.estimators.curve.sieve import Averages, Sieve, slope_modifiers
from viv.stats.splines import quantile_knots

# The splines to choose from. The line, with 2, is used only if the instruments can show no bend.
KNOTS = (2, 3, 4, 5, 7, 10, 14)
LEAST_KNOTS = 4
# The rule of thumb for a first stage that the usual errors can be trusted with.
STRONG = 10
# A spline is too small if a larger one is further from it than its own band and this many errors.
CONTRADICTION = 0.5
DRAWS = 4000
Target = Callable[[Sieve], Averages]


@dataclass(frozen=True)
class Bounds:
    """`margin` is for sampling error, and `allowance` for the spline's bias."""

    centre: Array
    margin: Array
    allowance: Array

    @property
    def low(self) -> Array:
        return self.centre - self.margin - self.allowance

    @property
    def high(self) -> Array:
        return self.centre + self.margin + self.allowance


class Series:
    """The sieves that the instruments are strong enough for, or else the smallest."""

    def __init__(self, pilot: Pilot, groups: Array, controlled: bool) -> None:
        """The slope may differ between the columns of `groups`."""
        self.pilot, sample = pilot, pilot.sample
        self.sampling = replace(pilot.sampling, errors="robust")
        modifiers = slope_modifiers(pilot, groups)
        self.sieves = [Sieve(pilot, Basis(np.zeros(0)), modifiers, controlled)]
        for count in KNOTS[1:] if len(np.unique(sample.t)) > 2 else ():
            knots = quantile_knots(sample.t, count)
            if len(knots) > max(2, len(self.sieves[-1].basis.knots)):
                sieve = Sieve(pilot, Basis(knots), modifiers, controlled)
                if sieve.strength < STRONG:
                    break
                self.sieves.append(sieve)

    @property
    def misses_bends(self) -> bool:
        """Whether the treatment's values leave room for bends that no sieve can show."""
        knots = max(2, len(self.sieves[-1].basis.knots))
        return knots < min(LEAST_KNOTS, len(np.unique(self.pilot.sample.t)))

    def bounds(self, target: Target, jointly: bool) -> tuple[Bounds, Sieve]:
        """The narrowest 95% bounds that no larger spline contradicts, and their sieve."""
        least = min(LEAST_KNOTS, len(self.sieves[-1].basis.knots))
        sieves = [each for each in self.sieves if len(each.basis.knots) >= least]
        found = [self._bounds(each, target(each), jointly) for each in sieves]
        allowed = [
            index
            for index, (small, _) in enumerate(found)
            if not any(
                np.any(
                    abs(small.centre - large.centre)
                    > large.margin + CONTRADICTION * errors + small.allowance + large.allowance
                )
                for large, errors in found[index + 1 :]
            )
        ]
        best = min(allowed, key=lambda index: np.mean(found[index][0].high - found[index][0].low))
        return found[best][0], sieves[best]

    def _bounds(self, sieve: Sieve, averages: Averages, jointly: bool) -> tuple[Bounds, Array]:
        """Also returns the errors. What the pilot's bend adds beyond the spline may be wholly
        wrong, or only half of what is needed, so it is allowed for on both sides."""
        estimator, scores = self.sampling.covariance, averages.scores
        parameters = self.pilot.net.basis.shape[1] + len(sieve.coefficients)
        covariance = estimator.correction(parameters) * estimator.joint(
            scores, np.ones((len(scores), 1))
        )
        errors = np.sqrt(covariance.diagonal())
        freedom = self._freedom(averages, parameters)
        critical = _sup_t(covariance, freedom) if jointly else stdtrit(freedom, 0.975)
        allowance = abs(averages.values - averages.with_pilot)
        return Bounds(averages.with_pilot, critical * errors, allowance), errors

    def _freedom(self, averages: Averages, parameters: int) -> Array:
        """For each average, from how evenly the units share its variance. Noise alone makes the
        shares three times as uneven as their expectations."""
        shares = self.sampling.totals(averages.scores) ** 2
        effective = 3 * shares.sum(axis=0) ** 2 / (np.square(shares).sum(axis=0) + 1e-300)
        return np.clip(effective - 2, 1, self.sampling.covariance.freedom(parameters))


def _sup_t(covariance: Array, freedom: Array) -> Array:
    """Critical values at which all the intervals cover at once (Montiel Olea and Plagborg-Moller
    2019). Each has the tail that normal errors would need, in its own t distribution."""
    errors = np.sqrt(covariance.diagonal()) + 1e-300
    sizes, directions = np.linalg.eigh(covariance / errors / errors[:, None])
    draws = np.random.default_rng(0).normal(size=(DRAWS, len(sizes)))
    largest = np.abs(draws * np.sqrt(sizes.clip(0)) @ directions.T).max(axis=1)
    return stdtrit(freedom, ndtr(np.quantile(largest, 0.95)))
