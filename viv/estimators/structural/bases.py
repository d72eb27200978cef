"""The regressors of the structural model, built from the covariates' summaries: Eq. 5."""

from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array
from viv.estimators.summaries import Summaries, curve_knots
from viv.stats.least_squares import Orthonormal, least_squares, with_intercept
from viv.stats.splines import quantile_knots, spline_basis
from viv.storage import Storable

# Knots of the splines in T's mean and in its spread. Few, since each is one smooth index.
MEAN_KNOTS, SPREAD_KNOTS = 7, 3
# A direction is dropped if less than this share of it is new. For the slope's modifiers such a
# remnant is mostly the network's noise; for the rest, only rounding is a concern.
NEW_ALONG, NEW_ACROSS, NEW_OTHER = 0.02, 0.1, 1e-5


@dataclass(frozen=True)
class Regressors:
    """g = level + (constant + along + across) * residual + curve, each a set of columns.

    residual: T less its mean given X, with unit variance.
    along: functions of how widely T varies at X. Confounding makes the observed slope
        change along these, so how much the real effect does is what identification is about.
    across: other functions of X that the slope may follow.
    curve: the effect's bends in T.
    """

    residual: Array
    level: Array
    along: Array
    across: Array
    curve: Array

    @property
    def modifiers(self) -> Array:
        return with_intercept(np.hstack([self.along, self.across]))

    @property
    def outcome(self) -> Array:
        """The columns of g, with its constant slope first."""
        return np.hstack([self.modifiers * self.residual[:, None], self.curve, self.level])

    @property
    def blocks(self) -> tuple[slice, slice, slice]:
        """Where along, across and curve lie in `outcome`."""
        ends = np.cumsum(
            [1, self.along.shape[1], self.across.shape[1], self.curve.shape[1]]
        ).tolist()
        return slice(*ends[:2]), slice(*ends[1:3]), slice(*ends[2:])


class Bases(Storable, tag="structural bases"):
    """Learns knots and rotations from the training rows, and applies them to any rows."""

    stored = "first_stage t_unit t_knots mean_knots spread_knots rotations"

    def __init__(self, t: Array, summaries: Summaries) -> None:
        bend = summaries.t_bend[:, None]
        self.first_stage = least_squares(with_intercept(bend), t - summaries.t_linear)
        self.t_unit = float((t - self._mean(summaries)).std())
        self.t_knots = np.empty(0)
        self.mean_knots = quantile_knots(self._mean(summaries), MEAN_KNOTS)
        self.spread_knots = quantile_knots(summaries.t_spread, SPREAD_KNOTS)
        self.rotations: dict[str, Orthonormal] = {}

    def allow_curve(self, y: Array, t: Array, controls: Array) -> None:
        """Let the effect, so far a line in T, bend as much as Y asks for beyond the controls."""
        self.t_knots = curve_knots(y, t, controls)
        del self.rotations["curve"]

    def __call__(self, t: Array, summaries: Summaries) -> Regressors:
        mean, spread, one = self._mean(summaries), summaries.t_spread, np.ones((len(t), 1))
        precision = np.exp(-2 * spread)
        along = self._basis(
            "along", [spline_basis(spread, self.spread_knots), precision], one, NEW_ALONG
        )
        given = with_intercept(along)
        across = self._basis("across", [summaries.slope, mean], given, NEW_ACROSS)
        levels = [
            summaries.t_linear,
            summaries.y_linear,
            summaries.t_bend,
            summaries.y_bend,
            along,
            across,
            spline_basis(mean, self.mean_knots),
        ]
        curve = self._basis(
            "curve", [spline_basis(t, self.t_knots)[:, 1:]], with_intercept(t), NEW_OTHER
        )
        level = with_intercept(self._basis("level", levels, one, NEW_OTHER))
        return Regressors((t - mean) / self.t_unit, level, along, across, curve)

    def _mean(self, summaries: Summaries) -> Array:
        return summaries.t_linear + self.first_stage[0] + self.first_stage[1] * summaries.t_bend

    def _basis(self, name: str, columns: list[Array], given: Array, tolerance: float) -> Array:
        stacked = np.column_stack(columns)
        if name not in self.rotations:
            self.rotations[name] = Orthonormal(stacked, given, tolerance)
        return self.rotations[name](stacked, given)
