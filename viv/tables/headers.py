"""Where a table begins and ends among the lines of a file, and how large it may be."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from viv.errors import InputError

MAX_ROWS = 10_000_000
HEADER_SEARCH = 100


def tidy_name(name: Any) -> str:
    """Names match whatever their spacing, and however their accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def require_few_enough(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The table has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of it."
        )


def header_rank(cells: Iterable[Any], wanted: Sequence[str]) -> tuple[int, int]:
    """The header is the row that holds the most `wanted` names, so a title above it does no
    harm. The second number lets a misspelt name get a suggestion."""
    names = [tidy_name(cell) for cell in cells]
    found = {name.casefold() for name in names}
    words = sum(name[:1].isalpha() for name in names)
    return sum(name.casefold() in found for name in wanted), words


def is_remark(text: str) -> bool:
    """Whether a lone cell reads as a note, and not as a value."""
    text = text.strip()
    return not text[:1].isdigit() and (text[:1] in "#*(`" or ":" in text or text.count(" ") > 1)


def without_notes_below(table: pd.DataFrame) -> pd.DataFrame:
    """Blank rows and lone remarks at the end are not rows of the table."""
    end = len(table)
    while end:
        cells = [str(cell) for cell in table.iloc[end - 1].dropna() if str(cell).strip()]
        if len(cells) > 1 or (cells and not is_remark(cells[0])):
            break
        end -= 1
    return table[:end]
