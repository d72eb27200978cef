"""Low-rank Gaussian kernels for KernelIV and DualIV."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, cast

import numpy as np
import torch
from scipy.spatial.distance import pdist

from viv.backbones.sieve import Candidates, Features, SieveBackbone
from viv.data.sample import Array, Sample, zscore
from viv.settings import Count
from viv.stats.least_squares import least_squares, with_intercept
from viv.storage import Storable

BINS = 16
LINEAR = 3.0
# Inverse bandwidths to try: for T, and pairs for Z and X.
TREATMENT_RATES = (0.13, 0.7)
EXOGENOUS_RATES = ((0.2, 0.4), (0.15, 1.1), (0.12, 2.5), (0.8, 0.4))


class Nystrom(Storable, tag="kernel features"):
    """Features of a Gaussian kernel, through landmarks, plus `linear` times a linear kernel.

    The Gaussian part is exp(-|(a - b) * rates|^2).
    """

    stored = "rates linear landmarks whitening"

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
        return np.hstack([gaussian, self._straight(inputs)])

    def combined(self, inputs: Array, weights: Array) -> Array:
        """The features times the weights, without forming the features."""
        gaussian, straight = np.split(weights, [self.whitening.shape[1]])
        kernel = self._kernel(inputs * self.rates).numpy()
        return kernel @ (self.whitening @ gaussian) + self._straight(inputs) @ straight

    def _straight(self, inputs: Array) -> Array:
        return self.linear * np.column_stack([inputs * (self.rates > 0), np.ones(len(inputs))])


@dataclass(kw_only=True, eq=False)
class KernelBackbone(SieveBackbone):
    """landmarks: the rank of each kernel.
    bandwidth: `tuned` tries several on held-out rows, narrower for the covariates that
        matter more, and adds a linear kernel. `median` is one median distance for all
        columns, and `column_median` one for each; both are plain Gaussian kernels.
    """

    landmarks: Count = 150
    bandwidth: Literal["tuned", "median", "column_median"] = "tuned"

    def _candidates(self, sample: Sample) -> Candidates:
        marks, count = sample[: self.landmarks], sample.z.shape[1]
        if self.bandwidth != "tuned":
            rates = self._exogenous_rates(*np.split(self._median_rates(marks.zx), [count]))
            return [
                (
                    Nystrom(marks.zx, rates, 0.0),
                    lambda: [Nystrom(marks.tx, self._median_rates(marks.tx), 0.0)],
                )
            ]
        relevance = _relevance(sample[:20_000])

        def responses(cover: float) -> list[Features]:
            return [
                Nystrom(marks.tx, np.r_[rate, cover * relevance], LINEAR)
                for rate in TREATMENT_RATES
            ]

        return [
            (
                Nystrom(
                    marks.zx,
                    self._exogenous_rates(np.full(count, rate / count**0.5), cover * relevance),
                    LINEAR,
                ),
                partial(responses, cover),
            )
            for rate, cover in EXOGENOUS_RATES
        ]

    def _combined(self, tx: Array) -> Array:
        return cast(Nystrom, self.features_).combined(tx, self.weights_)

    def _exogenous_rates(self, instruments: Array, covariates: Array) -> Array:
        return np.r_[instruments, covariates]

    def _median_rates(self, rows: Array) -> Array:
        parts = [rows] * rows.shape[1] if self.bandwidth == "median" else rows.T[:, :, None]
        medians = np.array([np.median(pdist(part)) for part in parts])
        return 1 / np.where(medians > 0, medians, 1.0)


def _relevance(sample: Sample) -> Array:
    """A weight for each covariate, of unit length in all. It is largest where T or Y bend in
    the covariate, and smallest where they do not depend on it."""
    design, targets = (
        with_intercept(zscore(sample.zx)),
        zscore(np.column_stack([sample.t, sample.y])),
    )
    slopes = least_squares(design, targets)
    residual = zscore(targets - design @ slopes)
    shares = []
    for column, slope in zip(sample.x.T, slopes[1 + sample.z.shape[1] :], strict=True):
        bins = np.searchsorted(np.quantile(column, np.linspace(0, 1, BINS + 1)[1:-1]), column)
        explained = sum(
            (np.bincount(bins, each) ** 2 / np.bincount(bins).clip(1)).sum() for each in residual.T
        )
        bends = max(explained - 3 * BINS, 0) / len(sample)
        shares.append(bends + min(0.02, 0.2 * slope @ slope) + 1e-4)
    weights = np.array(shares) ** 0.35
    return weights / np.linalg.norm(weights)
