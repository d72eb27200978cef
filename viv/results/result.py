"""What one analysis of a table found."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.estimators.base import Verdict
from viv.fitting import one_blas_thread
from viv.results.response import Response
from viv.results.summary import Summary, page, summarize
from viv.stats.linear import Interval
from viv.stats.robustness import COLUMNS, Robustness
from viv.storage import PathLike, Storable, replacing
from viv.tables.headers import tidy_name
from viv.tables.reading import Reading, Source
from viv.tables.roles import Roles


@dataclass(frozen=True, eq=False, repr=False)
class Result(Storable, tag="result"):
    """What `viv.estimate` returns, all in the user's units.

    effect: the average change in the outcome per unit of treatment; with instruments, the
        coefficient of `method`. NaN where an identified generator has no supported answer.
    interval: 95% bounds, possibly infinite.
    naive_effect: OLS with the same covariates, fixed effects and weights.
    method: `2sls`, `jackknife` or `flexible`, or the generator that gave the answer, or `none`.
    standard_error, robust_set: of that method, with the user's instruments; else NaN and empty.
    estimates: method, assumes, effect, low, high and status, for each method that applies.
    coefficients: equation, term, estimate, error and p_value.
    checks: method, check, statistic, p_value, passed, meaning and threshold.
    rehearsal: for each covariate that was hidden, the share of its bias that the generator
        removed, with bounds. Empty unless the generator passed its own checks.
    robustness: what `robustness_value` and `bounds` come from. A format 1 file has none.
    sensitivity: OLS less its bias at each assumed correlation with the confounder.
    instrument: the generated instruments, one row for each input row, NaN where it was dropped.
    absorbed: the number of levels of each column with fixed effects.
    columns: each `column`, what it was `read_as`, and the rows in which it is `missing`.
    dropped_rows, dropped_columns: the rows left out for each reason, and each column's reason.
    origin: the data, settings, seed, version and date. A format 1 file has none.
    """

    effect: float
    interval: Interval
    naive_effect: float
    verdict: Verdict
    method: str
    explanation: str
    standard_error: float
    robust_set: list[Interval]
    estimates: pd.DataFrame
    coefficients: pd.DataFrame
    checks: pd.DataFrame
    rehearsal: pd.DataFrame
    robustness: Robustness | None
    sensitivity: pd.DataFrame
    instrument: Array | None
    absorbed: dict[str, int]
    columns: pd.DataFrame
    rows_used: int
    dropped_rows: dict[str, int]
    dropped_columns: dict[str, str]
    origin: dict[str, str]
    roles: Roles
    reading: Reading
    response: Response

    @property
    def rows_dropped(self) -> int:
        return sum(self.dropped_rows.values())

    @property
    def robustness_value(self) -> float:
        """The share of what the covariates leave of both the treatment and the outcome that a
        hidden confounder would have to explain to bring OLS to zero."""
        return self.robustness.value if self.robustness else np.nan

    @property
    def bounds(self) -> pd.DataFrame:
        """OLS less and plus the largest bias from a confounder 1, 2 and 3 times as strong as each
        covariate: `effect_low` and `effect_high`, and with sampling error `low` and `high`."""
        return self.robustness.bounds() if self.robustness else pd.DataFrame(columns=COLUMNS)

    @property
    def dose_response(self) -> pd.DataFrame:
        """The mean outcome at each treatment, with the instrument and naively. `low` and `high`
        hold the whole true curve with 95% confidence. Without a supported answer they are
        infinite."""
        with one_blas_thread():
            return self.response.curve

    def effects(self, by: str) -> pd.DataFrame:
        """The average effect in each `group` of a covariate, with its 95% `low` and `high`. A
        number with over ten values is cut in quartiles."""
        with one_blas_thread():
            return self.response.effects(tidy_name(by))

    @property
    def backbone_name(self) -> str:
        return type(self.response.model.backbone).__name__

    def summary(self) -> Summary:
        return summarize(self)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page."""
        with replacing(path) as draft:
            draft.write_text(page(self), "utf-8")

    def predict(self, table: Source) -> Array:
        """The expected outcome of each row if its treatment were set to the value in the row.
        A row with a gap gets NaN."""
        if self.method == "none":
            warnings.warn(
                f"The verdict is {self.verdict}: these predictions are associations, not effects.",
                stacklevel=2,
            )
        model, treatment = self.response.model, self.roles.treatment
        columns = model.covariates.columns_
        numeric = [treatment, *(column.name for column in columns if column.levels is None)]
        names = dict.fromkeys([*numeric, *(column.name for column in columns), *self.absorbed])
        rows = self.reading.select(table, list(names), numeric, names.keys() - numeric)
        return model.predict(rows[treatment], rows)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary().html
