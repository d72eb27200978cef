"""Tests of instruments, and a confidence set that holds however weak they are."""

from functools import cached_property

import numpy as np
from scipy.special import chdtrc, chndtr, chndtrix, fdtrc, fdtri

from viv.data.sample import Array
from viv.stats.covariance import Classical
from viv.stats.inversion import accepted
from viv.stats.jackknife import Jackknife
from viv.stats.leverage import Leverage, effective_units, leverage
from viv.stats.linear import Interval, LinearModel
from viv.stats.rank import NEGLIGIBLE

# The bias of 2SLS that makes instruments weak, as a share of the worst. It is the usual choice.
TOLERATED_BIAS = 0.1
# Limits of the usual tests, from simulation: the instruments, the degrees of freedom for one, and
# the share of an instrument in units that show no noise. Several, k, need k max(8, 3 k) degrees.
MAX_REGULAR, MIN_FREEDOM, MAX_UNSEEN = 50, 2.5, 0.02


class InstrumentTests:
    """Everything follows from the reduced form and the first stage on an orthonormal basis of
    the instruments: `slopes`, of shape (k, 2), and their `covariance`, of shape (2, 2, k, k)."""

    def __init__(self, model: LinearModel) -> None:
        self.model, self.freedom = model, model.first_stage.freedom
        self.basis = model.z.left @ np.linalg.inv(model.z_factor)
        self.count = count = self.basis.shape[1]
        self.slopes = self.basis.T @ np.hstack([model.y.left, model.t.left])
        self.residuals = np.column_stack([model.reduced_form.residual, model.first_stage.residual])
        correction = model.sampling.covariance.correction(count + model.controls.shape[1])
        self.covariance = correction * self._covariance(self.basis)
        # With full compliance the first stage has no error to divide by.
        self.exact = np.linalg.norm(self.residuals[:, 1]) < NEGLIGIBLE * np.linalg.norm(
            model.t.left
        )

    @cached_property
    def leverage(self) -> Leverage:
        return leverage(self.model, self.basis)

    @cached_property
    def jackknife(self) -> Jackknife:
        return Jackknife(self.model, self.basis)

    @cached_property
    def is_regular(self) -> bool:
        """Whether tests that invert `covariance` can be trusted. If not, the jackknife's can."""
        count, model = self.count, self.model
        if count > MAX_REGULAR:
            return False
        if isinstance(model.sampling.covariance, Classical):
            return True
        needed = MIN_FREEDOM if count == 1 else count * max(8, 3 * count)
        if count > 1 and effective_units(model, self.basis) < needed:
            return False
        return self.leverage.freedom >= needed and self.leverage.unseen <= MAX_UNSEEN

    def first_stage_f(self) -> tuple[float, float]:
        """The F statistic of the instruments, and its p-value."""
        f = np.inf if self.exact else _wald(self.slopes[:, 1], self.covariance[1, 1]) / self.count
        return f, float(fdtrc(self.count, self.freedom, f))

    def effective_f(self) -> float:
        """Montiel Olea and Pflueger (2013)."""
        if self.exact:
            return np.inf
        return float(np.square(self.slopes[:, 1]).sum() / np.trace(self.covariance[1, 1]))

    def weak_instrument_test(self, level: float) -> tuple[float, float]:
        """The effective F's critical value and p-value, by their simplified procedure."""
        sizes, shift = np.linalg.eigvalsh(self.covariance[1, 1]), 1 / TOLERATED_BIAS
        count = 1.0
        if not self.exact and sizes.sum() > 0:
            sizes /= sizes.sum()
            count = (1 + 2 * shift) / (sizes @ sizes + 2 * shift * sizes[-1])
        critical = chndtrix(1 - level, count, shift * count) / count
        return float(critical), float(1 - chndtr(count * self.effective_f(), count, shift * count))

    def endogeneity(self) -> tuple[float, float]:
        """The F statistic of the first stage's residual in the regression of Y on T, and its
        p-value (Wu 1973; Hausman 1978)."""
        if self.exact:
            return 0.0, 1.0
        model, t = self.model, self.model.t.left[:, 0]
        added = self.residuals[:, 1] - t * (t @ self.residuals[:, 1] / (t @ t))
        influence = added / (added @ added)
        slope = influence @ model.ols.residual
        estimator, parameters = model.sampling.covariance, 2 + model.controls.shape[1]
        (error,) = estimator.errors(
            influence[:, None], model.ols.residual - slope * added, parameters
        )
        statistic = float((slope / error) ** 2)
        return statistic, float(fdtrc(1, estimator.freedom(parameters), statistic))

    def overidentification(self) -> tuple[float, float]:
        """Hansen's (1982) two-step J, or Sargan's statistic with classical errors, and its
        p-value."""
        estimator = self.model.sampling.covariance
        variance = estimator.joint(self.basis, self.model.two_stage.residual[:, None])
        variance *= estimator.rows / estimator.spare(0)
        (yy, yt), (_, tt) = self.slopes.T @ np.linalg.pinv(variance, hermitian=True) @ self.slopes
        statistic = max(float(yy - yt**2 / tt), 0.0)
        return statistic, float(chdtrc(self.count - 1, statistic))

    def robust_set(self, corrected: Leverage | None = None, level: float = 0.95) -> list[Interval]:
        """The effects b at which Y - b T is unrelated to the instruments (Anderson and Rubin
        1949), with the usual covariance or one that is `corrected` for leverage."""
        covariance = self._covariance(corrected.basis) if corrected else self.covariance
        freedom = corrected.freedom if corrected else self.freedom
        limit = self.count * fdtri(self.count, freedom, level)

        def excess(mix: Array) -> float:
            variance = np.einsum("a,b,abij->ij", mix, mix, covariance)
            return _wald(self.slopes @ mix, variance) - limit

        return accepted(excess, self.model.two_stage.effect, self.model.two_stage.error)

    def _covariance(self, basis: Array) -> Array:
        joint = self.model.sampling.covariance.joint(basis, self.residuals)
        return joint.reshape(2, self.count, 2, self.count).transpose(0, 2, 1, 3)


def _wald(moment: Array, variance: Array) -> float:
    return float(moment @ np.linalg.lstsq(variance, moment)[0])
