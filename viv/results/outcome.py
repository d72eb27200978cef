"""The model behind a table's dose-response curve and predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from viv.backbones.base import Backbone
from viv.data.sample import Array
from viv.stats.linear import LinearModel
from viv.storage import Storable
from viv.tables.encoding import Encoder
from viv.tables.preparing import Table
from viv.tables.problem import Problem
from viv.tables.values import labels


@dataclass(frozen=True, eq=False)
class OutcomeModel(Storable, tag="outcome model"):
    """outcome = backbone(T, X) + intercept + (T, scaled X) @ slopes + fixed effects.

    With few rows or a weak instrument a flexible backbone shrinks the effect, and its curve
    would contradict the estimate. The linear part is 2SLS on the backbone's residuals, with the
    table's weights and fixed effects. It makes the model meet the linear IV condition exactly,
    and is near zero where the backbone is already right.

    group_effects: for each absorbed column, the effect of each level.
    unused: for each covariate, the labels that occurred only in dropped rows.
    """

    backbone: Backbone
    covariates: Encoder
    intercept: float
    slopes: Array
    group_effects: dict[str, dict[str, float]]
    unused: dict[str, list[str]]

    @classmethod
    def fit(cls, backbone: Backbone, table: Table, z: Array, correct: bool) -> Self:
        """`z` is net of the fixed effects. Without `correct`, the slopes are zero."""
        problem, sampling = table.problem, table.problem.sampling
        y, t = (table.rows[name].to_numpy() for name in table.roles.modelled[:2])
        tx, x = np.column_stack([t, problem.sample.x]), problem.encoders.x.unscale(problem.sample.x)

        # A backbone cannot absorb, so the linear model's fixed effects are taken out of Y.
        offsets = np.zeros(len(y))
        if sampling.groups:
            linear = tx @ _slopes(problem, y, z if correct else problem.sample.t[:, None])
            offsets = sampling.between((y - linear)[:, None])[:, 0]
        backbone = backbone.fit(y - offsets, t, z=z, x=x)

        residual = y - backbone.predict(t, x=x)
        slopes = _slopes(problem, residual, z) if correct else np.zeros(tx.shape[1])
        residual -= tx @ slopes
        intercept = float(sampling.mean(residual)) if correct or sampling.groups else 0.0
        effects = _group_effects(table, residual - intercept)
        return cls(backbone, problem.encoders.x, intercept, slopes, effects, table.unused)

    def at(self, t: Array, x: Array) -> Array:
        """The outcome at scaled covariates, in an average group."""
        flexible = self.backbone.predict(t, x=self.covariates.unscale(x))
        return flexible + self.intercept + np.column_stack([t, x]) @ self.slopes

    def predict(self, t: pd.Series, rows: pd.DataFrame) -> Array:
        """NaN for a row with a gap or an unused label, or whose group has no fixed effect, being
        new or a singleton."""
        outcome = np.where((rows.isna() | rows.isin(self.unused)).any(axis=1), np.nan, 0.0)
        for name, effects in self.group_effects.items():
            outcome += labels(rows[name]).astype(object).map(effects).to_numpy(float)
        known = ~np.isnan(outcome)
        treatment = Encoder("treatment", standardize=False, numeric=True).fit_transform(t[known])
        x = self.covariates.transform(rows[known], int(known.sum()))
        outcome[known] += self.at(treatment[:, 0], x)
        return outcome


def _slopes(problem: Problem, target: Array, z: Array) -> Array:
    """2SLS of the target on T in the user's units and on scaled X."""
    model = LinearModel(replace(problem.sample, y=target, z=z), problem.sampling)
    equation = model.two_stage
    return np.r_[
        equation.effect / problem.encoders.t.scale_[0], model.x_slopes(equation.control_slopes)
    ]


def _group_effects(table: Table, values: Array) -> dict[str, dict[str, float]]:
    sampling = table.problem.sampling
    if not sampling.groups:
        return {}
    effects = sampling.absorber.effects(values)
    return {
        name: dict(zip(levels, each.tolist(), strict=True))
        for (name, levels), each in zip(table.absorbed.items(), effects, strict=True)
    }
