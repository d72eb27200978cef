"""Which columns add something to those before them."""

import numpy as np

from viv.data.sample import Array

# Shares of a column's length. A control is kept down to where rounding would take over, since
# a year's cube is new by only 1e-7 of itself. A treatment, an outcome or an instrument must be
# new by more than the rounding of single precision, in which many files hold their numbers.
REDUNDANT = 1e-8
NEGLIGIBLE = 1e-6
BLOCK = 8192


def triangular(columns: Array) -> Array:
    """R of the QR decomposition: the same lengths and angles as the columns, in few rows.

    Unlike the Gram matrix, it does not square the rounding error.
    """
    step = max(BLOCK, 4 * columns.shape[1])
    blocks = [np.linalg.qr(columns[i : i + step], "r") for i in range(0, len(columns), step)]
    return np.asarray(np.linalg.qr(np.vstack(blocks), "r"))


def independent(columns: Array, floors: Array) -> Array:
    """Whether more than its floor is left of each column, given the kept ones before it."""
    basis, kept = np.empty(columns.shape, order="F"), np.zeros(columns.shape[1], bool)
    for index, column in enumerate(columns.T):
        span = basis[:, : kept.sum()]
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - span @ (column @ span)
        if (length := np.linalg.norm(column)) > floors[index]:
            basis[:, kept.sum()], kept[index] = column / length, True
    return kept
