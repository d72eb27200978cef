"""The choice between the two identified generators."""

import math
from dataclasses import dataclass

from viv.data.sample import Array, Sample
from viv.errors import NotApplicable
from viv.estimators.base import Check, Estimate
from viv.estimators.verdict import leaves_room
from viv.generators.adapter import Adapter
from viv.generators.identified import IdentifiedGenerator
from viv.generators.lewbel import Lewbel
from viv.generators.structural import Structural
from viv.learning.neural import Training
from viv.tables.problem import Problem

DOUBT = Check(
    "weaker assumption",
    math.nan,
    math.nan,
    False,
    "ambiguous",
    "The structural model applies and lets the effect vary, and it finds no answer.",
    "a structural model that does not apply",
)


@dataclass(kw_only=True, eq=False)
class Auto(Training, IdentifiedGenerator, tag="generator/auto"):
    """`Structural` if its checks pass, else `Lewbel` if its own do.

    Lewbel can answer only where the structural model does not apply. Where that model applies
    and finds the data uninformative or ambiguous, a stronger assumption would hide the doubt.
    `estimates_` has both all the same.

    After `fit`, `chosen_` is the generator whose checks passed, or None.
    """

    reads = "X, T and Y"
    assumes = "Those of structural or of lewbel, whichever passes its checks."
    accepts_instruments = True
    stored = "chosen_"

    def _solve(self, problem: Problem) -> list[Estimate]:
        structural = Structural(**self.settings())
        # With the same settings, the two share their networks.
        lewbel = Lewbel(**self.settings())
        generators: list[Adapter] = [structural, lewbel] if problem.sample.x.any() else [structural]
        self.chosen_: Adapter | None = None
        estimates: list[Estimate] = []
        for generator in generators:
            estimate = generator.unfitted().refusal(problem) or generator.solve(problem).answer_
            self.curves_ |= getattr(generator, "curves_", {})
            if not estimate.failure:
                if all(map(leaves_room, estimates)):
                    self.chosen_ = generator
                elif self.chosen_ is None:
                    estimate = estimate.with_check(DOUBT)
            estimates.append(estimate)
        return estimates

    def _transform(self, sample: Sample) -> Array:
        if self.chosen_ is None:
            raise NotApplicable(
                "Neither structural nor lewbel passes its checks, so there is no instrument."
            )
        return self.chosen_._transform(sample)
