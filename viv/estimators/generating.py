"""The base of the estimators that need no instrument, and generate one."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from viv.data.sample import Array, Sample
from viv.errors import FitError, InputError, NotApplicable
from viv.estimators.base import Check, EffectEstimator, Estimate
from viv.estimators.summaries import Summaries, Summarizer, Summarizing
from viv.fitting import Curves, listening
from viv.learning.trainers import plain_arguments
from viv.stats.linear import EVERYTHING
from viv.stats.sampling import Sampling
from viv.tables.problem import Problem


@dataclass(kw_only=True, eq=False)
class GeneratingEstimator(Summarizing, EffectEstimator):
    stored = "estimate_"

    @abstractmethod
    def requirements(self, problem: Problem) -> list[Check]:
        """The checks, made without a fit, of whether the method applies at all."""

    @abstractmethod
    def _instrument(self, sample: Sample) -> Array: ...

    @property
    def is_random(self) -> bool:
        """Whether the seed matters."""
        return True

    def hideable(self, problem: Problem) -> dict[str, slice]:
        """The covariates that the method can do without in a rehearsal."""
        return problem.encoders.x.used_spans

    def fit(self, problem: Problem) -> Self:
        """A numerical breakdown becomes a failed check, and leaves the estimator unfitted."""
        try:
            with self._fitting(), np.errstate(all="ignore"):
                estimate = super().fit(problem).estimate_
                if not np.isfinite(estimate.effect) or np.isnan(estimate.interval).any():
                    raise FitError("The estimate is not a number.")
        except InputError:
            raise
        except (FitError, ValueError) as error:  # NumPy's LinAlgError is a ValueError
            meaning = f"The fit broke down numerically ({str(error).rstrip('.')})."
            broken = Check(
                "numerical fit", np.nan, np.nan, False, "numerical", meaning, "a finite estimate"
            )
            self.estimate_ = self._no_figures(problem, [*self.requirements(problem), broken])
        return self

    def refit(self, problem: Problem, seed: int) -> Estimate:
        """The estimate of a copy, whose training no callback, logger or listener sees."""
        with listening(None):
            copy = replace(self, seed=seed, trainer=plain_arguments(self.trainer))
            return copy.fit(problem).estimate_

    def instrument(self, sample: Sample) -> Array:
        """The instruments of scaled rows, net of any fixed effects. Shape (n, k)."""
        if not self.fitted_:
            raise NotApplicable(f"{self.estimate_.checks[-1].meaning} There is no instrument.")
        return self._instrument(sample)

    def refusal(self, problem: Problem) -> Estimate | None:
        """An estimate that says why the method does not apply, if it does not."""
        checks = self.requirements(problem)
        return None if all(each.passed for each in checks) else self._no_figures(problem, checks)

    def _no_figures(self, problem: Problem, checks: list[Check]) -> Estimate:
        return self._complete(problem, effect=np.nan, interval=EVERYTHING, checks=checks)

    def _summarize(
        self, problem: Problem, sample: Sample, sampling: Sampling
    ) -> tuple[Summarizer, Summaries]:
        """Of the problem's subset for this seed. Estimators with the same network share it."""

        def train() -> tuple[Summarizer, Summaries, Curves]:
            summarizer = Summarizer()
            return summarizer, summarizer.fit(self, sample, sampling.clusters), self.curves_

        settings = repr([getattr(self, field.name) for field in fields(Summarizing)])
        summarizer, summaries, self.curves_ = problem.remember(settings, train)
        return summarizer, summaries
