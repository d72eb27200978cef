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
        self.weights, self.place = weights, int(np.argmax([levels(each) for each in groups]))
        self.finest, self.others = groups[self.place], [*groups]
        del self.others[self.place]
        self.sizes = np.bincount(self.finest, weights)[:, None]
        if others := self.others:
            self.cross = sparse.hstack([self._overlap(self.finest, each) for each in others], "csr")
            self.gram = sparse.block_array([[self._overlap(a, b) for b in others] for a in others])

    def within(self, columns: Array) -> Array:
        """What the regression leaves of the columns."""
        self.remove_from(left := np.array(columns, float, order="F"))
        return left

    def remove_from(self, columns: Array) -> None:
        """`within`, in place."""
        groupings = [self.finest, *self.others]
        for grouping, effects in zip(groupings, self._solve(columns), strict=True):
            for column, effect in zip(columns.T, effects.T, strict=True):
                column -= effect.take(grouping)

    def effects(self, values: Array) -> list[Array]:
        """For each grouping, the effect of each level. With several, only their sums are unique."""
        finest, *found = (each[:, 0] for each in self._solve(values[:, None]))
        found.insert(self.place, finest)
        return found

    def _solve(self, columns: Array) -> list[Array]:
        """The effects of the finest grouping, and of each other one: (levels, columns)."""
        weighted = columns if self.weights is None else columns * self.weights[:, None]
        finest, *sums = (
            np.transpose([np.bincount(grouping, column) for column in weighted.T])
            for grouping in (self.finest, *self.others)
        )
        means = finest / self.sizes
        if not sums:
            return [means]
        lengths = np.sqrt(np.einsum("ij,ij->j", weighted, columns)) + 1e-300
        others = lengths * self._other_effects((np.vstack(sums) - self.cross.T @ means) / lengths)
        ends = np.cumsum([len(each) for each in sums])
        return [means - self.cross @ others / self.sizes, *np.split(others, ends[:-1])]

    def _overlap(self, first: Array, second: Array) -> sparse.csr_array:
        """The weight of the rows in each pair of levels."""
        weights = np.ones(len(first)) if self.weights is None else self.weights
        if first is second:
            return sparse.diags_array(np.bincount(first, weights), format="csr")
        return sparse.csr_array((weights, (first, second)))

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
