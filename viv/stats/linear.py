"""Linear equations that share their controls, fixed effects and weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from viv.data.sample import Array, Sample
from viv.errors import FitError
from viv.stats.covariance import squares
from viv.stats.rank import NEGLIGIBLE, REDUNDANT, independent, triangular
from viv.stats.sampling import Sampling

Interval = tuple[float, float]
EVERYTHING = (-np.inf, np.inf)


@dataclass(frozen=True)
class Partialled:
    """columns = controls @ on_controls + left, after absorbing and weighting."""

    left: Array
    on_controls: Array


@dataclass(frozen=True)
class Equation:
    """target = regressors @ slopes + controls @ control_slopes + residual.

    The slopes are `influence` transposed, times the target.
    """

    regressors: Partialled
    slopes: Array
    errors: Array
    influence: Array
    control_slopes: Array
    residual: Array
    freedom: int

    @property
    def effect(self) -> float:
        return float(self.slopes[0])

    @property
    def error(self) -> float:
        return float(self.errors[0])

    @property
    def interval(self) -> Interval:
        """The usual 95% interval of the first slope."""
        margin = float(stdtrit(self.freedom, 0.975)) * self.error
        return self.effect - margin, self.effect + margin


class LinearModel:
    """Y = effect * T + X b + fixed effects + U, with instruments Z.

    The controls are X, after an intercept if there are no fixed effects. They are partialled
    out once, which leaves every equation's slopes and residual as they are (Frisch, Waugh and
    Lovell). Redundant columns are left out: `kept_x` and `kept_z` mark the others.
    """

    def __init__(self, sample: Sample, sampling: Sampling | None = None) -> None:
        self.sampling = sampling = sampling or Sampling(len(sample))
        self.intercepts = 0 if sampling.groups else 1
        ones = np.ones((len(sample), self.intercepts))
        columns = _by_column([ones, sample.x, sample.z, sample.t[:, None], sample.y[:, None]])
        self.lengths = np.sqrt(squares(sampling.weighted(columns)))
        if sampling.groups:
            sampling.absorber.remove_from(columns)
        columns = sampling.weighted(columns)
        self.factor = triangular(columns)

        first_z = self.intercepts + sample.x.shape[1]
        is_control = np.arange(columns.shape[1] - 2) < first_z
        floors = np.where(is_control, REDUNDANT, NEGLIGIBLE) * self.lengths[:-2]
        kept = independent(self.factor[:, :-2], floors)
        self.kept_x, self.kept_z = kept[self.intercepts : first_z], kept[first_z:]
        self.control_positions = controls = np.flatnonzero(kept & is_control)
        self.controls = columns[:, controls]
        rotation, self.control_factor = np.linalg.qr(self.factor[:, controls])

        def partialled(positions: Array | list[int]) -> Partialled:
            slopes = np.linalg.solve(self.control_factor, rotation.T @ self.factor[:, positions])
            return Partialled(columns[:, positions] - self.controls @ slopes, slopes)

        self.z_positions = np.flatnonzero(kept & ~is_control)
        self.z = partialled(self.z_positions)
        self.t, self.y = partialled([-2]), partialled([-1])

    @cached_property
    def ols(self) -> Equation:
        return self._equation(self.y, self.t, _influence(self.t.left))

    @cached_property
    def first_stage(self) -> Equation:
        if not self.kept_z.any():
            raise FitError("The instruments add nothing to the covariates.")
        return self._equation(self.t, self.z, _influence(self.z.left, self.z_factor))

    @cached_property
    def reduced_form(self) -> Equation:
        return self._equation(self.y, self.z, self.first_stage.influence)

    @cached_property
    def two_stage(self) -> Equation:
        predicted = self.z.left.dot(self.first_stage.slopes[:, None])
        if not predicted.any():
            raise FitError("The instruments are exactly unrelated to the treatment.")
        return self._equation(self.y, self.t, _influence(predicted))

    def x_slopes(self, control_slopes: Array) -> Array:
        """One slope for each column of X, with 0 for a redundant one."""
        slopes = np.zeros((len(self.kept_x), *control_slopes.shape[1:]))
        slopes[self.kept_x] = control_slopes[self.intercepts :]
        return slopes

    @cached_property
    def z_factor(self) -> Array:
        """The triangular factor of what the controls leave of the instruments."""
        both = np.r_[self.control_positions, self.z_positions]
        count = len(self.control_positions)
        return triangular(self.factor[:, both])[count:, count:]

    @cached_property
    def control_basis(self) -> Array:
        """Orthonormal columns that span the controls."""
        return self.controls @ np.linalg.inv(self.control_factor)

    def _equation(self, target: Partialled, regressors: Partialled, influence: Array) -> Equation:
        slopes = target.left[:, 0] @ influence
        residual = target.left[:, 0] - regressors.left.dot(slopes)
        parameters, covariance = len(slopes) + self.controls.shape[1], self.sampling.covariance
        return Equation(
            regressors=regressors,
            slopes=slopes,
            errors=covariance.errors(influence, residual, parameters),
            influence=influence,
            control_slopes=target.on_controls[:, 0] - regressors.on_controls @ slopes,
            residual=residual,
            freedom=covariance.freedom(parameters),
        )


def hull(*intervals: Interval) -> Interval:
    return float(np.min(intervals)), float(np.max(intervals))


def _by_column(blocks: list[Array]) -> Array:
    """Side by side, with each column together in memory, where it is quickest to work on."""
    shape = len(blocks[0]), sum(each.shape[1] for each in blocks)
    return np.concatenate(blocks, axis=1, out=np.empty(shape, order="F"))


def _influence(columns: Array, factor: Array | None = None) -> Array:
    """C (C'C)^-1, through the triangular factor of C."""
    inverse = np.linalg.inv(triangular(columns) if factor is None else factor)
    return columns.dot(inverse).dot(inverse.T)
