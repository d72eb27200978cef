"""The choice between the two identified generators."""

from dataclasses import dataclass

from viv.data.sample import Array, Sample
from viv.errors import FitError
from viv.generators.base import IdentifiedGenerator
from viv.generators.lewbel import Lewbel
from viv.generators.structural import Structural
from viv.learning.training import Accelerator, require_device


@dataclass(kw_only=True, eq=False)
class Auto(IdentifiedGenerator):
    """`Structural` if its checks pass, else `Lewbel` if its own do.

    Lewbel is tried only where the structural model does not apply. Where that model applies
    and finds the data uninformative or ambiguous, a stronger assumption would hide the doubt.

    After `fit`, `chosen_` is the generator whose checks passed, or None.
    """

    reads = "X, T and Y"
    assumes = "Those of structural or of lewbel, whichever passes its checks."

    accelerator: Accelerator = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_device(self.accelerator)

    def _fit(self, sample: Sample) -> None:
        settings = self.settings()
        tried: list[IdentifiedGenerator] = [
            Structural(**settings).fit(sample.y, sample.t, x=sample.x, clusters=self._clusters)
        ]
        failure = tried[0].answer_.failure
        inapplicable = failure and (
            failure.verdict == "rejected"
            or failure.name in ("continuous treatment", "independent rows")
        )
        if inapplicable and sample.x.any():
            tried.append(
                Lewbel(**settings).fit(sample.y, sample.t, x=sample.x, clusters=self._clusters)
            )
        last = tried[-1]
        self.chosen_ = None if last.answer_.failure else last
        self.curves_ = last.curves_
        self.attempts_ = {type(each).__name__.lower(): each.answer_.checks for each in tried}
        self.answer_ = last.answer_.scaled(self._unit)

    def _transform(self, sample: Sample) -> Array:
        if self.chosen_ is None:
            raise FitError(
                "Neither structural nor lewbel passes its checks, so there is no instrument."
            )
        return self.chosen_.transform(sample.y, sample.t, x=sample.x)
