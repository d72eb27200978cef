"""A generator that is a thin adapter on one effect estimator."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

from viv.data.sample import Array, Sample
from viv.estimators.base import Estimate
from viv.estimators.generating import GeneratingEstimator
from viv.estimators.vetting import vetted
from viv.generators.identified import IdentifiedGenerator
from viv.tables.problem import Problem


@dataclass(kw_only=True, eq=False)
class Adapter(IdentifiedGenerator):
    """Hands its settings to one estimator, which it keeps as `model_`."""

    reads = "X, T and Y"
    stored = "model_"
    estimator: ClassVar[type[GeneratingEstimator]]

    def unfitted(self) -> GeneratingEstimator:
        return self.estimator(**{f.name: getattr(self, f.name) for f in fields(self.estimator)})

    def _solve(self, problem: Problem) -> list[Estimate]:
        self.model_: Any = self.unfitted().fit(problem)
        self.curves_ = self.model_.curves_
        return [vetted(self.model_, problem)]

    def _transform(self, sample: Sample) -> Array:
        return self.model_.instrument(sample)
