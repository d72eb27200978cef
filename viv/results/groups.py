"""From a column of the user's to groups of rows."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from viv.data.sample import MAX_DISCRETE_LEVELS, Array
from viv.errors import InputError

MAX_GROUPS = 50


def grouped(column: pd.Series) -> tuple[list[Any], Array]:
    """Each group's label, and its indicator. A number with over ten values is cut in quartiles."""
    if column.dtype == float and column.nunique() > MAX_DISCRETE_LEVELS:
        codes, edges = pd.qcut(column, 4, labels=False, retbins=True, duplicates="drop")
        labels = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(edges)]
    else:
        codes, levels = pd.factorize(column, sort=True)
        labels = list(levels)
    if len(labels) > MAX_GROUPS:
        raise InputError(
            f"Column {column.name!r} has {len(labels):,} groups; the limit is {MAX_GROUPS}."
        )
    return labels, (np.asarray(codes)[:, None] == np.arange(len(labels))).astype(float)
