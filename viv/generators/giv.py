"""GIV: the source that a row came from, as its instrument."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.spatial.distance import pdist

from viv.data.sample import Array, Sample, zscore
from viv.generators.base import Generator
from viv.settings import Count
from viv.stats.least_squares import least_squares, with_intercept


@dataclass(kw_only=True, eq=False)
class GIV(Generator, tag="generator/giv"):
    """Group IV (Wu et al. 2023): pooled sources assign the treatment by different rules.

    X is represented by each column's cubic fit to T. EM then fits a Gaussian mixture to
    (representation, T) in which the groups share the representation's distribution, which
    is a mixture of regressions. The number of groups is the one whose groups differ least
    in mean X. The instrument is an indicator for each group but the first.

    max_rows: EM runs on a random subset of at most this many rows.
    """

    stored = "cubics_ mixture_"
    reads = "X and T"
    assumes = "Rows come from sources, unrelated to U, whose rules for T are far apart."

    groups: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)] = (2, 3, 5)
    iterations: Count = 40
    max_rows: Count | None = 50_000

    def _fit(self, sample: Sample) -> None:
        sample = sample[sample.subset(self.max_rows, self.seed)]
        cubics = [least_squares(_powers(column), sample.t) for column in sample.x.T]
        self.cubics_ = np.reshape(cubics, (-1, 4))
        design, rng = self._represent(sample.x), np.random.default_rng(self.seed)
        residual = sample.t - design @ least_squares(design, sample.t)
        mixtures = []
        for count in self.groups:
            # Sources may differ in level or in slope, so both are tried as starts.
            keys = (
                residual,
                residual * (design[:, 1:].sum(axis=1) - design[:, 1:].sum(axis=1).mean()),
                rng.random(len(sample)),
            )
            starts = (np.argsort(np.argsort(key)) * count // len(key) for key in keys)
            fits = [self._em(design, sample.t, np.eye(count)[:, start]) for start in starts]
            mixtures.append(max(fits, key=lambda fit: fit[0])[1])
        self.mixture_ = min(
            mixtures, key=lambda each: _imbalance(_labels(each, design, sample.t), sample.x)
        )

    def _em(self, design: Array, t: Array, membership: Array) -> tuple[float, tuple[Array, ...]]:
        for _ in range(self.iterations):
            sizes = membership.sum(axis=1) + 1e-9
            weighted = membership[:, None, :] * design.T
            gram = weighted @ design + 1e-6 * np.eye(design.shape[1])
            slopes = np.linalg.solve(gram, weighted @ t[:, None])[..., 0]
            variance = (membership * (t - slopes @ design.T) ** 2).sum(
                axis=1
            ) / sizes + 1e-4 * t.var()
            mixture = slopes, variance, sizes / len(t)
            density = np.exp(_log_joint(mixture, design, t).clip(-700))
            membership = density / density.sum(axis=0)
        return np.log(density.sum(axis=0)).sum(), mixture

    def _represent(self, x: Array) -> Array:
        fitted = [_powers(column) @ cubic for column, cubic in zip(x.T, self.cubics_, strict=True)]
        return with_intercept(np.column_stack([x[:, :0], *fitted]))

    def _transform(self, sample: Sample) -> Array:
        labels = _labels(self.mixture_, self._represent(sample.x), sample.t)
        return labels[:, None] == np.arange(1, len(self.mixture_[0]))


def _powers(column: Array) -> Array:
    return np.vander(column, 4)


def _log_joint(mixture: tuple[Array, ...], design: Array, t: Array) -> Array:
    slopes, variance, share = mixture
    return np.log(share / np.sqrt(variance))[:, None] - (t - slopes @ design.T) ** 2 / (
        2 * variance[:, None]
    )


def _labels(mixture: tuple[Array, ...], design: Array, t: Array) -> Array:
    return _log_joint(mixture, design, t).argmax(axis=0)


def _imbalance(labels: Array, x: Array) -> float:
    """The mean squared distance between the groups' means of X, the source's MMD."""
    x = zscore(x)
    means = np.array([x[labels == group].mean(axis=0) for group in np.unique(labels)])
    return float(np.mean(pdist(means) ** 2)) if len(means) > 1 else np.inf
