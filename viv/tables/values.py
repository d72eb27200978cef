"""What a column of cells holds: numbers, however they are spelled, or categories."""

from collections.abc import Collection
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_complex_dtype, is_numeric_dtype

from viv.errors import InputError

Decimal = Literal[".", ","]
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "."]
FLAGS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}
GROUPERS = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}
PATTERNS = {
    mark: rf"[+-]?(((\d+|[1-9]\d{{0,2}}({grouper}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?|[iI]nf(inity)?)"
    for mark, grouper in GROUPERS.items()
}


def interpret(
    table: pd.DataFrame, categorical: Collection[Any] = (), decimal: Decimal | None = None
) -> pd.DataFrame:
    """Make each column float or category, with NaN for what is missing.

    A column that is mostly numbers must be all numbers. One decimal mark serves the whole
    table; it is inferred when some cell can be read in only one way.
    """
    columns: dict[Any, pd.Series] = {}
    spelled: dict[Any, pd.Series] = {}
    for name, column in table.items():
        if is_complex_dtype(column):
            raise InputError(f"Column {name!r} holds complex numbers.")
        if name in categorical or isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = labels(column)
        elif is_numeric_dtype(column := column.infer_objects()):
            columns[name] = column.astype(float)
        elif _holds_numbers(text := _flags(_text(column))):
            spelled[name] = text
        else:
            columns[name] = labels(column)
    mark = decimal or _decimal_mark(spelled, table.attrs.get("comma_likely", False))
    columns |= {name: _numbers(name, text, mark) for name, text in spelled.items()}
    return pd.DataFrame({name: columns[name] for name in table}, index=table.index, copy=False)


def labels(column: pd.Series) -> pd.Series:
    """Category labels as tidy text, so that 2, 2.0 and ' 2' are one level."""
    codes, levels = pd.factorize(column)
    text = (
        _text(pd.Series(levels))
        .str.normalize("NFC")
        .str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    )
    tidy = pd.Categorical(text).take(codes, allow_fill=True)
    return pd.Series(tidy, index=column.index)


def _text(column: pd.Series) -> pd.Series:
    """Cells without padding, and without the quotes that a CSV parser leaves after padding."""
    text = column.astype("str").str.strip()
    if text.str.startswith('"').any():
        text = text.str.replace(r'^"([^"]*)"$', r"\1", regex=True)
    return text.mask(text.isin(MISSING))


def _flags(text: pd.Series) -> pd.Series:
    """Spell a yes/no column with 1 and 0."""
    if not text.head(100).dropna().str.lower().isin(FLAGS).all():
        return text
    lowered = text.str.lower()
    return lowered.replace(FLAGS) if lowered.dropna().isin(FLAGS).all() else text


def _holds_numbers(text: pd.Series) -> bool:
    cells = _spread(text)
    return (
        cells.empty
        or cells.str.fullmatch("|".join(PATTERNS.values()).replace("+-", "+−-")).mean() > 0.5
    )


def _spread(text: pd.Series) -> pd.Series:
    """A few thousand cells from all over the column."""
    cells = text.dropna()
    return cells.iloc[:: max(1, len(cells) // 2000)]


def _decimal_mark(spelled: dict[Any, pd.Series], comma_likely: bool) -> Decimal:
    """1,234 is always in doubt. So is 1.234 where decimal commas are likely, as with semicolons."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for name, text in spelled.items():
        cells = _spread(text).str.lstrip("−")
        point, comma = (cells.str.fullmatch(PATTERNS[mark]) for mark in votes)
        votes["."] += int((point & ~comma).sum())
        votes[","] += int((comma & ~point).sum())
        either = cells[point & comma & cells.str.contains("[.,]" if comma_likely else ",")]
        if len(either):
            doubtful = name, either.iloc[0]
    if doubtful and not any(votes.values()):
        raise InputError(
            f"Column {doubtful[0]!r} holds {doubtful[1]!r}, where the mark may be for decimals or "
            "thousands. Set decimal to ',' or '.'."
        )
    return "," if votes[","] > votes["."] else "."


def _numbers(name: Any, text: pd.Series, mark: Decimal) -> pd.Series:
    text = text.str.replace("−", "-", regex=False)
    stray = (text.notna() & ~text.str.fullmatch(PATTERNS[mark])).to_numpy()
    if stray.any():
        row = int(stray.argmax())
        raise InputError(
            f"Column {name!r} holds numbers with the decimal mark {mark!r}, but data row {row + 1} "
            f"has {text.iloc[row]!r} ({stray.sum()} such in all). Correct it, or leave the cell "
            "empty if the value is missing."
        )
    plain = text.str.replace(GROUPERS[mark], "", regex=True).str.replace(mark, ".", regex=False)
    return pd.Series(
        pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False), index=text.index
    )
