"""Tests of instruments, and a confidence set that holds however weak they are."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, fdtrc, fdtri

from viv.data.sample import Array
from viv.stats.linear import Interval, LinearModel
from viv.stats.rank import NEGLIGIBLE, triangular

ANGLES = 401


class InstrumentTests:
    """Everything follows from the reduced form and the first stage on an orthonormal basis of
    the instruments: `slopes`, of shape (k, 2), and their `covariance`, of shape (2, 2, k, k)."""

    def __init__(self, model: LinearModel) -> None:
        self.model, self.freedom = model, model.first_stage.freedom
        self.basis = model.z.left @ np.linalg.inv(triangular(model.z.left))
        self.count = count = self.basis.shape[1]
        self.slopes = self.basis.T @ np.hstack([model.y.left, model.t.left])
        residuals = np.column_stack([model.reduced_form.residual, model.first_stage.residual])
        estimator = model.sampling.covariance
        joint = estimator.joint(self.basis, residuals)
        joint *= estimator.correction(count + model.controls.shape[1])
        self.covariance = joint.reshape(2, count, 2, count).transpose(0, 2, 1, 3)
        # With full compliance the first stage has no error to divide by.
        self.exact = np.linalg.norm(residuals[:, 1]) < NEGLIGIBLE * np.linalg.norm(model.t.left)

    def first_stage_f(self) -> tuple[float, float]:
        """The F statistic of the instruments, and its p-value."""
        f = np.inf if self.exact else _wald(self.slopes[:, 1], self.covariance[1, 1]) / self.count
        return f, float(fdtrc(self.count, self.freedom, f))

    def effective_f(self) -> float:
        """Montiel Olea and Pflueger (2013)."""
        if self.exact:
            return np.inf
        return float(np.square(self.slopes[:, 1]).sum() / np.trace(self.covariance[1, 1]))

    def overidentification(self) -> tuple[float, float]:
        """Hansen's (1982) two-step J, or Sargan's statistic with classical errors, and its
        p-value."""
        estimator = self.model.sampling.covariance
        variance = estimator.joint(self.basis, self.model.two_stage.residual[:, None])
        variance *= estimator.rows / estimator.spare(0)
        (yy, yt), (_, tt) = self.slopes.T @ np.linalg.pinv(variance, hermitian=True) @ self.slopes
        statistic = max(float(yy - yt**2 / tt), 0.0)
        return statistic, float(chdtrc(self.count - 1, statistic))

    def robust_set(self, level: float = 0.95) -> list[Interval]:
        """The effects b at which Y - b T is unrelated to the instruments (Anderson and Rubin
        1949). The set may be unbounded, in several pieces, or empty.

        The search is over the angle of the effect, so that one finite grid reaches both
        infinities.
        """
        centre = self.model.two_stage
        unit = max(centre.error, 1e-12 * abs(centre.effect), 1e-300)
        limit = self.count * fdtri(self.count, self.freedom, level)

        def excess(angle: float) -> float:
            mix = np.array([np.cos(angle), -centre.effect * np.cos(angle) - unit * np.sin(angle)])
            variance = np.einsum("a,b,abij->ij", mix, mix, self.covariance)
            return _wald(self.slopes @ mix, variance) - limit

        angles = np.linspace(-np.pi / 2, np.pi / 2, ANGLES)
        inside = np.array([excess(angle) <= 0 for angle in angles])
        crossings = [brentq(excess, *angles[i : i + 2]) for i in np.flatnonzero(np.diff(inside))]
        ends = (
            [-np.inf] * int(inside[0])
            + [float(centre.effect + unit * np.tan(each)) for each in crossings]
            + [np.inf] * int(inside[-1])
        )
        return list(zip(ends[::2], ends[1::2], strict=True))


def _wald(moment: Array, variance: Array) -> float:
    return float(moment @ np.linalg.lstsq(variance, moment)[0])
