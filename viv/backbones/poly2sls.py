"""Poly2SLS: two-stage least squares between polynomial features."""

from dataclasses import dataclass
from functools import partial

from viv.backbones.polynomials import Polynomial
from viv.backbones.sieve import Candidates, Features, SieveBackbone
from viv.data.sample import Sample
from viv.settings import Widths


@dataclass(kw_only=True, eq=False)
class Poly2SLS(SieveBackbone):
    degrees: Widths = (1, 2, 3, 5, 8)

    def _candidates(self, sample: Sample) -> Candidates:
        def responses(degree: int) -> list[Features]:
            return [Polynomial(sample.tx, max(degree, lead), 1, lead) for lead in (1, 2, 3, 5) if lead <= degree]

        return [
            (Polynomial(sample.zx, degree, sample.z.shape[1], lead), partial(responses, degree))
            for degree in self.degrees
            for lead in sorted({1, min(degree, 4)})
        ]
