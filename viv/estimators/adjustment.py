"""Whether it is enough to adjust for the covariates linearly.

An instrument may be valid only given the covariates. If it and the outcome both bend in them,
linear controls leave a path open. The check adds the bends that matter and sees if 2SLS moves.
"""

from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array, Sample
from viv.estimators.base import Check, Estimate
from viv.stats.linear import LinearModel
from viv.stats.sampling import Sampling
from viv.stats.selection import Projection, Terms, choose
from viv.tables.problem import Problem

# Bends that this many rows cannot show bias even a million rows by under a standard error.
MAX_ROWS = 20_000
# A shift counts from this many of its own standard errors. In those of 2SLS, the first limit
# costs an interval a point of coverage, and the second makes the estimate itself misleading.
SIGNIFICANT, NOTICEABLE, MATERIAL = 3.0, 0.3, 1.0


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


def with_one_instrument(problem: Problem, rows: Array | slice) -> Sample:
    """These rows, with the instruments combined as the first stage combines them."""
    sample = problem.sample[rows]
    index = sample.z @ problem.linear.first_stage.slopes
    return replace(sample, z=(index / (index.std() or 1))[:, None])


def shift_by_bends(problem: Problem) -> float:
    """How far they move 2SLS, in its standard errors, or 0 if that may be chance."""
    rows = problem.sampling.subset(MAX_ROWS)
    shift = _shift(with_one_instrument(problem, rows), problem.sampling[rows])
    return abs(shift) / problem.linear.two_stage.error if shift else 0.0


def linear_adjustment(shift: float, linear: Estimate, flexible: Estimate | None) -> Check:
    """It fails if the flexible estimate is a standard error away, and further than its own extra
    noise explains (Hausman 1978)."""
    passed, meaning = True, "Nonlinear terms of the covariates do not clearly move the estimate."
    if flexible:
        distance = abs(flexible.effect - linear.effect)
        chance = max(flexible.standard_error**2 - linear.standard_error**2, 0) ** 0.5
        passed = bool(distance < max(MATERIAL * linear.standard_error, SIGNIFICANT * chance))
        meaning = "Nonlinear terms of the covariates move the estimate" + (
            " somewhat, so the interval also spans the flexible one."
            if passed
            else ", so linear controls are not enough."
        )
    needs = f"a move of under {MATERIAL:g} standard error, or one within chance"
    return Check("linear adjustment", shift, np.nan, passed, "misfit", meaning, needs)


def _shift(sample: Sample, sampling: Sampling) -> float:
    bends, given = Bends.candidates(sample), Projection(sample.x, sampling)
    terms = bends(sample.x)
    if not (chosen := choose(terms, sample.z, given)):
        return 0.0
    chosen += choose(terms, np.column_stack([sample.t, sample.y]), given)
    linear = LinearModel(sample, sampling)
    bent = LinearModel(replace(sample, x=np.hstack([sample.x, terms[:, chosen]])), sampling)
    if not linear.kept_z.any():
        return 0.0
    if not bent.kept_z.any():  # the instrument is a function of the covariates
        return np.inf
    before, after = linear.two_stage, bent.two_stage
    scores = after.influence[:, 0] * after.residual - before.influence[:, 0] * before.residual
    shift = after.effect - before.effect
    return shift if abs(shift) > SIGNIFICANT * np.linalg.norm(sampling.totals(scores)) else 0.0
