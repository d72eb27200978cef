"""Finds a few covariates on which a residual still depends, whatever the shape.

Each covariate, pair and triple is cut into cells. If the residual depends on them, rows that
share a cell resemble each other.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.stats.sampling import Sampling

# For sets of one, two and three covariates: the most bins of each, and how many take part.
BINS = {1: 32, 2: 8, 3: 4}
MAX_COLUMNS = {1: 200, 2: 24, 3: 12}
ROWS_PER_CELL = 6
# The best of some hundred scores seldom reaches this by chance.
TELLING = 5.0


def telling_columns(x: Array, residuals: Array) -> list[list[int]]:
    """For each column of `residuals`, the set that tells most about it, if any set does. Of many
    covariates, those that tell most alone are combined."""
    order = list(range(x.shape[1]))
    values = np.ascontiguousarray(residuals.T)
    powers, scores = [(each, each**2) for each in values], {}
    for size in BINS:
        bins = {column: _bins(x[:, column], size) for column in order[: MAX_COLUMNS[size]]}
        for columns in combinations(bins, size):
            scores[columns] = _scores(_cells([bins[each] for each in columns]), powers)
        if size == 1:
            order = sorted(bins, key=lambda column: -max(scores[column,]))
    sets, table = list(scores), np.array(list(scores.values()))
    best = {sets[each.argmax()] for each in table.T if each.max() > TELLING}
    return [sorted(each) for each in sorted(best)]


def others_in_cell(x: Array, residuals: Array, sampling: Sampling) -> Array:
    """For each row, the mean residuals of the other units in its cell of these covariates."""
    cells = _cells([_bins(column, x.shape[1]) for column in x.T])
    table = pd.DataFrame(np.column_stack([np.ones(len(x)), residuals]))
    own = table.groupby([cells, sampling.units]).transform("sum")
    others = (table.groupby(cells).transform("sum") - own).to_numpy()
    return others[:, 1:] / (others[:, :1] + 1)


def _bins(values: Array, size: int) -> Array:
    """For a set of `size` covariates. The bins are equal as far as ties allow, and a value that
    spans several goes in the middle one."""
    count = np.clip(round((len(values) / ROWS_PER_CELL) ** (1 / size)), 2, BINS[size])
    edges = np.sort(values)[len(values) * np.arange(1, count) // count]
    return (np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")) // 2


def _cells(bins: list[Array]) -> Array:
    cells = bins[0]
    for each in bins[1:]:
        cells = cells * BINS[len(bins)] + each
    return cells


def _scores(cells: Array, powers: list[tuple[Array, Array]]) -> list[float]:
    """The products of two rows of one cell, summed, over the sd that chance gives that sum."""
    sizes, scores = np.bincount(cells).clip(1), []
    for values, squares in powers:
        total, own = np.bincount(cells, values), np.bincount(cells, squares)
        chance = np.sqrt(2 * np.square(own / sizes).sum()) + 1e-300
        scores.append(((total**2 - own) / sizes).sum() / chance)
    return scores
