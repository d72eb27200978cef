"""Reading a table from a file, as people really save one."""

import csv
import lzma
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pyarrow import feather, parquet
from python_calamine import CalamineError

from viv.errors import InputError
from viv.tables.delimited import OPENERS, read_delimited
from viv.tables.headers import require_few_enough, tidy_name
from viv.tables.workbooks import read_workbook

TEXT = (".csv", ".tsv", ".tab", ".txt", *OPENERS)
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
DAMAGE = (
    *(OSError, EOFError, ValueError, LookupError, csv.Error, struct.error),
    *(BadZipFile, zlib.error, lzma.LZMAError, CalamineError),
)


def read_file(path: Path, wanted: Sequence[str], encoding: str, sheet: str | None) -> pd.DataFrame:
    """A row for each of the table's, blank ones included. `attrs["spelled"]` marks the formats
    in which a missing value can only be written as text."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    typed = {".parquet": _parquet, ".pq": _parquet, ".feather": _feather, ".arrow": _feather}
    typed |= {".dta": _stata, ".sav": _spss, ".zsav": _spss}
    suffix = path.suffix.lower()
    try:
        if suffix in TEXT:
            return read_delimited(path, wanted, encoding)
        if suffix in WORKBOOKS:
            return read_workbook(path, wanted, sheet)
        if suffix in typed:
            return typed[suffix](path, wanted)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as UTF-8, or set encoding, for instance to "
            "cp1252 or utf-16."
        ) from None
    except DAMAGE as error:
        hint = ". If it is really text, name it .csv." * (suffix in WORKBOOKS)
        raise InputError(f"{path} cannot be read: {error}{hint}") from None
    known = ", ".join([*TEXT, *WORKBOOKS, *typed])
    raise InputError(f"{path} has an unknown type. Use one of {known}.")


def from_arrow(source: Any, wanted: Sequence[str]) -> pd.DataFrame:
    """From pyarrow, polars or any table that speaks Arrow. Integers stay exact beside a gap."""
    table = pa.table(source)
    require_few_enough(table.num_rows)
    if used := _used(table.column_names, wanted):
        table = table.select(used)
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    columns = [
        each.cast(pa.large_string()) if "string" in str(each.type) else each
        for each in table.columns
    ]
    return pa.table(columns, table.column_names).to_pandas(types_mapper=exact.get)


def _used(names: Sequence[str], wanted: Sequence[str]) -> list[str] | None:
    """None if a name is not found as given, so that all can be searched or suggested."""
    used = [name for name in names if tidy_name(name) in wanted]
    return used if len(used) == len(set(used)) == len(wanted) else None


def _parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    with parquet.ParquetFile(path) as file:
        require_few_enough(file.metadata.num_rows)
        return from_arrow(file.read(_used(file.schema_arrow.names, wanted)), wanted)


def _feather(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    return from_arrow(feather.read_table(path), wanted)


def _stata(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """Numbers are their codes, whatever labels or display formats they carry."""
    with pd.read_stata(
        path, convert_dates=False, convert_categoricals=False, iterator=True
    ) as file:
        used = _used(list(file.variable_labels()), wanted)
        require_few_enough(file._nobs)
        return file.read(columns=used)


def _spss(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    """As for Stata. The codes that the file declares as missing are missing."""
    import pyreadstat

    try:
        about = pyreadstat.read_sav(path, metadataonly=True)[1]
        require_few_enough(about.number_rows or 0)
        used = _used(about.column_names, wanted)
        return pyreadstat.read_sav(path, usecols=used, disable_datetime_conversion=True)[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
