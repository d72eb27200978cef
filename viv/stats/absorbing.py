"""Fixed effects, with the conventions of fixest (Berge 2018).

A grouping is an array of integer codes from 0, one for each row, with no code unused.
"""

from collections.abc import Sequence

import numpy as np
from pyfixest.core.demean import demean_within
from pyfixest.core.detect_singletons import detect_singletons
from scipy import sparse
from scipy.sparse.linalg import lsmr

from viv.data.sample import Array
from viv.errors import FitError

# Four digits finer than `rank.REDUNDANT`, so that what is left of an absorbed column is seen
# to be nothing.
PRECISION = 1e-12
MAX_ITERATIONS = 10_000


def levels(grouping: Array) -> int:
    return int(grouping.max()) + 1


def demean(columns: Array, groups: Sequence[Array], weights: Array | None) -> Array:
    """What a weighted regression on the indicators of all groups leaves of the columns."""
    left, converged, _ = demean_within(
        columns, np.column_stack(groups), weights, PRECISION, MAX_ITERATIONS
    )
    if not converged:
        raise FitError("Absorbing the fixed effects did not converge.")
    return left


def singletons(groups: Sequence[Array]) -> Array:
    """The rows that are alone in a group, or are left alone when such rows are dropped."""
    return detect_singletons(np.column_stack(groups))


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


def group_effects(values: Array, groups: Sequence[Array], weights: Array | None) -> list[Array]:
    """For each grouping, the effect of each level. With several, only their sums are unique."""
    root = np.ones(len(values)) if weights is None else np.sqrt(weights)
    design = sparse.hstack([indicators(each) for each in groups]).multiply(root[:, None]).tocsr()
    sizes = np.sqrt(design.power(2).sum(axis=0))
    scaled = lsmr(
        design.multiply(1 / sizes).tocsr(),
        values * root,
        atol=PRECISION,
        btol=PRECISION,
        maxiter=MAX_ITERATIONS,
    )[0]
    return np.split(scaled / sizes, np.cumsum([levels(each) for each in groups])[:-1])
