"""Low-rank Gaussian kernels for KernelIV and DualIV."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.spatial.distance import pdist

from viv.backbones.sieve import Candidates, Features, SieveBackbone
from viv.data.sample import Array, Sample
from viv.settings import Count
from viv.storage import Storable


LINEAR = 3.0
TREATMENT_RATES = (0.025, 0.1, 0.3, 0.9)
EXOGENOUS_RATES = ((0.2, 0.4), (0.15, 1.1), (0.12, 2.5), (0.8, 0.4))


class Nystrom(Storable):
    """Features of a Gaussian kernel, through landmarks, plus `linear` times a linear kernel.

    The Gaussian part is exp(-|(a - b) * rates|^2).
    """

    def __init__(self, landmarks: Array, rates: Array, linear: float) -> None:
        self.rates, self.linear = rates, linear
        self.landmarks = np.unique(landmarks * rates, axis=0)
        spectrum, basis = np.linalg.eigh(self._kernel(self.landmarks).numpy())
        kept = spectrum > 1e-7 * spectrum[-1]
        self.whitening = basis[:, kept] / np.sqrt(spectrum[kept])

    def _kernel(self, scaled: Array) -> torch.Tensor:
        rows, landmarks = torch.from_numpy(scaled), torch.from_numpy(self.landmarks)
        exponent = torch.addmm(-landmarks.square().sum(1), rows, landmarks.T, alpha=2)
        return exponent.sub_(rows.square().sum(1, keepdim=True)).clamp_(min=-40).exp_()

    def __call__(self, inputs: Array) -> Array:
        gaussian = self._kernel(inputs * self.rates).numpy() @ self.whitening
        return np.column_stack([gaussian, self.linear * inputs, np.full(len(inputs), self.linear)])


@dataclass(kw_only=True, eq=False)
class KernelBackbone(SieveBackbone):
    landmarks: Count = 150

    def _candidates(self, sample: Sample) -> Candidates:
        bend, marks = _nonlinearity(sample[:20_000]), sample[: self.landmarks]
        instruments = np.full(sample.z.shape[1], sample.z.shape[1] ** -0.5)

        def responses(rates: Array) -> list[Features]:
            return [Nystrom(marks.tx, np.r_[rate, rates], LINEAR) for rate in TREATMENT_RATES]

        return [
            (Nystrom(marks.zx, np.r_[rate * instruments, cover * bend], LINEAR), partial(responses, cover * bend))
            for rate, cover in EXOGENOUS_RATES
        ]


def _nonlinearity(sample: Sample) -> Array:
    """A weight for each covariate, of unit length in all: large where T or Y bend in it."""
    design = np.column_stack([np.ones(len(sample)), sample.zx])
    targets = np.column_stack([sample.t, sample.y])
    residual = targets - design @ np.linalg.lstsq(design, targets)[0]
    residual /= residual.std(axis=0) + 1e-9
    slopes = np.linalg.lstsq(design, targets)[0][1 + sample.z.shape[1]:]
    shares = []
    for column, slope in zip(sample.x.T, slopes):
        bins = np.searchsorted(np.quantile(column, np.linspace(0, 1, 17)[1:-1]), column)
        counts = np.bincount(bins).clip(1)
        explained = sum((np.bincount(bins, each) ** 2 / counts).sum() for each in residual.T)
        shares.append(max(explained - 2 * 24, 0) / len(sample) + 0.002 * min(1, (slope**2).sum()*10) + 1e-4)
    weights = np.array(shares) ** 0.35
    return weights / np.linalg.norm(weights)
