"""Lewbel's estimator as a generator."""

from dataclasses import dataclass

from viv.estimators.lewbel import LewbelEstimator, LewbelSettings
from viv.generators.adapter import Adapter


@dataclass(kw_only=True, eq=False)
class Lewbel(LewbelSettings, Adapter, tag="generator/lewbel"):
    """Lewbel (2012): with r the residual of T given X, (h(X) - mean h) * r is an instrument if
    the variance of r follows h(X) and its covariance with U does not.

    columns: the covariates h, by name or position. This is the textbook estimator, and trains
        no network. By default h is one learned index of T's spread, which also finds spread
        that is nonlinear in X and avoids many weak instruments; the regressions on X then add
        a cross-fitted network where that clearly helps.
    products: return Lewbel's products themselves. They are valid only on average over X, so
        they suit only a linear backbone: a flexible one divides h(X) out and is left with the
        confounded r. By default the instrument is r less its part in the residual U of
        Lewbel's estimate. Linear 2SLS gives the same coefficient with either.
    """

    estimator = LewbelEstimator
    assumes = LewbelEstimator.assumes
    needs_covariates = True

    @property
    def nonlinear_(self) -> bool:
        """Whether the regressions on X use the network."""
        return self.model_.nonlinear_
