"""An effect with its interval, and the checks that decide whether to believe it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.storage import Storable

Verdict = Literal["supported", "unidentified", "rejected", "unverified"]
CORRELATIONS = np.arange(-18, 19) / 20
Z95 = 1.959963984540054


@dataclass(frozen=True)
class Check(Storable):
    """`verdict` is what follows from failing it, and `meaning` says what was found."""

    name: str
    statistic: float
    p_value: float
    passed: bool
    verdict: Verdict
    meaning: str


@dataclass(frozen=True)
class Answer(Storable):
    """`sensitivity` has the columns `correlation`, `effect`, `low` and `high`."""

    effect: float
    interval: tuple[float, float]
    naive_effect: float
    sensitivity: pd.DataFrame
    checks: list[Check]

    @property
    def failure(self) -> Check | None:
        """The first check to fail. Checks are listed with the most basic first."""
        return next((check for check in self.checks if not check.passed), None)

    @property
    def verdict(self) -> Verdict:
        return self.failure.verdict if self.failure else "supported"

    def scaled(self, unit: float) -> "Answer":
        low, high = self.interval
        return replace(
            self,
            effect=float(self.effect * unit),
            interval=(float(low * unit), float(high * unit)),
            naive_effect=float(self.naive_effect * unit),
            sensitivity=self.sensitivity * [1, unit, unit, unit],
        )


def sensitivity_table(effect: Array, error: Array) -> pd.DataFrame:
    """The effect and its 95% bounds at each of `CORRELATIONS` of T's residual with U."""
    bounds = {"low": effect - Z95 * error, "high": effect + Z95 * error}
    return pd.DataFrame({"correlation": CORRELATIONS, "effect": effect} | bounds)
