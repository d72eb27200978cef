"""Fixed effects, with the conventions of fixest (Berge 2018).

A grouping is an array of integer codes from 0, one for each row, with no code unused.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from viv.data.sample import Array
from viv.errors import FitError

# Four digits finer than `rank.REDUNDANT`, so that what is left of an absorbed column is seen
# to be nothing.
PRECISION = 1e-12
MAX_ITERATIONS = 100_000


def levels(grouping: Array) -> int:
    return int(grouping.max()) + 1


class Absorber:
    """Weighted regression on the indicators of several groupings.

    The effects of the finest grouping are means, given the others. That leaves equations with one
    unknown for each level of the others, and solving them takes no further pass over the rows.
    """

    def __init__(self, groups: Sequence[Array], weights: Array | None) -> None:
        self.weights = np.ones(len(groups[0])) if weights is None else weights
        self.counts = [levels(each) for each in groups]
        self.place = int(np.argmax(self.counts))
        finest, others = groups[self.place], [*groups[: self.place], *groups[self.place + 1 :]]
        self.finest, self.sizes = indicators(finest), np.bincount(finest, self.weights)[:, None]
        if others:
            self.others = sparse.hstack([indicators(each) for each in others], "csr")
            self.cross = sparse.hstack([self._overlap(finest, each) for each in others], "csr")
            self.gram = sparse.block_array([[self._overlap(a, b) for b in others] for a in others])

    def within(self, columns: Array) -> Array:
        """What the regression leaves of the columns."""
        finest, others = self._solve(columns)
        fitted = self.finest @ finest
        if len(others):
            fitted += self.others @ others
        return np.subtract(columns, fitted, order="F")

    def effects(self, values: Array) -> list[Array]:
        """For each grouping, the effect of each level. With several, only their sums are unique."""
        finest, others = self._solve(values[:, None])
        found = np.split(others[:, 0], np.cumsum(np.delete(self.counts, self.place)))[:-1]
        found.insert(self.place, finest[:, 0])
        return found

    def _overlap(self, first: Array, second: Array) -> sparse.csr_array:
        """The weight of the rows in each pair of levels."""
        if first is second:
            return sparse.diags_array(np.bincount(first, self.weights), format="csr")
        return sparse.csr_array((self.weights, (first, second)))

    def _solve(self, columns: Array) -> tuple[Array, Array]:
        weighted = np.multiply(columns, self.weights[:, None], order="C")
        means = self.finest.T @ weighted / self.sizes
        if len(self.counts) == 1:
            return means, means[:0]
        totals = self.others.T @ weighted - self.cross.T @ means
        lengths = np.sqrt(np.einsum("ij,ij->j", weighted, columns)) + 1e-300
        others = self._other_effects(totals / lengths) * lengths
        return means - self.cross @ others / self.sizes, others

    def _other_effects(self, totals: Array) -> Array:
        """By conjugate gradients, for all columns at once, and scaled by the levels' sizes."""
        scale = self.gram.diagonal()[:, None] ** -0.5

        def normal_equations(flat: Array) -> Array:
            effects = flat.reshape(totals.shape) * scale
            through_finest = self.cross.T @ (self.cross @ effects / self.sizes)
            return ((self.gram @ effects - through_finest) * scale).ravel()

        operator = LinearOperator((totals.size,) * 2, normal_equations, dtype=float)
        flat, failed = cg(
            operator, (totals * scale).ravel(), rtol=0, atol=PRECISION, maxiter=MAX_ITERATIONS
        )
        if failed:
            raise FitError("Absorbing the fixed effects did not converge.")
        return flat.reshape(totals.shape) * scale


def singletons(groups: Sequence[Array]) -> Array:
    """The rows that are alone in a group, or are left alone when such rows are dropped."""
    dropped = np.zeros(len(groups[0]), bool)
    while True:
        alone = np.any([(np.bincount(each, ~dropped) == 1)[each] for each in groups], axis=0)
        if not (alone & ~dropped).any():
            return dropped
        dropped |= alone


def is_nested(grouping: Array, clusters: Sequence[Array]) -> bool:
    """Whether, for some way of clustering, every group lies within one cluster."""
    for cluster in clusters:
        home = np.empty(levels(grouping), cluster.dtype)
        home[grouping] = cluster
        if (home[grouping] == cluster).all():
            return True
    return False


def absorbed_parameters(groups: Sequence[Array], clusters: Sequence[Array] = ()) -> int:
    """The degrees of freedom that the effects cost. Those nested in clusters cost none."""
    if not groups:
        return 0
    return 1 + sum(levels(each) - 1 for each in groups if not is_nested(each, clusters))


def indicators(grouping: Array) -> sparse.csr_array:
    """Shape (rows, levels)."""
    rows = len(grouping)
    return sparse.csr_array((np.ones(rows), grouping, np.arange(rows + 1)))
