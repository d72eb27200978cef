"""Finds a spreadsheet's rows of totals or averages, which would pass for data."""

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.errors import InputError

WORDS = r"(?i)\b(?:(?:sub)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|moyenne|promedio)\b"
# Without such a word, a match could be chance unless it is with this many rows.
CONVINCING = 10
# A word for averages that occurs more often than this is a label, such as a rating.
MAX_AVERAGES = 3


def refuse_summary_rows(numbers: pd.DataFrame, source: pd.DataFrame) -> None:
    """`numbers` has the outcome and the treatment, and `source` every cell of the same rows.

    The first summary row sums up the rows before it, those after it, or all the others.
    """
    rows = np.flatnonzero(np.isfinite(numbers).all(axis=1))
    values = numbers.to_numpy()[rows]
    if len(values) <= CONVINCING or not values.size:
        return
    before, counts = values.cumsum(axis=0) - values, np.arange(len(values))[:, None]
    others = values.sum(axis=0) - values
    blocks = (
        (before, counts),
        (others - before, counts[::-1]),
        (others, 0 * counts + len(values) - 1),
    )
    for sums, sizes in blocks:
        means = sums / sizes.clip(1)
        # Rows too far from both to be either, however they were rounded, need no closer look.
        near = np.minimum(abs(values - sums), abs(values - means)) <= 0.5 + 1e-4 * abs(values)
        whole = np.isclose(values, sums, rtol=1e-4, atol=0) & (
            abs(values) == abs(values).max(axis=0)
        )
        exact = np.isclose(values, means, rtol=1e-9, atol=0) & (values % 1 != 0)
        plain = (whole & _stands_alone(values)).any(axis=1) | exact.all(axis=1) & _both_vary(values)
        found = np.flatnonzero(plain & (sizes[:, 0] >= CONVINCING)).tolist()
        if not found:
            suspects = np.flatnonzero(near.all(axis=1) & (sizes[:, 0] >= 2))
            found = _labelled(source, rows, suspects, values, sums, means)
        if found:
            raise InputError(
                f"Data row {rows[found[0]] + 1} holds the sum or the mean of other rows. Remove "
                "each row of totals or averages."
            )


def _stands_alone(values: Array) -> Array:
    """A sum of many rows, and not the one nonzero value so far in a column of rare events."""
    return (abs(values) == abs(values).max(axis=0)).sum(axis=0) == 1


def _both_vary(values: Array) -> Array:
    """Within a run of equal rows, each is the mean of those before it."""
    changes = (np.diff(values, axis=0) != 0).all(axis=1)
    return np.r_[True, changes] & np.r_[changes, True]


def _labelled(
    source: pd.DataFrame, rows: Array, suspects: Array, values: Array, sums: Array, means: Array
) -> list[int]:
    """The suspects that have a word such as Total in some cell, and match as closely as they
    are written."""
    found = []
    for _, column in source.select_dtypes(exclude=["number", "bool"]).items():
        cells = column.iloc[rows[suspects]].astype("str")
        worded = cells.str.contains(WORDS).to_numpy()
        for index, word in zip(suspects[worded], cells[worded].head(CONVINCING), strict=False):
            margin = [
                0.51 * 10.0 ** -len(f"{each:.6f}".rstrip("0").partition(".")[2])
                for each in values[index]
            ]
            is_sum, is_mean = (abs(values[index] - each[index]) <= margin for each in (sums, means))
            share = (column == word).sum()
            rare = share <= (len(column) / 3 if (is_sum & ~is_mean).any() else MAX_AVERAGES)
            found += [index] * bool(rare and (is_sum | is_mean).all() and values[index].all())
    return sorted(found)
