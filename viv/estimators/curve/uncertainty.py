"""The band and the group effects that go with one supported answer, in the user's units."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from viv.data.sample import Array, zscore
from viv.estimators.base import Estimate
from viv.estimators.curve.bands import Bounds, Series, Target
from viv.estimators.curve.pilot import Pilot
from viv.estimators.curve.sieve import Sieve
from viv.tables.problem import Problem

# Past this many rows, a band would be narrower than its selected terms are exact.
MAX_ROWS = 50_000
# Numerical: how much of the outcome's noise is mixed into a generated instrument, in its sds.
CONTAMINATION = 0.1
# The score statistic that a group's first stage must reach: 3 standard errors.
STRONG_IN_GROUP = 9
# A line has two parameters: the root of the 95% chi-square with two degrees, and with one.
BOTH, ONE = 2.448, 1.96


class Uncertainty:
    """`z` is the user's instruments, or those that were generated for `answer`. `unlearned` is
    how far bends in the covariates might still move the scaled effect."""

    def __init__(self, problem: Problem, z: Array, answer: Estimate, unlearned: float) -> None:
        self.unlearned = unlearned
        self.rows, self.encoders = problem.sampling.subset(MAX_ROWS), problem.encoders
        self.sample, self.sampling = (
            replace(problem.sample, z=z)[self.rows],
            problem.sampling[self.rows],
        )
        self.generated, self.constant = not problem.sample.z.shape[1], answer.method == "lewbel"
        self.effect = answer.effect / self.encoders.unit
        self.margin = np.abs(np.divide(answer.interval, self.encoders.unit) - self.effect).max()

    @cached_property
    def pilot(self) -> Pilot:
        return Pilot(self.sample, self.sampling)

    def band(self, doses: Array) -> tuple[Array, Array]:
        """Bounds that hold at all the doses at once."""
        t, y = self.encoders.t, self.encoders.y
        doses = (doses - t.mean_) / t.scale_
        if self.constant:
            bands = [self._line(doses)]
        else:
            no_groups = self.sample.x[:, :0]
            series = [Series(self.pilot, no_groups, controlled=False)]
            if series[0].misses_bends:
                series.append(Series(self.pilot, no_groups, controlled=True))
            bands = [self._bounds(each, lambda sieve: sieve.curve(doses), True) for each in series]
        low, high = np.min([b.low for b in bands], 0), np.max([b.high for b in bands], 0)
        tilt = self.unlearned * (doses - self.sampling.mean(self.sample.t))
        return y.unscale(low + tilt.clip(max=0)), y.unscale(high + tilt.clip(min=0))

    def effects(self, members: Array) -> Array:
        """The effect, low and high for each column of indicators. A group in which the
        instruments are weak gets no figure."""
        members, count = members[self.rows], members.shape[1]
        found = np.tile([np.nan, -np.inf, np.inf], (count, 1))
        if self.constant:
            found[:] = self.effect + np.array([0, -self.margin, self.margin])
        elif (strong := self._is_strong(members)).any():
            used = members[:, strong]
            series = Series(self.pilot, used, controlled=False)
            bounds = self._bounds(series, lambda sieve: sieve.effects(used), jointly=False)
            found[strong] = np.column_stack([bounds.centre, bounds.low, bounds.high])
            found[:, 1:] += np.sort([0, self.unlearned])
        return found * self.encoders.unit

    def _bounds(self, series: Series, target: Target, jointly: bool) -> Bounds:
        bounds, sieve = series.bounds(target, jointly)
        return self._with_generation(bounds, sieve, target) if self.generated else bounds

    def _with_generation(self, bounds: Bounds, sieve: Sieve, target: Target) -> Bounds:
        """A generated instrument may hold some of U. Mixing in a little shows how that moves the
        target for each unit of the average effect, whose own interval allows for it."""
        pilot, everyone = copy(self.pilot), np.ones((len(self.sample), 1))
        pilot.index = pilot.index + CONTAMINATION * zscore(sieve.residual)
        mixed = Sieve(pilot, sieve.basis, sieve.modifiers, sieve.controlled)
        before, after = (each.effects(everyone).with_pilot for each in (sieve, mixed))
        rate = (target(mixed).with_pilot - bounds.centre) / (after - before)
        centre = bounds.centre + rate * (self.effect - before)
        return Bounds(centre, np.hypot(bounds.margin, rate * self.margin), bounds.allowance)

    def _line(self, doses: Array) -> Bounds:
        """For a method that assumes a constant effect."""
        sampling, t = replace(self.sampling, errors="robust"), self.sample.t
        rest = self.sample.y - self.effect * t
        influence = sampling.weighted(np.full((len(t), 1), 1 / len(t)))
        left = sampling.weighted((rest - sampling.mean(rest))[:, None])[:, 0]
        level = sampling.covariance.errors(influence, left, 1)
        margin = BOTH * np.hypot(level, (doses - sampling.mean(t)) * self.margin / ONE)
        return Bounds(sampling.mean(rest) + self.effect * doses, margin, 0 * doses)

    def _is_strong(self, members: Array) -> Array:
        """By each group's first stage, with the variance that it would have if there were none."""
        pilot = self.pilot
        products = (
            self.sampling.weighted(members)
            * (pilot.moved(pilot.index) * pilot.net(self.sample.t))[:, None]
        )
        totals = self.sampling.totals(products)
        return totals.sum(axis=0) ** 2 > STRONG_IN_GROUP * np.square(totals).sum(axis=0)
