"""The contract for an effect estimator, and what it returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from viv.stats.linear import Interval
from viv.stats.sensitivity import ols_sensitivity
from viv.storage import Storable
from viv.tables.problem import Problem

Verdict = Literal["supported", "unidentified", "rejected", "unverified"]
Status = Verdict | Literal["inapplicable"]
Cause = Literal[
    "discrete",
    "sampling",
    "numerical",
    "few clusters",
    "few rows",
    "weak instruments",
    "constant spread",
    "no trace",
    "ambiguous",
    "unstable",
    "noise",
    "misfit",
    "rehearsal",
]
STATUSES: dict[Cause, Status] = {
    "discrete": "inapplicable",
    "sampling": "inapplicable",
    "numerical": "unidentified",
    "few clusters": "unidentified",
    "few rows": "unidentified",
    "weak instruments": "unidentified",
    "constant spread": "unidentified",
    "no trace": "unidentified",
    "ambiguous": "unidentified",
    "unstable": "unidentified",
    "noise": "rejected",
    "misfit": "rejected",
    "rehearsal": "rejected",
}
REHEARSAL_COLUMNS = ["covariate", "share_removed", "low", "high", "result"]
NO_REHEARSAL = "No covariate can stand in for a hidden confounder, so there was no rehearsal."


@dataclass(frozen=True)
class Check(Storable, tag="check"):
    """`cause` is what is wrong if it fails, `meaning` says what was found, and `threshold` what
    it takes to pass. `p_value` is NaN where the check is no significance test."""

    name: str
    statistic: float
    p_value: float
    passed: bool
    cause: Cause
    meaning: str
    threshold: str


@dataclass(frozen=True)
class Estimate(Storable, tag="estimate"):
    """The effect that follows from one assumption, and what the data say about that assumption.

    naive_effect: OLS with the same covariates, fixed effects and weights.
    sensitivity: `effect`, `low` and `high` at each `correlation` of T's residual with U.
    checks: the most basic first. Without any, the estimate is unverified.
    standard_error, robust_set, coefficients, rehearsal: where the method has them.
    """

    method: str
    assumes: str
    effect: float
    interval: Interval
    naive_effect: float
    sensitivity: pd.DataFrame
    checks: list[Check] = field(default_factory=list)
    standard_error: float = np.nan
    robust_set: list[Interval] = field(default_factory=list)
    coefficients: pd.DataFrame | None = None
    rehearsal: pd.DataFrame | None = None

    @classmethod
    def of(cls, problem: Problem, **scaled: Any) -> Self:
        """From figures in the problem's scaled units, to one in the user's."""
        linear, unit = problem.linear, problem.encoders.unit
        defaults = {"naive_effect": linear.ols.effect, "sensitivity": ols_sensitivity(linear)}
        found = cls(**defaults | scaled)

        def span(interval: Interval) -> Interval:
            return float(interval[0] * unit), float(interval[1] * unit)

        return replace(
            found,
            effect=float(found.effect * unit),
            interval=span(found.interval),
            naive_effect=found.naive_effect * unit,
            sensitivity=found.sensitivity * [1, unit, unit, unit],
            standard_error=found.standard_error * unit,
            robust_set=[span(piece) for piece in found.robust_set],
        )

    def with_check(self, check: Check) -> Self:
        return replace(self, checks=[*self.checks, check])

    @property
    def failure(self) -> Check | None:
        """The first check to fail."""
        return next((check for check in self.checks if not check.passed), None)

    @property
    def causes(self) -> set[Cause]:
        """Those of every failed check."""
        return {check.cause for check in self.checks if not check.passed}

    @property
    def status(self) -> Status:
        if self.failure:
            return STATUSES[self.failure.cause]
        return "supported" if self.checks else "unverified"

    @property
    def verdict(self) -> Verdict:
        status = self.status
        return "unidentified" if status == "inapplicable" else status


class EffectEstimator(ABC):
    """`fit` stores an `Estimate` as `estimate_`. A subclass writes `_estimate`."""

    method: ClassVar[str]
    assumes: ClassVar[str]

    @abstractmethod
    def _estimate(self, problem: Problem) -> dict[str, Any]:
        """The estimate's fields, in the problem's scaled units."""

    def fit(self, problem: Problem) -> Self:
        self.estimate_ = self._complete(problem, **self._estimate(problem))
        return self

    def _complete(self, problem: Problem, **scaled: Any) -> Estimate:
        return Estimate.of(problem, method=self.method, assumes=self.assumes, **scaled)
