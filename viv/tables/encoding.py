"""From a user's columns to a scaled matrix, in the same way for new rows."""

from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from viv.data.sample import Array, Sample
from viv.errors import InputError, unknown
from viv.storage import Storable
from viv.tables.values import interpret

MIN_ROWS = 30
MAX_COLUMNS = 2_000


@dataclass(frozen=True)
class Column(Storable, tag="column"):
    """One input column. A category has `levels`, and an indicator for each but the first."""

    name: str
    levels: list[str] | None

    @property
    def names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}={level}" for level in self.levels[1:]]

    def encode(self, values: pd.Series) -> Array:
        if self.levels is None:
            if isinstance(values.dtype, pd.CategoricalDtype):
                raise InputError(
                    f"Column {self.name!r} must hold numbers or yes/no, not {values.iloc[0]!r}."
                )
            return values.to_numpy()[:, None]
        codes = values.cat.set_categories(self.levels).cat.codes.to_numpy()
        if (codes < 0).any():
            raise unknown(f"level of column {self.name!r}:", values[codes < 0].iloc[0], self.levels)
        return codes[:, None] == np.arange(1, len(self.levels))


class Encoder(Storable, tag="encoder"):
    """Encodes and scales the columns of one role: outcome, treatment, covariates or instruments.

    `kept_` marks the encoded columns that are in use, which is all of them until `drop`.
    """

    stored = "role standardize numeric named_ columns_ kept_ mean_ scale_"
    mean_: Array
    scale_: Array

    def __init__(self, role: str, standardize: bool = True, numeric: bool = False) -> None:
        self.role, self.standardize, self.numeric = role, standardize, numeric

    def fit_transform(self, values: Any, rows: int | None = None) -> Array:
        table = self._clean(self._frame(values, rows), categorical=[])
        self.named_ = isinstance(values, pd.DataFrame)
        self.columns_ = [self._describe(str(name), column) for name, column in table.items()]
        self.kept_ = np.ones(sum(len(column.names) for column in self.columns_), bool)
        if len(self.names) > MAX_COLUMNS:
            raise InputError(
                f"The {self.role} encode to {len(self.names):,} columns; the limit is "
                f"{MAX_COLUMNS:,}."
            )
        matrix = self._encode(table)
        self._learn_scale(matrix)
        return self._scale(matrix)

    def transform(self, values: Any, rows: int | None = None) -> Array:
        """Columns of a DataFrame are matched by name, all others by position."""
        if self._is_ready(values, rows):
            return self._scale(values.reshape(len(values), -1)[:, self.kept_])
        table = self._frame(values, rows)
        names = [column.name for column in self.columns_]
        if self.named_ and not self.numeric and isinstance(values, pd.DataFrame):
            if missing := [name for name in names if name not in table]:
                raise unknown("column", missing[0], table.columns)
            table = table[names]
        if table.shape[1] != len(names):
            raise InputError(
                f"The model was fitted with {len(names)} columns of {self.role}, but got "
                f"{table.shape[1]}."
            )
        categorical = [column.name for column in self.columns_ if column.levels is not None]
        return self._scale(self._encode(self._clean(table.set_axis(names, axis=1), categorical)))

    def unscale(self, matrix: Array) -> Array:
        """The encoded columns in the user's units."""
        return matrix * self.scale_ + self.mean_

    def drop(self, unwanted: Array) -> None:
        """From now on, leave out the encoded columns that this mask marks."""
        self.kept_[self.kept_.copy()] = ~unwanted
        self.mean_, self.scale_ = self.mean_[~unwanted], self.scale_[~unwanted]

    @property
    def names(self) -> list[str]:
        names = (name for column in self.columns_ for name in column.names)
        return list(compress(names, self.kept_))

    @property
    def spans(self) -> dict[str, slice]:
        """Where each input column lies in the encoded matrix."""
        ends = np.cumsum([0] + [len(column.names) for column in self.columns_])
        ends = np.r_[0, self.kept_.cumsum()][ends].tolist()
        return {column.name: slice(*ends[i : i + 2]) for i, column in enumerate(self.columns_)}

    @property
    def used_spans(self) -> dict[str, slice]:
        """`spans` without the columns of which nothing is kept."""
        return {name: span for name, span in self.spans.items() if span.stop > span.start}

    def _is_ready(self, values: Any, rows: int | None) -> bool:
        """Whether these are the encoded columns already, so that pandas is not needed."""
        return (
            type(values) is np.ndarray
            and values.dtype == float
            and values.size > 0
            and values.ndim in (1, 2)
            and values.size == len(values) * len(self.columns_)
            and rows in (None, len(values))
            and all(column.levels is None for column in self.columns_)
            and bool(np.isfinite(values).all())
        )

    def _frame(self, values: Any, rows: int | None) -> pd.DataFrame:
        if values is None:
            return pd.DataFrame(index=range(rows or 0))
        if isinstance(values, pd.Series):
            table = values.to_frame(self.role if values.name is None else values.name)
        elif isinstance(values, pd.DataFrame):
            table = values
        elif isinstance(values, pd.api.extensions.ExtensionArray):
            table = pd.DataFrame({self.role: values})
        elif (array := np.atleast_1d(values)).ndim > 2:
            raise InputError(
                f"The {self.role} must have one or two dimensions, not shape {array.shape}."
            )
        else:
            table = pd.DataFrame(array, copy=False)
            table = table.rename(
                columns=lambda i: self.role if self.numeric else f"{self.role}[{i}]"
            )
        table = table.rename(columns=str)
        if self.numeric and table.shape[1] != 1:
            raise InputError(f"The {self.role} must be one column, not {table.shape[1]}.")
        if rows is not None and len(table) != rows:
            raise InputError(
                f"There are {len(table):,} rows of {self.role}, where {rows:,} are expected."
            )
        if table.columns.has_duplicates:
            raise InputError(
                f"Column {table.columns[table.columns.duplicated()][0]!r} occurs twice."
            )
        return table

    def _clean(self, table: pd.DataFrame, categorical: list[str]) -> pd.DataFrame:
        table = interpret(table, categorical)
        table.attrs.clear()  # pandas would copy them for each column
        for name, column in table.items():
            if gaps := int(column.isna().sum()):
                raise InputError(
                    f"Column {name!r} has {gaps:,} missing (NaN) values. Drop or fill those rows."
                )
            if column.dtype == float and np.isinf(column.to_numpy()).any():
                raise InputError(f"Column {name!r} has an infinite value.")
        return table

    def _describe(self, name: str, column: pd.Series) -> Column:
        if self.numeric or column.dtype == float:
            return Column(name, None)
        levels = sorted(column.unique())
        if too_many_levels(len(levels), len(column)):
            raise InputError(
                f"Column {name!r} has {len(levels):,} different values in {len(column):,} rows, "
                f"such as {levels[0]!r}, so it looks like an identifier and not a category. "
                "Leave it out, or make it a number."
            )
        return Column(name, levels)

    def _encode(self, table: pd.DataFrame) -> Array:
        matrix, start = np.empty((len(table), len(self.kept_)), order="F"), 0
        for column in self.columns_:
            encoded = column.encode(table[column.name])
            matrix[:, start : start + encoded.shape[1]] = encoded
            start += encoded.shape[1]
        return matrix if self.kept_.all() else matrix[:, self.kept_]

    def _learn_scale(self, matrix: Array) -> None:
        """Two-valued columns are scaled by half their range, so a rare level is no outlier."""
        self.mean_, self.scale_ = np.zeros(matrix.shape[1]), np.ones(matrix.shape[1])
        if self.standardize and len(matrix):
            low, high = matrix.min(axis=0), matrix.max(axis=0)
            binary = ((matrix == low) | (matrix == high)).all(axis=0)
            self.mean_ = np.where(high > low, matrix.mean(axis=0), low)
            self.scale_ = np.where(
                high > low, np.where(binary, (high - low) / 2, matrix.std(axis=0)), 1.0
            )

    def _scale(self, matrix: Array) -> Array:
        matrix -= self.mean_
        matrix /= self.scale_
        return matrix


@dataclass(frozen=True)
class Encoders:
    """One for each part of a sample."""

    y: Encoder
    t: Encoder
    x: Encoder
    z: Encoder

    @classmethod
    def new(cls, standardize: bool = True) -> Self:
        return cls(
            Encoder("outcome", standardize, numeric=True),
            Encoder("treatment", standardize, numeric=True),
            Encoder("covariates", standardize),
            Encoder("instruments", standardize),
        )

    @property
    def unit(self) -> float:
        """Turns a slope in scaled units into one in the user's."""
        return float(self.y.scale_[0] / self.t.scale_[0])

    def fit_transform(self, y: Any, t: Any, x: Any, z: Any) -> Sample:
        outcome = self.y.fit_transform(y)[:, 0]
        if (rows := len(outcome)) < MIN_ROWS:
            raise InputError(f"Too few rows: {rows} given, and at least {MIN_ROWS} are needed.")
        treatment = self.t.fit_transform(t, rows)[:, 0]
        for encoder, values in ((self.y, outcome), (self.t, treatment)):
            if np.ptp(values) == 0:
                raise InputError(
                    f"Column {encoder.names[0]!r} is constant, but the {encoder.role} must vary."
                )
        return Sample(
            outcome, treatment, self.x.fit_transform(x, rows), self.z.fit_transform(z, rows)
        )


def too_many_levels(levels: int, rows: int) -> bool:
    """Whether a category has too few rows a level to be given indicators."""
    return levels > max(20, rows / 4)
