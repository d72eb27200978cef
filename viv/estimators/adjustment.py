"""Whether it is enough to adjust for the covariates linearly.

An instrument may be valid only given the covariates. If it and the outcome both bend in them,
linear controls leave a path open. The check adds the bends that matter and sees if 2SLS moves.
"""

from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array, Sample
from viv.estimators.base import Check, Estimate
from viv.stats.cells import others_in_cell, telling_columns
from viv.stats.linear import LinearModel
from viv.stats.sampling import Sampling
from viv.stats.selection import Projection, Terms, choose

# Bends that this many rows cannot show bias even a million rows by under a standard error.
MAX_ROWS = 20_000
# A shift counts from this many of its own standard errors. In those of 2SLS, the first limit
# costs an interval a point of coverage, and the second makes the estimate itself misleading.
SIGNIFICANT, NOTICEABLE, MATERIAL = 3.0, 0.3, 1.0
LEARNED = "bends learned"
SMALL_MOVE = f"a move of under {MATERIAL:g} standard error, or one within chance"


@dataclass(frozen=True)
class Bends:
    """Terms in the covariates, and in their linear `indexes` for the instrument and for Y."""

    terms: Terms
    indexes: Array

    @classmethod
    def candidates(cls, sample: Sample) -> "Bends":
        """`sample.z` is one column. Of many covariates, those in the indexes come first."""
        targets = np.column_stack([sample.z, sample.y, sample.t])
        x = sample.x - sample.x.mean(axis=0)
        slopes = np.linalg.lstsq(x.T @ x, x.T @ targets)[0]
        relevance = np.abs(slopes / (targets.std(axis=0) + 1e-12)).max(axis=1) * x.std(axis=0)
        indexes = slopes[:, : 2 if x.shape[1] > 2 else 0]
        indexes = indexes / ((x @ indexes).std(axis=0) + 1e-12)
        relevance = np.r_[relevance, np.full(indexes.shape[1], np.inf)]
        return cls(Terms.of(np.hstack([sample.x, sample.x @ indexes]), relevance), indexes)

    def only(self, chosen: list[int]) -> "Bends":
        return replace(self, terms=self.terms.only(chosen))

    def __call__(self, x: Array) -> Array:
        return self.terms(np.hstack([x, x @ self.indexes]))


def with_one_instrument(sample: Sample, model: LinearModel) -> Sample:
    """With the instruments combined as the model's first stage combines them."""
    index = sample.z @ model.first_stage.slopes
    return replace(sample, z=(index / (index.std() or 1))[:, None])


def shift_by_bends(sample: Sample, model: LinearModel) -> float:
    """How far they move the model's 2SLS, in its standard errors, or 0 if that may be chance."""
    rows = model.sampling.subset(MAX_ROWS)
    shift = _shift(with_one_instrument(sample[rows], model), model.sampling[rows])
    return abs(shift) / model.two_stage.error if shift else 0.0


def linear_adjustment(shift: float, linear: Estimate, flexible: Estimate | None) -> Check:
    """It fails if the flexible estimate is a standard error away, and further than its own extra
    noise explains (Hausman 1978), or if that estimate could not learn the bends."""
    passed, meaning = True, "Nonlinear terms of the covariates do not clearly move the estimate."
    if flexible:
        distance = abs(flexible.effect - linear.effect)
        chance = max(flexible.standard_error**2 - linear.standard_error**2, 0) ** 0.5
        passed = bool(distance < max(MATERIAL * linear.standard_error, SIGNIFICANT * chance))
        passed &= all(each.passed for each in flexible.checks if each.name == LEARNED)
        meaning = "Nonlinear terms of the covariates move the estimate" + (
            " somewhat, so the interval also spans the flexible one."
            if passed
            else ", so linear controls are not enough."
        )
    return Check("linear adjustment", shift, np.nan, passed, "misfit", meaning, SMALL_MOVE)


def bends_learned(shift: float) -> Check:
    """`shift` is that of the bends in what the flexible estimate's models leave."""
    passed = bool(shift < MATERIAL)
    meaning = (
        "No bend that the models missed clearly moves the estimate."
        if passed
        else "The instruments and the outcome share a pattern in the covariates that the models "
        "could not learn, and it biases the estimate."
    )
    return Check(LEARNED, shift, np.nan, passed, "misfit", meaning, SMALL_MOVE)


def _shift(sample: Sample, sampling: Sampling) -> float:
    bends, given = Bends.candidates(sample), Projection(sample.x, sampling)
    linear = LinearModel(sample, sampling)
    if not linear.kept_z.any():
        return 0.0
    terms = np.hstack([bends(sample.x), *_cell_means(sample.x, linear)])
    if not (chosen := choose(terms, sample.z, given)):
        return 0.0
    chosen += choose(terms, np.column_stack([sample.t, sample.y]), given)
    bent = LinearModel(replace(sample, x=np.hstack([sample.x, terms[:, chosen]])), sampling)
    if not bent.kept_z.any():  # the instrument is a function of the covariates
        return np.inf
    before, after = linear.two_stage, bent.two_stage
    scores = after.influence[:, 0] * after.residual - before.influence[:, 0] * before.residual
    shift = after.effect - before.effect
    return shift if abs(shift) > SIGNIFICANT * np.linalg.norm(sampling.totals(scores)) else 0.0


def _cell_means(x: Array, linear: LinearModel) -> list[Array]:
    """Of the instrument's and the outcome's residuals, for bends that no term can follow."""
    left = np.column_stack([linear.z.left, linear.two_stage.residual])
    return [others_in_cell(x[:, each], left, linear.sampling) for each in telling_columns(x, left)]
