"""Reading a table from a file, as people really save one."""

import csv
import struct
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from viv.errors import InputError, unknown

MAX_ROWS = 10_000_000
HEADER_SEARCH = 100
DELIMITERS = ",;\t|"


def read_file(path: Path, wanted: Sequence[str], encoding: str, sheet: str | None) -> pd.DataFrame:
    """The data rows of the file. The header is the row that holds the most `wanted` names, so
    a title above it does no harm. Rows that are wholly blank are not data."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        match path.suffix.lower():
            case ".csv" | ".tsv" | ".tab" | ".txt":
                return _delimited(path, wanted, encoding)
            case ".xlsx" | ".xlsm":
                return _excel(path, wanted, sheet)
            case ".parquet" | ".pq":
                return _parquet(path, wanted)
            case ".dta":
                return _stata(path)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or set encoding, for instance to "
            "cp1252 or utf-16."
        ) from None
    except (OSError, ValueError, LookupError, BadZipFile, csv.Error, struct.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    raise InputError(f"{path} has an unknown type. Use .csv, .tsv, .txt, .parquet, .xlsx or .dta.")


def tidy_name(name: Any) -> str:
    """Names match whatever their spacing, and however their accents are encoded."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def require_few_enough(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"The table has more than {MAX_ROWS:,} rows, which is the limit. Use a sample of it."
        )


def _matches(cells: Iterable[Any], wanted: Sequence[str]) -> tuple[int, int]:
    """Ranks a row as the header. The second number lets a misspelt name get a suggestion."""
    names = [tidy_name(cell) for cell in cells if not pd.isna(cell)]
    found = {name.casefold() for name in names}
    return sum(name.casefold() in found for name in wanted), sum(
        bool(name) and name[0].isalpha() for name in names
    )


def _delimited(path: Path, wanted: Sequence[str], encoding: str) -> pd.DataFrame:
    with path.open(encoding=encoding) as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, HEADER_SEARCH)]
    if not any(line.strip() for line in lines):
        raise InputError(f"{path} is empty.")
    options = [
        (next(csv.reader([line], delimiter=mark, skipinitialspace=True), []), skip, mark)
        for skip, line in enumerate(lines)
        for mark in DELIMITERS
    ]
    header, skip, mark = max(options, key=lambda option: _matches(option[0], wanted))
    if path.stat().st_size > 2 * MAX_ROWS:
        with path.open("rb") as raw:
            breaks = -skip - 1
            while block := raw.read(1 << 24):
                require_few_enough(breaks := breaks + block.count(b"\n"))

    def judge(row: Any) -> str:
        """A line without a delimiter is a note or blank. Any other misfit is an error."""
        return "skip" if row.actual_columns == 1 and not row.text.strip()[:1].isdigit() else "error"

    positions = [str(index) for index in range(len(header))]
    try:
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(
                skip_rows=skip + 1, column_names=positions, encoding=encoding, use_threads=False
            ),
            arrow_csv.ParseOptions(
                delimiter=mark, newlines_in_values=True, invalid_row_handler=judge
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if "invalid UTF8" in str(error):
            raise UnicodeError from None
        raise
    cells = _without_blank_rows(table.to_pandas().set_axis(header, axis=1))
    cells.attrs["comma_likely"] = mark == ";"
    return cells


def _excel(path: Path, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="openpyxl") as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        found = {}
        for name in book.sheet_names if sheet is None else [sheet]:
            top = pd.read_excel(book, name, header=None, nrows=HEADER_SEARCH, na_filter=False)
            ranks = [_matches(row, wanted) for row in top.to_numpy()] or [(0, 0)]
            found[name] = max(ranks), ranks.index(max(ranks))
        if len(whole := [name for name, (rank, _) in found.items() if rank[0] == len(wanted)]) > 1:
            raise InputError(
                f"The sheets {whole} of {path} all hold these columns. Set sheet to one of them."
            )
        best = max(found, key=lambda name: found[name][0])
        cells = pd.read_excel(
            book, best, header=None, skiprows=found[best][1], dtype=object, na_filter=False
        )
    if cells.empty:
        raise InputError(f"{path} is empty.")
    return _without_blank_rows(cells[1:].set_axis(cells.iloc[0].tolist(), axis=1))


def _parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    with parquet.ParquetFile(path) as file:
        require_few_enough(file.metadata.num_rows)
        used = [name for name in file.schema_arrow.names if tidy_name(name) in wanted]
        return file.read(used if len(used) == len(wanted) else None).to_pandas(ignore_metadata=True)


def _stata(path: Path) -> pd.DataFrame:
    """Value labels become text, so that a lone label among numbers is seen as a stray cell."""
    with pd.read_stata(path, iterator=True) as reader:
        reader.variable_labels()
        require_few_enough(reader._nobs)
        table = reader.read()
    return table.astype(dict.fromkeys(table.select_dtypes("category"), object))


def _without_blank_rows(table: pd.DataFrame) -> pd.DataFrame:
    blank = table
    for index in range(table.shape[1]):
        blank = blank[blank.iloc[:, index].astype("str").fillna("").str.strip() == ""]
    return (
        table.drop(blank.index).reset_index(drop=True)
        if len(blank)
        else table.reset_index(drop=True)
    )
