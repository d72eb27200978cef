"""The base of the estimators that need no instrument, and generate one."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Self

from viv.data.sample import Array, Sample
from viv.estimators.base import Check, EffectEstimator, Estimate
from viv.estimators.summaries import Summarizing
from viv.stats.linear import EVERYTHING
from viv.tables.problem import Problem


@dataclass(kw_only=True, eq=False)
class GeneratingEstimator(Summarizing, EffectEstimator):
    stored = "estimate_"

    @abstractmethod
    def requirements(self, problem: Problem) -> list[Check]:
        """The checks, made without a fit, of whether the method applies at all."""

    @abstractmethod
    def instrument(self, sample: Sample) -> Array:
        """The instruments of scaled rows, net of any fixed effects. Shape (n, k)."""

    def fit(self, problem: Problem) -> Self:
        with self._fitting():
            return super().fit(problem)

    def refusal(self, problem: Problem) -> Estimate | None:
        """An estimate that says why the method does not apply, if it does not."""
        checks = self.requirements(problem)
        if all(check.passed for check in checks):
            return None
        return self._complete(problem, effect=float("nan"), interval=EVERYTHING, checks=checks)
