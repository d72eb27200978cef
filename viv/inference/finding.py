"""What one analysis of a table found."""

from dataclasses import dataclass

import pandas as pd

from viv.data.sample import Array
from viv.data.table import Roles
from viv.inference.response import Response
from viv.learning.answer import Verdict
from viv.storage import Storable


@dataclass(frozen=True, eq=False, repr=False)
class Finding(Storable):
    """All in the user's units.

    effect: the average change in the outcome per unit of treatment; with instruments, the
        2SLS coefficient. NaN where an identified generator has no supported answer.
    interval: 95% bounds, possibly infinite.
    naive_effect: the same quantity with no instrument.
    method: `2sls`, or the generator that gave the answer, or `none`.
    standard_error, robust_set: of 2SLS with the user's instruments; else NaN and empty.
    checks: method, check, statistic, p_value, passed and meaning.
    sensitivity: the effect, low and high at each assumed correlation with the confounder.
    dose_response: the mean outcome at each treatment, with the instrument and naively.
    instrument: the generated instruments, one row for each input row, NaN where it was dropped.
    response: the fitted model behind the dose-response curve and `predict`.
    """

    effect: float
    interval: tuple[float, float]
    naive_effect: float
    verdict: Verdict
    method: str
    explanation: str
    standard_error: float
    robust_set: list[tuple[float, float]]
    checks: pd.DataFrame
    sensitivity: pd.DataFrame
    dose_response: pd.DataFrame
    instrument: Array | None
    rows_used: int
    rows_dropped: int
    roles: Roles
    response: Response

    @property
    def backbone_name(self) -> str:
        return type(self.response.backbone).__name__
