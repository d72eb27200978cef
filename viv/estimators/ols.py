"""Ordinary least squares: the estimate that ignores confounding."""

from typing import Any

from viv.estimators.base import EffectEstimator
from viv.estimators.coefficients import coefficient_table
from viv.tables.problem import Problem


class OLS(EffectEstimator):
    method = "ols"
    assumes = "There is no hidden confounder."

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        ols, encoders = problem.linear.ols, problem.encoders
        return {
            "effect": ols.effect,
            "interval": ols.interval,
            "standard_error": ols.error,
            "coefficients": coefficient_table("ols", problem, ols, encoders.y, encoders.t),
        }
