"""From typed columns to a problem, with an account of the rows that were left out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.errors import InputError
from viv.stats.absorbing import absorbed_parameters, is_nested, levels, singletons
from viv.stats.sampling import Errors, Sampling
from viv.tables.encoding import MAX_COLUMNS, MIN_ROWS, Encoders, too_many_levels
from viv.tables.problem import Problem, pose
from viv.tables.reading import Reading, Source
from viv.tables.roles import Roles
from viv.tables.values import labels

MIN_ROWS_TO_GENERATE = 100
# Up to here a category's indicators are cheap, and let the effect differ between its levels.
MAX_EXPANDED_LEVELS = 50
# Rows times instruments. The tests hold several copies of them, which then take about 14 GB.
MAX_INSTRUMENT_CELLS = 200_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """A user's table, prepared.

    rows: the rows in use, in the user's units, indexed by their position among `total`.
    dropped: how many of the others each reason accounts for.
    absorbed: for each grouping of the problem, its column and the labels of its levels.
    columns: how each `column` was read, and in how many rows it is `missing`.
    unused: for each covariate, the labels that occur only in dropped rows.
    """

    roles: Roles
    reading: Reading
    problem: Problem
    rows: pd.DataFrame
    total: int
    dropped: dict[str, int]
    absorbed: dict[str, list[str]]
    columns: pd.DataFrame
    unused: dict[str, list[str]]


def prepare(source: Source, roles: Roles, reading: Reading, errors: Errors = "robust") -> Table:
    """Everything that can be wrong with a table is refused here, before any training."""
    if errors not in ("robust", "classical"):
        raise InputError(
            f"errors must be 'robust' or 'classical', not {errors!r}. Set cluster for "
            "clustered errors."
        )
    read = reading.read(source, roles)
    account, rows = _account(read, read.attrs.pop("read_as")), _Rows(read)
    least = MIN_ROWS if roles.instruments else MIN_ROWS_TO_GENERATE
    rows.drop_incomplete()
    if roles.weights:
        rows.drop(_weights(rows.kept[roles.weights]) == 0, "zero weight")
    rows.require(least)
    if absorb := _to_absorb(rows.kept, roles):
        rows.drop(singletons([_codes(rows.kept[name]) for name in absorb]), "singleton groups")
        rows.require(least)

    kept, encoders = rows.kept, Encoders.new()
    _require_room(kept[list(roles.instruments)])
    expanded = [name for name in roles.covariates if name not in absorb or _is_number(kept[name])]
    sample = encoders.fit_transform(
        kept[roles.outcome], kept[roles.treatment], kept[expanded], kept[list(roles.instruments)]
    )
    sampling = _sampling(kept, roles, absorb, errors)
    columns = sample.x.shape[1] + sample.z.shape[1] + 2
    rows.require(2 * columns + absorbed_parameters(sampling.groups))
    problem = pose(sample, sampling, encoders, roles.covariates, kept.index.to_numpy())
    absorbed = {name: _level_names(kept[name]) for name in absorb}
    unused = {
        name: sorted({*read[name].cat.categories} - {*kept[name].unique()})
        for name in expanded
        if not _is_number(read[name])
    }
    return Table(roles, reading, problem, kept, rows.total, rows.dropped, absorbed, account, unused)


def _account(read: pd.DataFrame, kinds: dict[str, str]) -> pd.DataFrame:
    """A blank row is no column's fault."""
    gaps = read.isna()
    blank = gaps.all(axis=1).sum()
    rows = [(name, kinds[name], int(gaps[name].sum() - blank)) for name in read]
    return pd.DataFrame(rows, columns=["column", "read_as", "missing"])


class _Rows:
    """The rows still in use. They keep their positions as their index."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.kept, self.total = table, len(table)
        self.dropped: dict[str, int] = {}

    def drop(self, unwanted: Array, reason: str) -> None:
        if unwanted.any():
            self.kept, self.dropped[reason] = self.kept[~unwanted], int(unwanted.sum())

    def drop_incomplete(self) -> None:
        missing = self.kept.isna()
        if self.total and (empty := missing.all()).any():
            raise InputError(f"Column {empty.idxmax()!r} has no values.")
        blank = missing.all(axis=1).to_numpy()
        self.drop(blank, "being blank")
        self.drop(missing.any(axis=1).to_numpy()[~blank], "missing values")

    def require(self, least: int) -> None:
        if len(self.kept) < least:
            reasons = "".join(
                f" {count:,} were dropped for {why}." for why, count in self.dropped.items()
            )
            raise InputError(
                f"Too few rows: {len(self.kept)} of {self.total} can be used, and at least "
                f"{least} are needed.{reasons}"
            )


def _to_absorb(rows: pd.DataFrame, roles: Roles) -> list[str]:
    """The columns asked for, and each categorical covariate that has many levels or is nested
    in the clusters, where fixest does not count its effects against the degrees of freedom."""
    absorb = list(roles.absorb)
    categories = [n for n in roles.covariates if n not in absorb and not _is_number(rows[n])]
    clusters = [_codes(rows[name]) for name in roles.cluster] if categories else []
    for name in categories:
        count = levels(codes := _codes(rows[name]))
        many = count > MAX_EXPANDED_LEVELS or too_many_levels(count, len(rows))
        if many and singletons([codes]).mean() > 0.5:
            raise InputError(
                f"Column {name!r} has {count:,} different values in {len(rows):,} rows, such as "
                f"{rows[name].iloc[0]!r}, so it looks like an identifier. Leave it out or make it "
                "a number. For fixed effects, which drop most of the rows, list it in absorb."
            )
        if many or is_nested(codes, clusters):
            absorb.append(name)
    return absorb


def _require_room(instruments: pd.DataFrame) -> None:
    count = sum(1 if _is_number(each) else each.nunique() - 1 for _, each in instruments.items())
    if count > (most := min(MAX_COLUMNS, MAX_INSTRUMENT_CELLS // len(instruments))):
        raise InputError(
            f"The instruments encode to {count:,} columns, and with {len(instruments):,} rows the "
            f"limit is {most:,}. Use fewer rows, or combine the instruments into one, such as each "
            "judge's mean treatment in the other cases."
        )


def _sampling(rows: pd.DataFrame, roles: Roles, absorb: list[str], errors: Errors) -> Sampling:
    weights = _weights(rows[roles.weights]) if roles.weights else None
    codes = {name: _codes(rows[name]) for name in {*roles.cluster, *absorb}}
    for name in roles.cluster:
        if levels(codes[name]) < 2:
            raise InputError(f"Column {name!r} has 1 cluster, and at least 2 are needed.")
    return Sampling(
        rows=len(rows),
        weights=None if weights is None else weights / weights.mean(),
        clusters=tuple(codes[name] for name in roles.cluster),
        groups=tuple(codes[name] for name in absorb),
        errors=errors,
    )


def _weights(column: pd.Series) -> Array:
    if not _is_number(column):
        raise InputError(f"The weights in column {column.name!r} must be numbers.")
    if len(bad := column[(column < 0) | np.isinf(column)]):
        raise InputError(
            f"The weights in column {column.name!r} must be finite and not negative, but data "
            f"row {bad.index[0] + 1} has {bad.iloc[0]:g}."
        )
    return column.to_numpy()


def _is_number(column: pd.Series) -> bool:
    return column.dtype == float


def _level_names(column: pd.Series) -> list[str]:
    """In the order of `_codes`."""
    found = pd.Series(column.unique())
    return (labels(found) if _is_number(column) else found).astype("str").tolist()


def _codes(column: pd.Series) -> Array:
    """Numbered in order of first appearance."""
    return pd.factorize(column)[0]
