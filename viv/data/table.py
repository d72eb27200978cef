"""A user's table: which column plays which role, and the rows that can be used."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from viv.data.cells import Decimal, interpret
from viv.data.files import read_file, require_few_enough, tidy_name
from viv.errors import InputError, unknown
from viv.settings import Configurable, Text
from viv.storage import PathLike, Storable

Source: TypeAlias = pd.DataFrame | PathLike
Name = Annotated[Text, BeforeValidator(lambda name: None if name is None else tidy_name(name))]
Names = Annotated[
    tuple[Name, ...],
    BeforeValidator(
        lambda names: () if names is None else [names] if isinstance(names, str) else names
    ),
]


@dataclass(kw_only=True, eq=False)
class Roles(Configurable, Storable):
    """The columns to use, and how to read them.

    cluster: a column that labels groups of dependent rows.
    categorical: columns of numbers that are really category codes.
    decimal, encoding, sheet: for a file whose decimal mark is ambiguous, that is not UTF-8,
        or that has the columns on several sheets.
    """

    outcome: Name
    treatment: Name
    covariates: Names = ()
    instruments: Names = ()
    cluster: Name | None = None
    categorical: Names = ()
    decimal: Decimal | None = None
    encoding: Text = "utf-8"
    sheet: Text | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        name, count = Counter(self.modelled).most_common(1)[0]
        if count > 1:
            roles = [
                "the outcome",
                "the treatment",
                *["a covariate"] * len(self.covariates),
                *["an instrument"] * len(self.instruments),
            ]
            twice = [role for role, each in zip(roles, self.modelled, strict=True) if each == name]
            raise InputError(
                f"Column {name!r} is used in two roles: as {twice[0]} and as {twice[1]}."
            )
        if stray := set(self.categorical) - {*self.covariates, *self.instruments}:
            raise unknown(
                "covariate or instrument", min(stray), [*self.covariates, *self.instruments]
            )

    @property
    def modelled(self) -> list[str]:
        return [self.outcome, self.treatment, *self.covariates, *self.instruments]

    def read(self, source: Source) -> pd.DataFrame:
        """The columns in use, as numbers and categories, with one row for each data row."""
        extra = [self.cluster] if self.cluster and self.cluster not in self.modelled else []
        table = self.select(source, self.modelled + extra, [*self.categorical, *extra])
        _refuse_totals(table[[self.outcome, self.treatment]])
        return table

    def select(
        self, source: Source, names: Sequence[str], categorical: Sequence[str]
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
        numeric = [
            name
            for name in (self.outcome, self.treatment)
            if name in names and table[name].dtype == "category"
        ]
        return interpret(table.astype(dict.fromkeys(numeric, object)), categorical, self.decimal)


def complete_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The rows with no missing value. They keep their positions as their index."""
    if len(table) and (empty := [name for name, column in table.items() if column.isna().all()]):
        raise InputError(f"Column {empty[0]!r} has no values.")
    return table.dropna()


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
