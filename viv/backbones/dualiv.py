"""DualIV: kernel IV as one saddle-point problem, solved in closed form."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from viv.backbones.kernels import KernelBackbone, Nystrom
from viv.data.sample import Array, Sample
from viv.errors import InputError
from viv.settings import Positive

MAX_EXACT_ROWS = 5_000


@dataclass(kw_only=True, eq=False)
class DualIV(KernelBackbone, tag="backbone/dualiv"):
    """Muandet et al. (2020): min over g, max over u of E[(g(T, X) - Y) u] - E[u^2] / 2, with a
    kernel norm penalty on each.

    dual_inputs: the arguments of u. The source's (Y, Z) makes the outcome an instrument, and
        is biased even when Z is valid, so the default is (Z, X). It then differs from KernelIV
        only in how the first penalty enters, and predicts almost the same.
    ridge: solve as the VIV authors do, with this fixed penalty, their weight matrix, and exact
        kernels with a median bandwidth for each column. It needs `max_rows`.
    """

    dual_inputs: Literal["zx", "yz"] = "zx"
    ridge: Positive | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ridge and (self.max_rows or np.inf) > MAX_EXACT_ROWS:
            raise InputError(f"DualIV with a ridge needs max_rows of at most {MAX_EXACT_ROWS:,}.")

    def _fit(self, sample: Sample) -> None:
        if self.dual_inputs == "yz":
            sample = replace(sample, z=np.column_stack([sample.y, sample.z]))
        if self.ridge:
            self._fit_exactly(sample[sample.subset(self.max_rows, self.seed)], self.ridge)
        else:
            super()._fit(sample)

    def _fit_exactly(self, sample: Sample, ridge: float) -> None:
        """g = K beta. The moments L (Y - K beta) are weighted by the inverse of
        LL + L KK L |LL| / |KL|^2 + ridge, in spectral norms."""
        duals = sample.z if self.dual_inputs == "yz" else sample.zx
        self.features_, tests = (
            Nystrom(rows, self._median_rates(rows) / 2**0.5, 0.0) for rows in (sample.tx, duals)
        )
        psi, phi, identity = self.features_(sample.tx), tests(duals), np.eye(len(sample))
        primal, dual = psi @ psi.T, phi @ phi.T
        moments = dual @ primal
        balance = (np.linalg.norm(dual, 2) / np.linalg.norm(moments, 2)) ** 2
        spread = dual @ dual + balance * moments @ moments.T + ridge * identity
        weighted = np.linalg.solve(spread, moments).T
        beta = np.linalg.solve(
            weighted @ moments + ridge / 2 * identity, weighted @ dual @ sample.y
        )
        self.weights_ = psi.T @ beta

    def _exogenous_rates(self, instruments: Array, covariates: Array) -> Array:
        return np.r_[instruments, covariates * (self.dual_inputs == "zx")]
