"""Poly2SLS: two-stage least squares between polynomial features."""

from dataclasses import dataclass, replace
from functools import partial

from viv.backbones.polynomials import Polynomial
from viv.backbones.sieve import Candidates, Features, SieveBackbone
from viv.data.sample import Array, Sample
from viv.settings import Widths


@dataclass(kw_only=True, eq=False)
class Poly2SLS(SieveBackbone, tag="backbone/poly2sls"):
    """Ridge 2SLS of Y on polynomials of (T, X), with polynomials of (Z, X) as instruments.

    degrees: the total degrees to choose from.
    plug_in: regress Y on polynomials of the predicted T, as the VIV authors do. That is
        wrong for an effect that is nonlinear in T.
    """

    degrees: Widths = (1, 2, 3, 5, 8)
    plug_in: bool = False

    def _fit(self, sample: Sample) -> None:
        if self.plug_in:
            predicted = self._predicted_treatment(sample)
            sample = replace(sample, t=predicted, z=predicted[:, None])
        super()._fit(sample)

    def _predicted_treatment(self, sample: Sample) -> Array:
        """A plain regression is the case in which the regressors instrument themselves."""
        zx, first = sample.zx, replace(self, plug_in=False)
        first._fit(Sample(y=sample.t, t=zx[:, 0], x=zx[:, 1:], z=zx[:, :1]))
        return first._predict(zx)

    def _candidates(self, sample: Sample) -> Candidates:
        zx, tx = sample[:20_000].zx, sample[:20_000].tx

        def responses(degree: int) -> list[Features]:
            return [Polynomial(tx, degree, 1, lead) for lead in (1, 2, 3, 5) if lead <= degree]

        return [
            (Polynomial(zx, degree, sample.z.shape[1], lead), partial(responses, degree))
            for degree in self.degrees
            for lead in sorted({1, min(degree, 4)})
        ]
