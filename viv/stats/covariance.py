"""Covariances of linear estimates, with the small-sample corrections of fixest.

An estimate's error is A'e, for an influence matrix A and a residual e with one row for each
observation. `parameters` counts the coefficients of the equation, without absorbed effects.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from viv.data.sample import Array
from viv.stats.absorbing import indicators, levels
from viv.stats.rank import BLOCK

# Pairs of columns C and a matrix M. They stand for the influence A = C1 M1 + C2 M2 + ...
Mixture = Sequence[tuple[Array, Array]]
# A mixed influence is formed so many numbers at a time, which bounds the memory.
CELLS = 1_000_000


class Covariance(ABC):
    def __init__(self, rows: int, absorbed: int) -> None:
        self.rows, self.absorbed = rows, absorbed

    @abstractmethod
    def variances(self, influence: Array, residual: Array) -> Array:
        """The variance of each element of A'e, before correction."""

    @abstractmethod
    def joint(self, influence: Array, residuals: Array) -> Array:
        """The covariance of (A'e1, A'e2, ...) for the columns of `residuals`, before correction."""

    def correction(self, parameters: int) -> float:
        return self.rows / self.spare(parameters)

    def freedom(self, parameters: int) -> int:
        """Degrees of freedom for t and F tests."""
        return self.spare(parameters)

    def spare(self, parameters: int) -> int:
        return self.rows - self.absorbed - parameters

    def errors(self, influence: Array, residual: Array, parameters: int) -> Array:
        return np.sqrt(self.correction(parameters) * self.variances(influence, residual))

    def mixed_variances(self, mixture: Mixture, residual: Array) -> Array:
        """`variances`, for an influence that is given as a mixture."""
        count = mixture[0][1].shape[1]
        blocks = np.array_split(np.arange(count), math.ceil(count / max(1, CELLS // self.rows)))
        influences = (  # `dot` is several times faster than `@` on a single column
            np.asarray(sum(columns.dot(mix[:, block]) for columns, mix in mixture))
            for block in blocks
        )
        return np.concatenate([self.variances(each, residual) for each in influences])


class Classical(Covariance):
    """Independent rows of equal variance."""

    def variances(self, influence: Array, residual: Array) -> Array:
        return np.mean(residual**2) * squares(influence)

    def joint(self, influence: Array, residuals: Array) -> Array:
        return np.kron(residuals.T @ residuals / self.rows, influence.T @ influence)


class Robust(Covariance):
    """Independent rows of any variance (White 1980). With its correction this is HC1."""

    def variances(self, influence: Array, residual: Array) -> Array:
        return squares(influence * residual[:, None])

    def joint(self, influence: Array, residuals: Array) -> Array:
        blocks = (slice(start, start + BLOCK) for start in range(0, self.rows, BLOCK))
        return np.asarray(sum(_gram(_scores(influence[rows], residuals[rows])) for rows in blocks))


class Clustered(Covariance):
    """Rows that may depend on one another within a cluster.

    With two ways of clustering, the covariance is that of the first plus that of the second,
    less that of their intersection (Cameron, Gelbach and Miller 2011). Where this is not
    positive, the last term is left out, which errs on the wide side.
    """

    def __init__(self, rows: int, absorbed: int, clusters: Sequence[Array]) -> None:
        super().__init__(rows, absorbed)
        self.count = min(map(levels, clusters))
        self.ways = [indicators(each).T for each in clusters]
        self.overlap = None
        if len(clusters) == 2:
            pairs = clusters[0].astype(np.int64) * levels(clusters[1]) + clusters[1]
            self.overlap = indicators(pd.factorize(pairs)[0]).T

    def variances(self, influence: Array, residual: Array) -> Array:
        return self._variances(lambda way: _totals(way, influence, residual))

    def mixed_variances(self, mixture: Mixture, residual: Array) -> Array:
        """The clusters' totals are mixed, since they are fewer than the rows."""
        return self._variances(
            lambda way: np.asarray(
                sum(_totals(way, columns, residual) @ mix for columns, mix in mixture)
            )
        )

    def joint(self, influence: Array, residuals: Array) -> Array:
        def gram(way: sparse.csc_array) -> Array:
            return _gram(np.hstack([_totals(way, influence, each) for each in residuals.T]))

        total = np.sum([gram(way) for way in self.ways], axis=0)
        if self.overlap is None:
            return total
        net = total - gram(self.overlap)
        return net if np.linalg.eigvalsh(net)[0] > 0 else total

    def correction(self, parameters: int) -> float:
        return (self.rows - 1) / self.spare(parameters) * self.count / (self.count - 1)

    def freedom(self, parameters: int) -> int:
        return self.count - 1

    def _variances(self, totals: Callable[[sparse.csc_array], Array]) -> Array:
        total = np.sum([squares(totals(way)) for way in self.ways], axis=0)
        if self.overlap is None:
            return total
        net = total - squares(totals(self.overlap))
        return np.where(net > 0, net, total)


def _totals(way: sparse.csc_array, influence: Array, residual: Array) -> Array:
    """Each cluster's sum of influence times residual. `way` has one entry for each row."""
    return sparse.csc_array((residual, way.indices, way.indptr), way.shape) @ influence


def _scores(influence: Array, residuals: Array) -> Array:
    return np.hstack([influence * each[:, None] for each in residuals.T])


def squares(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns)


def _gram(columns: Array) -> Array:
    return columns.T @ columns
