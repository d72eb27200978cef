"""What a column of cells holds: numbers, however they are spelled, or categories."""

from collections.abc import Collection
from numbers import Number
from typing import Any

import pandas as pd
from pandas.api.types import is_complex_dtype, is_integer_dtype, is_numeric_dtype

from viv.errors import InputError
from viv.tables.numerals import Decimal, Numerals, sampled

MISSING = (
    *("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N", ".", ".."),
    # What a spreadsheet writes for a formula that fails. Its own files give these as gaps.
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
# Spaces, control and zero-width characters, a terminal's colour codes, and a final period.
UNSEEN = "\x1b\\[[0-9;]*m|[\\x00-\\x20\u00ad\u200b-\u200f\ufeff]|[.]$"
FLAGS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}


def interpret(
    table: pd.DataFrame,
    categorical: Collection[Any] = (),
    decimal: Decimal | None = None,
    missing: Collection[str] | None = None,
) -> pd.DataFrame:
    """Make each column float or category, with NaN for what is missing. `attrs["read_as"]` of
    the result says how each was read.

    `missing` has the user's codes. The usual ones always count among numbers. Among labels they
    count only if the user gives none, and the format has no other way to leave a gap.
    """
    codes = tuple(missing or ())
    among_labels = MISSING if missing is None and table.attrs.get("spelled") else codes
    columns: dict[Any, pd.Series] = {}
    kinds, written = {}, {}
    for name, column in table.items():
        if is_complex_dtype(column):
            raise InputError(f"Column {name!r} holds complex numbers.")
        if name not in categorical and not isinstance(column.dtype, pd.CategoricalDtype):
            columns[name], text = _split(column, (*MISSING, *codes))
            kinds[name] = "number"
            if text is None:
                continue
            if (flags := _flags(text)) is not None:
                columns[name], kinds[name] = columns[name].fillna(flags), "yes or no"
                continue
            if _holds_numbers(columns[name], text):
                written[name] = Numerals.of(name, text)
                continue
        columns[name], kinds[name] = labels(column, among_labels), "category"
    marks = {name: each.own_mark() for name, each in written.items()}
    # A few cells of text among real numbers are more likely slips than evidence of a comma.
    marks |= {name: None for name in written if columns[name].count() > written[name].bare.count()}
    usual: Decimal | None = None if table.attrs.get("delimiter") == ";" else "."
    for name, numerals in written.items():
        mark = decimal or marks[name] or numerals.mark(set(filter(None, marks.values())), usual)
        values, kinds[name] = numerals.values(mark)
        columns[name] = columns[name].fillna(values)
    if numbers := pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna().tolist():
        for name in (name for name, kind in kinds.items() if kind != "category"):
            columns[name] = columns[name].mask(columns[name].isin(numbers))
    result = pd.DataFrame(columns, index=table.index, copy=False)
    result.attrs["read_as"] = kinds
    return result


def labels(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Category labels as tidy text, so that 2, 2.0 and ' 2' are one level."""
    codes, levels = pd.factorize(column)
    text = _text(pd.Series(levels), ())
    if not is_integer_dtype(column):
        text = text.str.normalize("NFC").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    tidy = pd.Categorical(text.mask(text.isin(missing))).take(codes, allow_fill=True)
    return pd.Series(tidy, index=column.index)


def refuse_lookalikes(column: pd.Series) -> None:
    """Two labels may be one that was typed in two ways, or two, as a gene's Aa and AA are."""
    levels = pd.Series(column.cat.categories, dtype="str")
    looks = levels.str.normalize("NFKC").str.lower().str.replace(UNSEEN, "", regex=True)
    if looks.duplicated().any():
        alike = levels[looks == looks[looks.duplicated()].iloc[0]]
        rarest, *_, usual = sorted(alike, key=lambda level: (column == level).sum())
        raise InputError(
            f"Column {column.name!r} has the label {usual!r}, and in data row "
            f"{(column == rarest).argmax() + 1} {rarest!r}. Spell them alike or, if they do "
            "differ, list the column in categorical."
        )


def _split(column: pd.Series, missing: Collection[str]) -> tuple[pd.Series, pd.Series | None]:
    """The cells that are numbers already, and any others as text."""
    column = column.infer_objects()
    if is_numeric_dtype(column):
        return column.astype(float), None
    numbers = pd.Series(float("nan"), column.index)
    if column.dtype == object:
        typed = column.map(lambda cell: isinstance(cell, Number)).astype(bool)
        numbers, column = column.where(typed).astype(float), column.mask(typed)
    text = _text(column, missing)
    return numbers, text if text.notna().any() else None


def _text(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """Cells without padding, and without the quotes that a CSV parser leaves after padding."""
    text = column.astype("str").str.strip()
    if text.str.startswith('"').any():
        text = text.str.replace(r'^"([^"]*)"$', r"\1", regex=True)
    return text.mask(text.isin(["", *missing]))


def _flags(text: pd.Series) -> pd.Series | None:
    """1 and 0, if the column holds only yes and no."""
    for cells in (sampled(text), text.dropna()):
        if not cells.str.lower().isin(FLAGS).all():
            return None
    return text.str.lower().map(FLAGS).astype(float)


def _holds_numbers(numbers: pd.Series, text: pd.Series) -> bool:
    """Whether half of the cells are numbers, or half of the different values. So no code for a
    missing value, however common, turns a column of numbers into a category."""
    cells = sampled(text.fillna(numbers.dropna().astype("str")) if numbers.notna().any() else text)
    are_numbers = Numerals.of("", cells).are_numbers()
    return bool(
        are_numbers.mean() > 0.5 or are_numbers[~cells.duplicated().to_numpy()].mean() >= 0.5
    )
