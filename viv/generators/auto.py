"""The choice between the two identified generators."""

from dataclasses import dataclass

from viv.data.sample import Array, Sample
from viv.errors import FitError
from viv.estimators.base import Estimate
from viv.estimators.verdict import leaves_room
from viv.generators.adapter import Adapter
from viv.generators.identified import IdentifiedGenerator
from viv.generators.lewbel import Lewbel
from viv.generators.structural import Structural
from viv.learning.training import Accelerator, require_device
from viv.tables.problem import Problem


@dataclass(kw_only=True, eq=False)
class Auto(IdentifiedGenerator, tag="generator/auto"):
    """`Structural` if its checks pass, else `Lewbel` if its own do.

    Lewbel is tried only where the structural model does not apply. Where that model applies
    and finds the data uninformative or ambiguous, a stronger assumption would hide the doubt.

    After `fit`, `chosen_` is the generator whose checks passed, or None.
    """

    reads = "X, T and Y"
    assumes = "Those of structural or of lewbel, whichever passes its checks."
    accepts_instruments = True
    stored = "chosen_"

    accelerator: Accelerator = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_device(self.accelerator)

    def _solve(self, problem: Problem) -> list[Estimate]:
        self.chosen_: Adapter | None = None
        estimates: list[Estimate] = []
        for kind in (Structural, Lewbel) if problem.sample.x.any() else (Structural,):
            generator = kind(**self.settings())
            if refusal := generator.unfitted().refusal(problem):
                estimates.append(refusal)
                continue
            estimates.append(generator.solve(problem).answer_)
            self.curves_ = generator.curves_
            if not leaves_room(generator.answer_):
                self.chosen_ = None if generator.answer_.failure else generator
                break
        return estimates

    def _transform(self, sample: Sample) -> Array:
        if self.chosen_ is None:
            raise FitError(
                "Neither structural nor lewbel passes its checks, so there is no instrument."
            )
        return self.chosen_._transform(sample)
