"""Delimited text. Every line is the header, a note above or below, or a row; or it is refused."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from viv.errors import InputError
from viv.tables.headers import (
    HEADER_SEARCH,
    header_rank,
    is_remark,
    require_few_enough,
    without_notes_below,
)

DELIMITERS = ",;\t|"
# Arrow refuses a cell that is longer than its block, as an unclosed quote makes one.
BLOCK = 1 << 24


def _only_member(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.match(r"__MACOSX|.*/$", name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. It must hold one table.")
        return archive.open(names[0])


OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def read_delimited(path: Path, wanted: Sequence[str], encoding: str) -> pd.DataFrame:
    """Every cell as text. `attrs` has the delimiter."""
    opener = OPENERS.get(path.suffix.lower(), open)
    with opener(path, "rb") as raw:
        if raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            encoding = "utf-16"
        raw.seek(0)
        text = io.TextIOWrapper(raw, encoding)
        lines = [line.lstrip("\ufeff") for line in islice(text, HEADER_SEARCH)]
        if not any(line.strip() for line in lines):
            raise InputError(f"{path} is empty.")
        header, above, mark = _header(lines, wanted)
        count = len(lines) - above - 1
        while block := text.read(BLOCK):
            require_few_enough(count := count + block.count("\n"))
        require_few_enough(count)
    with opener(path, "rb") as raw:
        table, misfits = _parse(raw, len(header), above + 1, mark, encoding)
    table = _accounted(table, misfits, above + 1, mark, path)
    table = without_notes_below(table).set_axis(header, axis=1)
    table.attrs = {"spelled": True, "delimiter": mark}
    return table


def _header(lines: list[str], wanted: Sequence[str]) -> tuple[list[str], int, str]:
    """Its names, the number of lines above it, and the delimiter. A title has spaces too, so they
    are the delimiter only if no other one gives all the names."""

    def best(marks: str) -> tuple[list[str], int, str]:
        options = [(_cells(line, m), above, m) for above, line in enumerate(lines) for m in marks]
        return max(options, key=lambda option: header_rank(option[0], wanted))

    options = [best(DELIMITERS), best(" ")]
    whole = (each for each in options if header_rank(each[0], wanted)[0] == len(wanted))
    names, above, mark = next(whole, options[0])
    rows = [line for line in lines[above + 1 :] if line.strip()]
    return _as_wide_as(rows, names, mark) if rows else names, above, mark


def _as_wide_as(rows: list[str], names: list[str], mark: str) -> list[str]:
    """The header may lack a column, or have one more, where that leaves no doubt."""
    width = len(_cells(rows[0], mark))
    if width < len(names):  # it ends in a delimiter
        return names if any(names[width:]) else names[:width]
    if width > len(names) and re.match(r'"\d+"', rows[0]):  # R numbers the rows so
        return ["", *names]
    if not any(any(_cells(row, mark)[len(names) :]) for row in rows):  # they end in a delimiter
        return names + [""] * (width - len(names))
    return names


def _cells(line: str, mark: str) -> list[str]:
    return next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])


def _parse(
    raw: Any, width: int, skipped: int, mark: str, encoding: str
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The rows of the header's width, and the text of the others. Both go by their position."""
    misfits, names = {}, [str(index) for index in range(width)]

    def set_aside(row: Any) -> str:
        misfits[row.number - skipped - 1] = row.text
        return "skip"

    try:
        table = arrow_csv.read_csv(
            raw,
            arrow_csv.ReadOptions(
                skip_rows=skipped,
                column_names=names,
                encoding=encoding,
                use_threads=False,
                block_size=BLOCK,
            ),
            arrow_csv.ParseOptions(
                delimiter=mark,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).to_pandas()
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise ValueError("a quote is never closed") from None
        raise
    return table.set_axis(np.delete(np.arange(len(table) + len(misfits)), list(misfits))), misfits


def _accounted(
    table: pd.DataFrame, misfits: dict[int, str], skipped: int, mark: str, path: Path
) -> pd.DataFrame:
    """With a blank row for each blank line, and without the notes below."""
    long = [column[column.str.contains("[\r\n]")] for _, column in table.items()]
    broken = pd.concat(long).sort_index().str.replace("\r\n?", "\n", regex=True)

    def line(position: int) -> int:
        return skipped + 1 + position + broken[broken.index < position].str.count("\n").sum()

    width = table.shape[1]
    for position, cell in broken.items():
        if any(part.count(mark) >= width - 1 for part in cell.split("\n")[1:]):
            raise InputError(
                f"Line {line(position)} of {path} opens a quote that runs on over the next rows. "
                "Close it or remove it."
            )
    last = without_notes_below(table).index.max()
    for position, text in misfits.items():
        cells = next(csv.reader(io.StringIO(text, None), delimiter=mark), [""])
        is_note = position > last and is_remark(cells[0]) and "\n" not in text
        if (
            text.strip(f"{mark} \t\x1a")
            and not is_note
            and not _is_word_below(position, last, cells, mark)
        ):
            raise InputError(
                f"Line {line(position)} of {path} has {len(cells)} cell{'s' * (len(cells) > 1)}, "
                f"and the header {width}: {text[:80]!r}. Correct it or remove it."
            )
    return table.reindex(range(0 if pd.isna(last) else last + 1), fill_value="")


def _is_word_below(position: int, last: int, cells: list[str], mark: str) -> bool:
    """A lone word such as END. A row that was quoted whole still holds its delimiters."""
    return position > last and len(cells) == 1 and cells[0][:1].isalpha() and mark not in cells[0]
