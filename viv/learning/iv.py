"""Linear IV inference for one treatment, on top of linearmodels and ivmodels."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq

from viv.data.sample import Array, Sample
from viv.learning.answer import CORRELATIONS, Z95, sensitivity_table
from viv.learning.linear import orthonormal, residualize

Errors = Literal["robust", "classical"]
Intervals = list[tuple[float, float]]


@dataclass(frozen=True)
class Estimate:
    effect: float
    error: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.effect - Z95 * self.error, self.effect + Z95 * self.error


class LinearIV:
    """Y = effect * T + X b + U with instruments Z, and an intercept.

    X is partialled out first, which gives the same estimates with far less memory. Errors
    carry the small-sample correction, and are clustered if `clusters` holds integer codes.
    """

    def __init__(
        self, sample: Sample, errors: Errors = "robust", clusters: Array | None = None
    ) -> None:
        left = residualize(np.column_stack([sample.y, sample.t, sample.z]), sample.x)
        self.y, self.t, z = left[:, 0], left[:, 1], left[:, 2:]
        self.z = orthonormal(z, 1e-6)
        self.rows, self.count = self.z.shape
        self.controls, self.errors, self.clusters = sample.x.shape[1] + 1, errors, clusters
        # The reduced form and the first stage, and the joint covariance of their coefficients.
        self.reduced = self.z.T @ left[:, :2] / self.rows
        self.covariance = self._covariance(left[:, :2] - self.z @ self.reduced)

    def ols(self) -> Estimate:
        return self._estimate(self.t, None, None)

    def two_stage(self) -> Estimate:
        return self._estimate(None, self.t, self.z)

    def first_stage_f(self) -> tuple[float, float]:
        """The F statistic of the instruments, and its p-value."""
        first = self.reduced[:, 1]
        f = float(first @ np.linalg.pinv(self.covariance[1, 1]) @ first / self.count)
        return f, float(stats.f.sf(f, self.count, self.freedom))

    def effective_f(self) -> float:
        """Montiel Olea and Pflueger (2013)."""
        return float(np.square(self.reduced[:, 1]).sum() / np.trace(self.covariance[1, 1]))

    def overidentification(self) -> tuple[float, float]:
        """Hansen's J, or Sargan's statistic with classical errors, and its p-value."""
        from linearmodels.iv import IVGMM

        kind, options = self._kind()
        fit: Any = IVGMM(self.y, None, self.t, self.z, weight_type=kind, **options).fit()
        return float(fit.j_stat.stat), float(fit.j_stat.pval)

    def robust_set(self, level: float = 0.95) -> Intervals:
        """The Anderson-Rubin set, which holds its level however weak the instruments are.
        It may be unbounded, in several pieces, or empty."""
        if self.errors == "classical" and self.clusters is None:
            from ivmodels.confidence_set import ConfidenceSet
            from ivmodels.tests import inverse_anderson_rubin_test

            # The test counts the degrees of freedom of controls that it is not shown.
            limit = (
                stats.f.ppf(level, self.count, self.freedom)
                * (self.rows - self.count)
                / self.freedom
            )
            alpha = stats.f.sf(limit, self.count, self.rows - self.count)
            quadric = inverse_anderson_rubin_test(
                self.z, self.t[:, None], self.y, alpha, critical_values="f", fit_intercept=False
            )
            return [
                (float(a), float(b))
                for a, b in np.real(ConfidenceSet.from_quadric(quadric).boundaries)
            ]
        return self._invert_anderson_rubin(level)

    def sensitivity(self) -> pd.DataFrame:
        """OLS less the bias that each correlation of T's residual with U implies (Kiviet 2020)."""
        ols, rho = self.ols(), CORRELATIONS
        ratio = (self.y - ols.effect * self.t).std() / self.t.std()
        stretch = 1 / np.sqrt(1 - rho**2)
        return sensitivity_table(ols.effect - rho * stretch * ratio, ols.error * stretch)

    @property
    def freedom(self) -> int:
        return (
            self.rows - self.controls - self.count
            if self.clusters is None
            else int(self.clusters.max())
        )

    def _kind(self) -> tuple[str, dict[str, Any]]:
        if self.clusters is not None:
            return "clustered", {"clusters": self.clusters}
        return "robust" if self.errors == "robust" else "unadjusted", {}

    def _estimate(self, *regressors: Array | None) -> Estimate:
        from linearmodels.iv import IV2SLS

        kind, options = self._kind()
        fit = IV2SLS(self.y, *regressors).fit(cov_type=kind, debiased=True, **options)
        correction = np.sqrt((self.rows - 1) / (self.rows - 1 - self.controls))
        return Estimate(float(fit.params.iloc[0]), float(fit.std_errors.iloc[0] * correction))

    def _covariance(self, residual: Array) -> Array:
        """Shape (2, 2, k, k)."""
        spare = self.rows - self.controls - self.count
        if self.errors == "classical" and self.clusters is None:
            return np.multiply.outer(residual.T @ residual / spare, np.eye(self.count)) / self.rows
        scores = (residual[:, :, None] * self.z[:, None, :]).reshape(self.rows, 2 * self.count)
        factor = self.rows / spare
        if self.clusters is not None:
            scores = pd.DataFrame(scores).groupby(self.clusters).sum().to_numpy()
            factor = (self.rows - 1) / spare * len(scores) / (len(scores) - 1)
        joint = (scores.T @ scores * factor / self.rows**2).reshape(2, self.count, 2, self.count)
        return joint.transpose(0, 2, 1, 3)

    def _invert_anderson_rubin(self, level: float) -> Intervals:
        """ivmodels has no robust form. The search is over the angle of the effect, so that
        one finite grid reaches both infinities."""
        centre = self.two_stage()
        unit = max(centre.error, 1e-12 * abs(centre.effect), 1e-300)
        limit = self.count * stats.f.ppf(level, self.count, self.freedom)

        def excess(angle: float) -> float:
            mix = np.array([np.cos(angle), -centre.effect * np.cos(angle) - unit * np.sin(angle)])
            moment, variance = (
                self.reduced @ mix,
                np.einsum("a,b,abij->ij", mix, mix, self.covariance),
            )
            return float(moment @ np.linalg.lstsq(variance, moment)[0] - limit)

        angles = np.linspace(-np.pi / 2, np.pi / 2, 401)
        inside = np.array([excess(angle) <= 0 for angle in angles])
        crossings = [brentq(excess, *angles[i : i + 2]) for i in np.flatnonzero(np.diff(inside))]
        ends = (
            [-np.inf] * int(inside[0])
            + [float(centre.effect + unit * np.tan(each)) for each in crossings]
            + [np.inf] * int(inside[-1])
        )
        return list(zip(ends[::2], ends[1::2], strict=True))


def hull(*intervals: tuple[float, float]) -> tuple[float, float]:
    return float(np.min(intervals)), float(np.max(intervals))
