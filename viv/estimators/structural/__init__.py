"""The structural model. docs/structural.md derives it, and its equations are cited by number."""

from viv.estimators.structural.estimator import StructuralEstimator, StructuralSettings

__all__ = ["StructuralEstimator", "StructuralSettings"]
