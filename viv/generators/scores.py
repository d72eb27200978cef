"""Instruments that are weighted sums of candidate columns."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array, Sample, zscore
from viv.generators.base import Generator
from viv.stats.least_squares import least_squares, with_intercept


@dataclass(kw_only=True, eq=False)
class Score(Generator):
    """A function of X adds nothing to a backbone that also receives X, as in the paper's
    tables. Where X holds real instruments, give it to the generator and not to the backbone."""

    stored = "weights_"
    reads = "X"
    needs_covariates = True

    @abstractmethod
    def _weights(self, sample: Sample) -> Array: ...

    def _fit(self, sample: Sample) -> None:
        weights = self._weights(sample)
        self.weights_ = weights / np.abs(weights).sum()

    def _transform(self, sample: Sample) -> Array:
        return sample.x @ self.weights_[:, None]


@dataclass(kw_only=True, eq=False)
class UAS(Score, tag="generator/uas"):
    """The unweighted allele score (Burgess, Dudbridge and Thompson 2016): the mean candidate."""

    assumes = "Every covariate is a valid instrument, and all push the treatment the same way."

    def _weights(self, sample: Sample) -> Array:
        return np.ones(sample.x.shape[1])


@dataclass(kw_only=True, eq=False)
class WAS(Score, tag="generator/was"):
    """The weighted allele score (same source): each candidate counts by its correlation with T."""

    reads = "X, with weights from T"
    assumes = "Every covariate that is related to the treatment is a valid instrument."

    def _weights(self, sample: Sample) -> Array:
        return zscore(sample.t) @ zscore(sample.x)


@dataclass(kw_only=True, eq=False)
class ModeIV(Score, tag="generator/modeiv"):
    """Hartford et al. (2021): valid candidates agree on the effect, and invalid ones scatter.

    Each candidate gives a 2SLS estimate with the others as controls; the tightest window
    that holds half of the estimates is the mode. Departure: the source returns that mode,
    while this returns the first stage on the candidates inside it, net of the others. Two
    candidates have no mode, so it is then UAS.
    """

    reads = "X, with weights from T and Y"
    assumes = "At least half of the covariates are valid instruments, and the rest disagree."

    def _weights(self, sample: Sample) -> Array:
        count = sample.x.shape[1]
        if count <= 2:
            return np.ones(count)
        first, reduced = least_squares(
            with_intercept(sample.x), np.column_stack([sample.t, sample.y])
        )[1:].T
        estimates = reduced / np.where(first == 0, 1e-12, first)
        order, size = np.argsort(estimates), (count + 1) // 2
        start = int(np.argmin(estimates[order[size - 1 :]] - estimates[order[: count - size + 1]]))
        modal = np.isin(np.arange(count), order[start : start + size])
        weights = first * modal
        weights[~modal] = -least_squares(with_intercept(sample.x[:, ~modal]), sample.x @ weights)[
            1:
        ]
        return weights
