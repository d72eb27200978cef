"""Whether it is enough to adjust for the covariates linearly.

An instrument may be valid only given the covariates. If it and the outcome both bend in them,
linear controls leave a path open. The check adds the bends that matter and sees if 2SLS moves.
"""

from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array, Sample, zscore
from viv.estimators.base import Check, Estimate
from viv.stats.cells import others_in_cell, telling_columns
from viv.stats.least_squares import ROUNDING, least_squares, span
from viv.stats.linear import LinearModel
from viv.stats.selection import Projection, Terms, choose

# The rows on which bends are looked for.
MAX_ROWS = 20_000
# In a shift's own standard errors: from the first, adjusting lowers the expected squared error
# (Akaike's rule), and the second is beyond chance.
SUSPECT, SIGNIFICANT = 2**0.5, 3.0
# In those of 2SLS: biases that leave an interval 94% and 92% of coverage, and one that makes the
# estimate itself misleading.
NOTICEABLE, COSTLY, MATERIAL = 0.3, 0.5, 1.0
# Two residuals, their sum and their difference. A bend that they share shows best in one of those.
ALONE_AND_JOINED = np.array([[1, 0, 1, 1], [0, 1, 1, -1]])
# A term has four tries at those, so its gain must be this many times larger.
STRICTER = 1.25
LEARNED = "bends learned"
SMALL_MOVE = f"a move of under {MATERIAL:g} standard error, or one within chance"


@dataclass(frozen=True)
class Bends:
    """Terms in the covariates, and in their linear `indexes` for the instrument and for Y."""

    terms: Terms
    indexes: Array

    @classmethod
    def candidates(cls, sample: Sample) -> Bends:
        """`sample.z` is one column. Of many covariates, those in the indexes come first."""
        targets = np.column_stack([sample.z, sample.y, sample.t])
        x = sample.x - sample.x.mean(axis=0)
        slopes = np.linalg.lstsq(x.T @ x, x.T @ targets)[0]
        relevance = np.abs(slopes / (targets.std(axis=0) + 1e-12)).max(axis=1) * x.std(axis=0)
        indexes = slopes[:, : 2 if x.shape[1] > 2 else 0]
        indexes = indexes / ((x @ indexes).std(axis=0) + 1e-12)
        relevance = np.r_[relevance, np.full(indexes.shape[1], np.inf)]
        return cls(Terms.of(np.hstack([sample.x, sample.x @ indexes]), relevance), indexes)

    def only(self, chosen: list[int]) -> Bends:
        return replace(self, terms=self.terms.only(chosen))

    def __call__(self, x: Array) -> Array:
        return self.terms(np.hstack([x, x @ self.indexes]))


@dataclass(frozen=True)
class Shift:
    """How far bends move 2SLS, and the standard error of that move, in those of 2SLS."""

    size: float = 0.0
    error: float = 0.0

    def beyond(self, errors: float) -> float:
        """The size if it exceeds so many of its errors, or else 0."""
        return self.size if self.size > errors * self.error else 0.0

    @property
    def may_matter(self) -> bool:
        """The larger it is, the less sure it needs to be."""
        return self.beyond(SIGNIFICANT) >= NOTICEABLE or self.beyond(SUSPECT) >= COSTLY


def with_one_instrument(sample: Sample, model: LinearModel) -> Sample:
    """With the instruments combined as the model's first stage combines them."""
    index = sample.z @ model.first_stage.slopes
    return replace(sample, z=(index / (index.std() or 1))[:, None])


def shift_by_bends(sample: Sample, model: LinearModel) -> Shift:
    """2SLS is z @ Y, for the combined instrument z that is scaled so that z @ T = 1."""
    sampling, before = model.sampling, model.two_stage
    z, t, u = before.influence[:, 0], model.t.left[:, 0], before.residual
    left = np.column_stack([z / z.std(), u])
    if sampling.weights is not None:
        left /= np.sqrt(sampling.weights)[:, None]
    if not (controls := _bent_controls(sample, model, left)):
        return Shift()

    added = sampling.weighted(sampling.within(np.hstack(controls)))
    added /= np.linalg.norm(added, axis=0) + 1e-300
    basis = span(added - model.control_basis @ (model.control_basis.T @ added))
    net_z, net_t, net_u = (each - basis @ (each @ basis) for each in (z, t, u))
    if net_z @ net_z < ROUNDING * (z @ z):  # the instrument is a function of the covariates
        return Shift(np.inf)
    influence = net_z / (net_z @ net_t)
    shift = influence @ net_u
    scores = influence * (net_u - shift * net_t) - z * u
    error = float(np.linalg.norm(sampling.totals(scores)))
    return Shift(float(abs(shift) / before.error), error / before.error)


def linear_adjustment(shift: Shift, linear: Estimate, flexible: Estimate | None) -> Check:
    """It fails if the flexible estimate is a standard error away, and further than its own extra
    noise explains (Hausman 1978), or if that estimate could not learn the bends."""
    passed, meaning = True, "Nonlinear terms of the covariates do not clearly move the estimate."
    if flexible:
        distance = abs(flexible.effect - linear.effect)
        chance = abs(flexible.standard_error**2 - linear.standard_error**2) ** 0.5
        passed = bool(distance < max(MATERIAL * linear.standard_error, SIGNIFICANT * chance))
        passed &= all(each.passed for each in flexible.checks if each.name == LEARNED)
        meaning = "Nonlinear terms of the covariates move the estimate" + (
            " somewhat, so the interval also spans the flexible one."
            if passed
            else ", so linear controls are not enough."
        )
    size = shift.beyond(SUSPECT)
    return Check("linear adjustment", size, np.nan, passed, "misfit", meaning, SMALL_MOVE)


def bends_learned(shift: Shift) -> Check:
    """`shift` is that of the bends in what the flexible estimate's models leave."""
    size = shift.beyond(SIGNIFICANT)
    passed = size < MATERIAL
    meaning = (
        "No bend that the models missed clearly moves the estimate."
        if passed
        else "The instruments and the outcome share a pattern in the covariates that the models "
        "could not learn, and it biases the estimate."
    )
    return Check(LEARNED, size, np.nan, passed, "misfit", meaning, SMALL_MOVE)


def _bent_controls(sample: Sample, model: LinearModel, left: Array) -> list[Array]:
    """What bends predict of the two residuals in `left`, if any do. They are chosen on a subset,
    and computed for all rows."""
    rows = model.sampling.subset(MAX_ROWS)
    few, sampling = with_one_instrument(sample[rows], model), model.sampling[rows]
    bends, targets = Bends.candidates(few), zscore(zscore(left[rows]) @ ALONE_AND_JOINED)
    controls = [
        others_in_cell(sample.x[:, columns], left, model.sampling)
        for columns in telling_columns(few.x, targets)
    ]
    if chosen := choose(bends(few.x), targets, Projection(few.x, sampling), STRICTER):
        design = np.hstack([sample.x, bends.only(chosen)(sample.x)])
        net = Projection(few.x[:, :0], sampling)
        controls.append(design @ least_squares(net(design[rows]), net(targets[:, :2])))
    return controls
