"""GIV: the source that a row came from, as its instrument."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt
from scipy.cluster.vq import kmeans2
from scipy.spatial.distance import pdist

from viv.data.sample import Array, Sample, zscore
from viv.generators.base import Generator
from viv.generators.sources import Sources
from viv.settings import Count
from viv.stats.least_squares import least_squares, with_intercept

# EM goes on from the last grouping after each new representation, so it needs few iterations.
ITERATIONS_PER_ROUND = 5


@dataclass(frozen=True)
class Grouping:
    """`cubics` has a row for each column of X, and `membership` one for each group."""

    cubics: Array
    sources: Sources
    membership: Array
    loglik: float


@dataclass(kw_only=True, eq=False)
class GIV(Generator, tag="generator/giv"):
    """Group IV (Wu et al. 2023): pooled sources assign the treatment by different rules.

    Meta-EM alternates two steps. EM fits a Gaussian mixture to (representation of X, T). The
    representation, a cubic in each column, is then refitted so that each group's linear rule
    predicts T best. The number of groups is the one whose groups differ least in mean X.

    rounds: how often the representation is refitted.
    iterations: those of EM on the first representation, which is fitted to the pooled rows.
        Many would settle on groups that suit it, and not the sources.
    shared: the groups share the distribution of X, as the method assumes. The authors' code
        gives each its own, so that groups may be regions of X, and starts from k-means.
    indicators: return one for each group but the first. The authors' code returns the group's
        number, whose order means nothing.
    max_rows: fit on a random subset of at most this many rows.
    """

    stored = "cubics_ sources_"
    reads = "X and T"
    assumes = "Rows come from unconfounded sources, which set the treatment very differently."

    groups: Annotated[tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=1)] = (2, 3, 5)
    rounds: NonNegativeInt = 12
    iterations: Count = 1
    shared: bool = True
    indicators: bool = True
    max_rows: Count | None = 50_000

    def _fit(self, sample: Sample) -> None:
        sample = sample[sample.subset(self.max_rows, self.seed)]
        rng = np.random.default_rng(self.seed)
        found = [self._meta_em(sample, count, rng) for count in self.groups]
        best = min(found, key=lambda each: _imbalance(each.membership.argmax(0), sample.x))
        self.cubics_, self.sources_ = best.cubics, best.sources

    def _transform(self, sample: Sample) -> Array:
        joint = self.sources_.log_joint(_represent(sample.x, self.cubics_), sample.t)
        labels = joint.argmax(axis=0)[:, None]
        return labels == np.arange(1, len(joint)) if self.indicators else labels

    def _meta_em(self, sample: Sample, count: int, rng: np.random.Generator) -> Grouping:
        alone = [least_squares(_powers(column), sample.t) for column in sample.x.T]
        cubics = np.reshape(alone, (-1, 4))
        starts = self._starts(_represent(sample.x, cubics), sample.t, count, rng)
        tried = [self._alternate(sample, cubics, np.eye(count)[:, labels]) for labels in starts]
        return max(tried, key=lambda each: each.loglik)

    def _alternate(self, sample: Sample, cubics: Array, membership: Array) -> Grouping:
        grouping = self._em(sample, cubics, membership, self.iterations)
        for _ in range(self.rounds if sample.x.shape[1] else 0):
            cubics = _refitted_cubics(sample, grouping)
            grouping = self._em(sample, cubics, grouping.membership, ITERATIONS_PER_ROUND)
        return grouping

    def _starts(self, design: Array, t: Array, count: int, rng: np.random.Generator) -> list[Array]:
        """First labels. Sources may differ in level or in slope, so both are tried."""
        if not self.shared:
            points = zscore(np.column_stack([design[:, 1:], t]))
            return [kmeans2(points, count, minit="++", seed=rng)[1]]
        residual, level = t - design @ least_squares(design, t), design[:, 1:].sum(axis=1)
        keys = residual, residual * (level - level.mean()), rng.random(len(t))
        return [np.argsort(np.argsort(key)) * count // len(key) for key in keys]

    def _em(self, sample: Sample, cubics: Array, membership: Array, iterations: int) -> Grouping:
        design = _represent(sample.x, cubics)
        for _ in range(iterations):
            sources = Sources.fit(design, sample.t, membership, self.shared)
            density = np.exp(sources.log_joint(design, sample.t).clip(-700))
            membership = density / density.sum(axis=0)
        return Grouping(cubics, sources, membership, np.log(density.sum(axis=0)).sum())


def _powers(column: Array) -> Array:
    return np.vander(column, 4)


def _represent(x: Array, cubics: Array) -> Array:
    fitted = [_powers(column) @ cubic for column, cubic in zip(x.T, cubics, strict=True)]
    return with_intercept(np.column_stack([x[:, :0], *fitted]))


def _refitted_cubics(sample: Sample, grouping: Grouping) -> Array:
    """Weighted least squares with the groups' slopes held fixed. The cubics' constants stay,
    since each group has an intercept."""
    sources = grouping.sources
    powers = np.hstack([_powers(column)[:, :3] for column in sample.x.T])
    gram, moment = 0, 0
    for weight, slopes, variance in zip(
        grouping.membership, sources.slopes, sources.variance, strict=True
    ):
        terms = powers * np.repeat(slopes[1:], 3)
        terms -= weight @ terms / (weight.sum() + 1e-9)
        weighted = terms.T * weight / variance
        gram, moment = gram + weighted @ terms, moment + weighted @ sample.t
    fitted = np.linalg.lstsq(gram, moment, rcond=1e-12)[0].reshape(-1, 3)
    return np.column_stack([fitted, grouping.cubics[:, 3]])


def _imbalance(labels: Array, x: Array) -> float:
    """The mean squared distance between the groups' means of X, the source's MMD."""
    x = zscore(x)
    means = np.array([x[labels == group].mean(axis=0) for group in np.unique(labels)])
    return float(np.mean(pdist(means) ** 2)) if len(means) > 1 else np.inf
