"""Numbers that are written as text."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from viv.errors import InputError

Decimal = Literal[".", ","]
MARKS: tuple[Decimal, ...] = (".", ",")
GROUPERS = {".": "[, '’\u00a0\u202f]", ",": "[. '’\u00a0\u202f]"}
PATTERNS = {
    mark: rf"[+-]?(((\d+|[1-9]\d{{0,2}}({grouper}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})([{mark}]\d*)?"
    rf"|[{mark}]\d+)([eE][+-]?\d+)?|[iI]nf(inity)?)"
    for mark, grouper in GROUPERS.items()
}
UNITS, SPACE = "[%$€£¥₹]", "[ \u00a0\u202f]*"
ACCOUNTING_ZERO = f"^({UNITS}{SPACE}-|-{SPACE}{UNITS})$"
SAMPLE = 2000
# Of this many numbers with up to three decimals, some would end in a zero, and have fewer.
TELLING = 10


@dataclass(frozen=True)
class Numerals:
    """A column's cells as bare signed numbers, and the signs for percent or money that they had.

    plain: their values if all are written as a program writes them, which spares the patterns.
    """

    name: Any
    written: pd.Series
    bare: pd.Series
    units: pd.Series | None
    plain: pd.Series | None = None

    @classmethod
    def of(cls, name: Any, text: pd.Series) -> Numerals:
        if (plain := _plain(text)) is not None:
            return cls(name, text, text, None, plain)
        bare, units = text.str.replace("−", "-", regex=False), None
        if bare.str.contains(f"{UNITS}|[(]").any():
            units = bare.str.replace(f"[^{UNITS[1:]}", "", regex=True)
            bare = bare.str.replace(ACCOUNTING_ZERO, "0", regex=True)
            bare = bare.str.replace(f"^([(+-]?){UNITS}{SPACE}", r"\1", regex=True)
            bare = bare.str.replace(f"{SPACE}{UNITS}([)]?)$", r"\1", regex=True)
            bare = bare.str.replace(r"^\((.*)\)$", r"-\1", regex=True)  # as accountants write it
        return cls(name, text, bare, units)

    def are_numbers(self) -> pd.Series:
        if self.plain is not None:
            return self.plain.dropna().notna()
        return self.bare.dropna().str.fullmatch("|".join(PATTERNS.values()))

    def own_mark(self) -> Decimal | None:
        """The one that more cells can only be read with."""
        point, comma = (sampled(self.bare).str.fullmatch(PATTERNS[mark]) for mark in MARKS)
        lead = int((point & ~comma).sum()) - int((comma & ~point).sum())
        return None if not lead else "." if lead > 0 else ","

    def mark(self, others: set[Decimal], usual: Decimal | None) -> Decimal:
        """For cells such as 1,234 that can be read either way. `others` has the marks that the
        table's other columns show, and `usual` is the one that goes with its format."""
        cells = sampled(self.bare)
        marked = cells[cells.str.contains("[.,]") & cells.str.fullmatch(PATTERNS["."])]
        if marked.empty:
            return "."
        sign = "." if "." in marked.iloc[0] else ","
        guess = (
            next(iter(others))
            if len(others) == 1
            else usual
            if sign == usual and not others
            else None
        )
        # 987 beside 1.019, and never a 1.02, is what a mark for thousands looks like.
        grouped = len(marked) >= TELLING and cells.str.fullmatch(r"[+-]?[1-9]\d{1,2}").any()
        if guess is None or (guess == sign and grouped):
            raise InputError(
                f"Column {self.name!r} holds {self.written[marked.index[0]]!r}, where the mark may "
                "be for decimals or thousands. Set decimal to ',' or '.'."
            )
        return guess

    def values(self, mark: Decimal) -> tuple[pd.Series, str]:
        """The numbers, and how they were read."""
        if self.plain is not None and mark == ".":
            return self.plain, "number"
        self._refuse(
            ~self.bare.str.fullmatch(PATTERNS[mark]), f"numbers with the decimal mark {mark!r}"
        )
        plain = self.bare.str.replace(GROUPERS[mark], "", regex=True).str.replace(mark, ".")
        values = pa.array(plain).cast(pa.float64()).to_numpy(zero_copy_only=False)
        unit = "" if self.units is None else self.units.mode()[0]
        if self.units is not None:
            self._refuse((self.units != unit) & (values != 0), f"numbers in {unit or 'no unit'}")
        kind = {"": "number", "%": "percent, as a share"}.get(unit, f"number in {unit}")
        kind += ", decimal comma" * (mark == ",")
        return pd.Series(values / (100 if unit == "%" else 1), self.bare.index), kind

    def _refuse(self, stray: pd.Series, expected: str) -> None:
        if (stray := stray & self.bare.notna()).any():
            row = int(stray.to_numpy().argmax())
            raise InputError(
                f"Column {self.name!r} holds {expected}, but data row {row + 1} has "
                f"{self.written.iloc[row]!r} ({stray.sum()} such in all). Correct it, or list it "
                "in missing. If the values are only labels, list the column in categorical."
            )


def _plain(text: pd.Series) -> pd.Series | None:
    """Arrow also takes words such as NAN and INF, which are left to the patterns."""
    try:
        values = pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return pd.Series(values, text.index) if np.isfinite(values).sum() == text.count() else None


def sampled(text: pd.Series) -> pd.Series:
    """A few thousand cells from all over the column."""
    cells = text.dropna()
    return cells.iloc[:: max(1, len(cells) // SAMPLE)]
