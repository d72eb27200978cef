"""KernelIV: two-stage least squares in reproducing kernel Hilbert spaces."""

from dataclasses import dataclass
from typing import Literal

from viv.backbones.kernels import KernelBackbone
from viv.data.sample import Array


@dataclass(kw_only=True, eq=False)
class KernelIV(KernelBackbone, tag="backbone/kerneliv"):
    """Singh, Sahani and Gretton (2019). Stage 1 is a kernel ridge regression of the features of
    (T, X) on (Z, X), and stage 2 one of Y on the predicted features.

    Departures: kernels are low-rank, and the final fit gives both stages all rows.

    tune_on: what picks the second penalty. `observed`, the source's error at the observed T,
        favours the confounded regression.
    """

    tune_on: Literal["projected", "observed"] = "projected"

    def _dual(self) -> bool:
        return False

    def _criterion(self, observed: Array, projected: Array) -> Array:
        return projected if self.tune_on == "projected" else observed
