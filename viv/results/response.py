"""A table's outcome models, fitted only when they are first needed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from viv.backbones.base import Backbone
from viv.data.sample import Array, doses
from viv.results.outcome import OutcomeModel
from viv.stats.slopes import slopes
from viv.storage import Storable
from viv.tables.preparing import Table

CURVE_POINTS, CURVE_ROWS = 25, 2_000


class Response(Storable, tag="response"):
    """`backbone` makes a new backbone. `z` is its instrument, or None if there is no answer, and
    `correct` says whether that instrument is trusted enough for a linear IV correction."""

    stored = "model curve"

    def __init__(
        self, table: Table, backbone: Callable[[], Backbone], z: Array | None, correct: bool
    ) -> None:
        self._table, self._backbone, self._z, self._correct = table, backbone, z, correct

    @cached_property
    def model(self) -> OutcomeModel:
        if self._z is None:
            return self._naive
        z = self._z - self._table.problem.sampling.between(self._z)
        return OutcomeModel.fit(self._backbone(), self._table, z, self._correct)

    @cached_property
    def curve(self) -> pd.DataFrame:
        grid, problem = doses(self._treatment, CURVE_POINTS), self._table.problem
        rows = problem.sample.subset(CURVE_ROWS, seed=0)
        x, sampling = problem.sample.x[rows], problem.sampling[rows]

        def means(model: OutcomeModel) -> list[float]:
            return [float(sampling.mean(model.at(np.full(len(x), dose), x))) for dose in grid]

        outcome = np.nan if self._z is None else means(self.model)
        return pd.DataFrame({"treatment": grid, "outcome": outcome, "naive": means(self._naive)})

    def mean_slope(self) -> float:
        problem = self._table.problem
        return float(
            problem.sampling.mean(slopes(self.model.at, self._treatment, problem.sample.x))
        )

    def state(self) -> dict[str, Any]:
        return {"model": self.model, "curve": self.curve}

    @cached_property
    def _naive(self) -> OutcomeModel:
        """The treatment as its own instrument. It is not net of the fixed effects, so that the
        backbone is a plain regression."""
        t = self._table.problem.sample.t[:, None]
        return OutcomeModel.fit(self._backbone(), self._table, t, correct=True)

    @property
    def _treatment(self) -> Array:
        return self._table.rows[self._table.roles.treatment].to_numpy()
