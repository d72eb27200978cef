"""Lewbel's instruments, from a treatment whose spread varies with the covariates."""

from viv.estimators.lewbel.estimator import LewbelEstimator, LewbelSettings

__all__ = ["LewbelEstimator", "LewbelSettings"]
