"""Excel's workbooks. A cell that holds a number stays that number."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook

from viv.errors import InputError, unknown
from viv.tables.headers import HEADER_SEARCH, header_rank, without_notes_below


def read_workbook(path: Path, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        names = book.sheet_names if sheet is None else [sheet]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
    ranks = {name: _ranks(each, wanted) for name, each in sheets.items()}
    if len(whole := [name for name in names if max(ranks[name])[0] == len(wanted)]) > 1:
        raise InputError(
            f"The sheets {whole} of {path} all hold these columns. Set sheet to one of them."
        )
    best = max(names, key=lambda name: max(ranks[name]))
    rows, above = _rows(sheets[best]), ranks[best].index(max(ranks[best]))
    if not rows:
        raise InputError(f"{path} is empty.")
    header = list(map(_name, rows[above]))
    for (top, left), (bottom, _) in sheets[best].merged_cell_ranges or []:
        # A cell that is merged downwards holds for each of its rows.
        for row in rows[top + 1 : bottom + 1] if top > above else []:
            row[left] = rows[top][left]
        if top == above < bottom:
            above = bottom
    table = without_notes_below(pd.DataFrame(rows[above + 1 :], columns=header, dtype=object))
    table.attrs = {"spelled": True}
    return table


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[Any]]:
    return sheet.to_python(skip_empty_area=False, nrows=count)


def _ranks(sheet: CalamineSheet, wanted: Sequence[str]) -> list[tuple[int, int]]:
    return [header_rank(map(_name, row), wanted) for row in _rows(sheet, HEADER_SEARCH)] or [(0, 0)]


def _name(cell: Any) -> str:
    """A year in the header is stored as 2020.0."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
