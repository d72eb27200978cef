"""From a file or a DataFrame to typed columns."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from viv.errors import InputError, unknown
from viv.settings import Configurable, Text
from viv.storage import PathLike, Storable
from viv.tables.files import read_file, require_few_enough, tidy_name
from viv.tables.roles import Roles
from viv.tables.values import Decimal, interpret

Source: TypeAlias = pd.DataFrame | PathLike


@dataclass(kw_only=True, eq=False)
class Reading(Configurable, Storable, tag="reading"):
    """For a file whose decimal mark is ambiguous, that is not UTF-8, or that has the columns
    on several sheets."""

    decimal: Decimal | None = None
    encoding: Text = "utf-8"
    sheet: Text | None = None

    def read(self, source: Source, roles: Roles) -> pd.DataFrame:
        """The columns in use, as numbers and categories, with one row for each data row."""
        table = self.select(source, roles.columns, roles.numeric, roles.labels)
        _refuse_totals(table[[roles.outcome, roles.treatment]])
        return table

    def select(
        self,
        source: Source,
        names: Sequence[str],
        numeric: Collection[str],
        categorical: Collection[str],
    ) -> pd.DataFrame:
        if isinstance(source, str | os.PathLike):
            source = read_file(Path(source).expanduser(), names, self.encoding, self.sheet)
        elif not isinstance(source, pd.DataFrame):
            raise InputError(
                f"The table must be a pandas DataFrame or a path, not a {type(source).__name__}."
            )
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
        return interpret(table.astype(dict.fromkeys(coded, object)), categorical, self.decimal)


def _refuse_totals(table: pd.DataFrame) -> None:
    """A spreadsheet's closing row of sums would be a huge outlier."""
    for name, column in table.select_dtypes(float).items():
        values = column.dropna().to_numpy()
        if (
            len(values) > 10
            and np.isfinite(values).all()
            and abs(values[-1]) > np.abs(values[:-1]).max()
            and np.isclose(values[-1], values[:-1].sum(), rtol=1e-4)
        ):
            raise InputError(
                f"The last value of column {name!r} is the sum of the others. Remove the row of "
                "totals."
            )
