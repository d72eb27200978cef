"""A table's outcome models, fitted only when they are first needed."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from viv.backbones.base import Backbone
from viv.data.sample import MAX_DISCRETE_LEVELS, Array, doses
from viv.errors import InputError, unknown
from viv.estimators.base import Estimate
from viv.estimators.curve.uncertainty import Uncertainty
from viv.results.groups import grouped
from viv.results.outcome import OutcomeModel
from viv.stats.slopes import slopes
from viv.storage import Storable
from viv.tables.preparing import Table

CURVE_POINTS, CURVE_ROWS = 25, 2_000
# A saved result has no rows, so it keeps the effects by this many of the discrete covariates.
SAVED_GROUPINGS = 10


class Response(Storable, tag="response"):
    """`backbone` makes a new backbone. `z` is its instrument, or None if there is no answer.
    `answer` is the estimate that goes with it, and `unlearned` the bias that it allows for.

    groups: the effects by each column that was asked for.
    """

    stored = "model curve groups"

    def __init__(
        self,
        table: Table,
        backbone: Callable[[], Backbone],
        z: Array | None,
        answer: Estimate,
        unlearned: float,
    ) -> None:
        self._table, self._backbone, self._z, self._answer = table, backbone, z, answer
        self._unlearned = unlearned
        self.groups: dict[str, pd.DataFrame] = {}

    @cached_property
    def model(self) -> OutcomeModel:
        if self._z is None:
            return self._naive
        z = self._z - self._table.problem.sampling.between(self._z)
        return OutcomeModel.fit(
            self._backbone(), self._table, z, self._answer.status != "unverified"
        )

    @cached_property
    def curve(self) -> pd.DataFrame:
        grid, problem = doses(self._treatment, CURVE_POINTS), self._table.problem
        rows = problem.sample.subset(CURVE_ROWS, seed=0)
        x, sampling = problem.sample.x[rows], problem.sampling[rows]

        def means(model: OutcomeModel) -> Array:
            """The level is that of all the rows, and the shape that of a sample of them."""
            shape = np.array([sampling.mean(model.at(np.full(len(x), dose), x)) for dose in grid])
            middle = len(grid) // 2
            level = model.at(np.full(len(problem.sample), grid[middle]), problem.sample.x)
            return shape - shape[middle] + problem.sampling.mean(level)

        outcome = np.nan if self._z is None else means(self.model)
        low, high = self.uncertainty.band(grid) if self.uncertainty else (-np.inf, np.inf)
        columns = {"treatment": grid, "outcome": outcome, "naive": means(self._naive)}
        return pd.DataFrame(
            columns | {"low": np.fmin(low, outcome), "high": np.fmax(high, outcome)}
        )

    def effects(self, by: str) -> pd.DataFrame:
        if by not in self.groups:
            if not hasattr(self, "_table"):
                kept = ", ".join(map(repr, self.groups)) or "no column"
                raise InputError(
                    f"A saved result holds no rows, and has effects by {kept}. For {by!r}, "
                    "estimate again."
                )
            roles = self._table.roles
            if by not in (usable := [*roles.covariates, *roles.absorb, *roles.cluster]):
                raise unknown("covariate", by, usable)
            labels, members = grouped(self._table.rows[by])
            figures = np.tile([np.nan, -np.inf, np.inf], (len(labels), 1))
            if self.uncertainty:
                figures = self.uncertainty.effects(members)
            table = pd.DataFrame(figures, columns=["effect", "low", "high"])
            table.insert(0, "group", labels)
            self.groups[by] = table
        return self.groups[by].copy()

    def mean_slope(self) -> float:
        problem = self._table.problem
        return float(
            problem.sampling.mean(slopes(self.model.at, self._treatment, problem.sample.x))
        )

    def state(self) -> dict[str, Any]:
        if hasattr(self, "_table"):
            rows, roles = self._table.rows, self._table.roles
            names = [*roles.covariates, *roles.absorb]
            discrete = (name for name in names if rows[name].nunique() <= MAX_DISCRETE_LEVELS)
            for name in islice(discrete, SAVED_GROUPINGS):
                self.effects(name)
        return {"model": self.model, "curve": self.curve, "groups": self.groups}

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """There is none without a supported answer."""
        if self._z is None or self._answer.status != "supported":
            return None
        return Uncertainty(self._table.problem, self._z, self._answer, self._unlearned)

    @cached_property
    def _naive(self) -> OutcomeModel:
        """The treatment as its own instrument. It is not net of the fixed effects, so that the
        backbone is a plain regression."""
        t = self._table.problem.sample.t[:, None]
        return OutcomeModel.fit(self._backbone(), self._table, t, correct=True)

    @property
    def _treatment(self) -> Array:
        return self._table.rows[self._table.roles.treatment].to_numpy()
