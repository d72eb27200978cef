"""Finds a spreadsheet's rows of totals or averages, which would pass for data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.errors import InputError

WORDS = r"(?i)\b(?:(?:sub)?totals?|sum|summe|gesamt|average|avg|mean|mittelwert|moyenne|promedio)\b"
# Without such a word, a match could be chance unless it is with this many rows.
CONVINCING = 10
# A word for averages that occurs more often than this is a label, such as a rating.
MAX_AVERAGES = 3


class Blocks:
    """For each row, the sums and means of three blocks: the rows before it, those after it, and
    all the others. `values` has a column for the outcome and one for the treatment."""

    def __init__(self, values: Array) -> None:
        self.values, self.through = values, values.cumsum(axis=0)

    def at(self, rows: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Each block's sums, means and sizes."""
        own, through, last = self.values[rows], self.through[rows], len(self.values) - 1
        for sums, sizes in (
            (through - own, rows),
            (self.through[-1] - through, last - rows),
            (self.through[-1] - own, np.full(len(rows), last)),
        ):
            yield sums, sums / sizes.clip(1)[:, None], sizes

    def near_a_mean(self, column: int, margin: Array) -> Array:
        """The rows whose value in this column is so near to a block's mean."""
        own, through = self.values[:, column], self.through[:, column]
        count = np.arange(1.0, len(own) + 1)
        before, after = through - own * count, through[-1] - through - own * (len(own) - count)
        return np.flatnonzero(
            (abs(before) <= margin * (count - 1))
            | (abs(after) <= margin * (len(own) - count))
            | (abs(before + after) <= margin * (len(own) - 1))
        )


def refuse_summary_rows(numbers: pd.DataFrame, source: pd.DataFrame) -> None:
    """`numbers` has the outcome and the treatment, and `source` every cell of the same rows."""
    rows = np.flatnonzero(np.isfinite(numbers).all(axis=1))
    values = numbers.to_numpy().T.take(rows, axis=1).T  # each column together in memory
    if len(values) <= CONVINCING or not values.size:
        return
    blocks, words = Blocks(values), source.select_dtypes(exclude=["number", "bool"])
    if found := [*_totals(blocks), *_exact_means(blocks), *_labelled(blocks, words, rows)]:
        raise InputError(
            f"Data row {rows[min(found)] + 1} holds the sum or the mean of other rows. Remove "
            "each row of totals or averages."
        )


def _totals(blocks: Blocks) -> Iterator[int]:
    """A sum of many rows is the one largest value. The first of several rare events is not."""
    for column, magnitudes in enumerate(abs(blocks.values).T):
        if len(largest := np.flatnonzero(magnitudes == magnitudes.max())) == 1:
            for sums, _, sizes in blocks.at(largest):
                equal = np.isclose(blocks.values[largest, column], sums[:, column], 1e-4, 0)
                yield from largest[equal & (sizes >= CONVINCING)]


def _exact_means(blocks: Blocks) -> Iterator[int]:
    """Within a run of equal rows each is the mean of those before it, so such rows are none."""
    rows = blocks.near_a_mean(0, 1e-9 * abs(blocks.values[:, 0]))
    own, unusual = blocks.values[rows], blocks.values[rows] % 1 != 0
    for neighbours in (rows - 1, rows + 1):
        unusual &= own != blocks.values[neighbours % len(blocks.values)]
    for _, means, sizes in blocks.at(rows):
        equal = np.isclose(own, means, 1e-9, 0) & unusual
        yield from rows[equal.all(axis=1) & (sizes >= CONVINCING)]


def _labelled(blocks: Blocks, words: pd.DataFrame, positions: Array) -> Iterator[int]:
    """The rows that have a word such as Total in some cell, and match as closely as they are
    written. `positions` has their places in `words`."""
    for _, column in words.items():
        cells = column.astype("str")
        for word in cells[cells.str.contains(WORDS)].unique()[:CONVINCING]:
            rows = np.flatnonzero((cells == word).to_numpy()[positions])
            count, rows = len(rows), rows[:CONVINCING]
            own = blocks.values[rows]
            margin = 0.51 * 10.0 ** -np.vectorize(_decimals, [int])(own)
            for sums, means, sizes in blocks.at(rows):
                is_sum, is_mean = abs(own - sums) <= margin, abs(own - means) <= margin
                most = np.where((is_sum & ~is_mean).any(axis=1), len(cells) / 3, MAX_AVERAGES)
                matches = ((is_sum | is_mean) & (own != 0)).all(axis=1)
                yield from rows[matches & (sizes >= 2) & (count <= most)]


def _decimals(value: float) -> int:
    return len(f"{value:.6f}".rstrip("0").partition(".")[2])
