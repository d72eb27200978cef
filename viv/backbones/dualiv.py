"""DualIV: kernel IV as one saddle-point problem, solved in closed form."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from viv.backbones.kernels import KernelBackbone
from viv.data.sample import Array, Sample


@dataclass(kw_only=True, eq=False)
class DualIV(KernelBackbone, tag="backbone/dualiv"):
    """Muandet et al. (2020): min over g, max over u of E[(g(T, X) - Y) u] - E[u^2] / 2, with a
    kernel norm penalty on each.

    dual_inputs: the arguments of u. The source's (Y, Z) makes the outcome an instrument, and
        is biased even when Z is valid, so the default is (Z, X).
    """

    dual_inputs: Literal["zx", "yz"] = "zx"

    def _fit(self, sample: Sample) -> None:
        if self.dual_inputs == "yz":
            sample = replace(sample, z=np.column_stack([sample.y, sample.z]))
        super()._fit(sample)

    def _exogenous_rates(self, instruments: Array, covariates: Array) -> Array:
        return np.r_[instruments, covariates * (self.dual_inputs == "zx")]
