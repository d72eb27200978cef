"""From a file or a DataFrame to typed columns."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator

from viv.errors import InputError, unknown
from viv.settings import Configurable, Text
from viv.storage import PathLike, Storable
from viv.tables.files import from_arrow, read_file
from viv.tables.headers import require_few_enough, tidy_name
from viv.tables.numerals import Decimal
from viv.tables.roles import Roles
from viv.tables.summary_rows import refuse_summary_rows
from viv.tables.values import interpret, refuse_lookalikes

type Source = pd.DataFrame | PathLike


def _as_text(codes: Any) -> Any:
    listed = [codes] if isinstance(codes, str | int | float) else codes
    return listed and [str(code).strip().removesuffix(".0") for code in listed]


@dataclass(kw_only=True, eq=False)
class Reading(Configurable, Storable, tag="reading"):
    """For a file whose decimal mark is ambiguous, that is not UTF-8, or that has the columns
    on several sheets. `missing` lists the codes for a missing value, in any column."""

    decimal: Decimal | None = None
    encoding: Text = "utf-8"
    sheet: Text | None = None
    missing: Annotated[tuple[str, ...] | None, BeforeValidator(_as_text)] = None

    def read(self, source: Source, roles: Roles) -> pd.DataFrame:
        """The columns in use, as numbers and categories, with one row for each data row."""
        cells = self._cells(source, roles.columns)
        table = self.select(cells, roles.columns, roles.numeric, roles.labels)
        declared = {
            *roles.categorical,
            *map(tidy_name, cells.select_dtypes(["category", "number"])),
        }
        for name in table.select_dtypes("category"):
            if name not in declared:
                refuse_lookalikes(table[name])
        refuse_summary_rows(table[[roles.outcome, roles.treatment]].select_dtypes(float), cells)
        return table

    def select(
        self,
        source: Source,
        names: Sequence[str],
        numeric: Collection[str],
        categorical: Collection[str],
    ) -> pd.DataFrame:
        source = self._cells(source, names)
        require_few_enough(len(source))
        present = [tidy_name(name) for name in source.columns]
        recased = {name.casefold(): name for name in names if name not in present}
        present = [
            each if each in names else recased.get(each.casefold(), each) for each in present
        ]
        table = source.set_axis(present, axis=1)
        counts = Counter(table.columns)
        for name in names:
            if not counts[name]:
                raise unknown("column", name, table.columns)
            if counts[name] > 1:
                raise InputError(
                    f"The table has {counts[name]} columns called {name!r}. Rename one."
                )
        table = table[list(names)].reset_index(drop=True)
        coded = [name for name in numeric if table[name].dtype == "category"]
        table = table.astype(dict.fromkeys(coded, object))
        return interpret(table, categorical, self.decimal, self.missing)

    def _cells(self, source: Source, names: Sequence[str]) -> pd.DataFrame:
        if isinstance(source, pd.DataFrame):
            return source
        if isinstance(source, str | os.PathLike):
            return read_file(Path(source).expanduser(), names, self.encoding, self.sheet)
        if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
            return from_arrow(source, names)
        raise InputError(
            "The table must be a path or a pandas, polars or pyarrow table, not a "
            f"{type(source).__name__}."
        )
