"""GIV's Gaussian mixture of (representation, T), written as a regression of T in each group."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import multivariate_normal

from viv.data.sample import Array
from viv.storage import Storable

# Numerical: no group's variance falls below this share of the whole.
FLOOR = 1e-4


@dataclass(frozen=True)
class Sources(Storable, tag="giv sources"):
    """A row of each for every group. `regions` has each group's mean and covariance of the
    representation, and is empty where the groups share them."""

    slopes: Array
    variance: Array
    share: Array
    regions: list[tuple[Array, Array]]

    @classmethod
    def fit(cls, design: Array, t: Array, membership: Array, shared: bool) -> Self:
        """EM's M step. `design` is the representation, after a column of ones."""
        sizes = membership.sum(axis=1) + 1e-9
        weighted = membership[:, None, :] * design.T
        gram = weighted @ design + 1e-6 * np.eye(design.shape[1])
        slopes = np.linalg.solve(gram, weighted @ t[:, None])[..., 0]
        squares = (membership * (t - slopes @ design.T) ** 2).sum(axis=1)
        regions = []
        if not shared and design.shape[1] > 1:
            floor = np.diag(FLOOR * design[:, 1:].var(axis=0) + 1e-12)
            for moments in gram / gram[:, :1, :1]:
                mean = moments[0, 1:]
                regions.append((mean, moments[1:, 1:] - np.outer(mean, mean) + floor))
        return cls(slopes, squares / sizes + FLOOR * t.var(), sizes / len(t), regions)

    def log_joint(self, design: Array, t: Array) -> Array:
        """Of each group and each row, up to a constant: (groups, n)."""
        joint = np.log(self.share / np.sqrt(self.variance))[:, None]
        joint = joint - (t - self.slopes @ design.T) ** 2 / (2 * self.variance[:, None])
        for row, (mean, covariance) in zip(joint, self.regions, strict=False):
            row += multivariate_normal(mean, covariance, allow_singular=True).logpdf(design[:, 1:])
        return joint
