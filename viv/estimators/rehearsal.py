"""Tries a method on confounding that the user's table is known to have.

One covariate is hidden, and an outcome is made up in which it confounds a known effect. If the
method cannot remove that, nothing suggests that it removes what is really hidden.
"""

from copy import deepcopy
from functools import partial

import numpy as np
import pandas as pd

from viv.data.sample import Sample, zscore
from viv.estimators.base import NO_REHEARSAL, REHEARSAL_COLUMNS, Check
from viv.estimators.generating import GeneratingEstimator
from viv.stats.least_squares import residualize
from viv.stats.robustness import strengths
from viv.tables.problem import Problem, pose

# The covariates most related to T are hidden in turn. Below this partial R² with T, the bias to
# be removed is smaller than any method's error.
MOST_HIDDEN, MIN_STRENGTH = 3, 0.01
# A miss fails only if it leaves, or adds, this share of the bias. Chosen on the simulated designs.
MAX_SHARE_LEFT = 0.25


def rehearse(model: GeneratingEstimator, problem: Problem) -> tuple[pd.DataFrame, Check]:
    known = strengths(problem.linear, model.hideable(problem))
    strongest = sorted(known, key=lambda name: -known[name][0])[:MOST_HIDDEN]
    rows = [_row(model, problem, name) for name in strongest if known[name][0] >= MIN_STRENGTH]
    table = pd.DataFrame(rows, columns=REHEARSAL_COLUMNS)
    return table, _check(table)


def _row(model: GeneratingEstimator, problem: Problem, name: str) -> tuple[object, ...]:
    staged, truth = problem.remember(("rehearsal", name), partial(_stage, problem, name))
    if not staged.sample.x.shape[1]:
        return name, np.nan, np.nan, np.nan, "uninformative"
    estimate = model.refit(staged, model.seed)
    values = np.array([estimate.effect, *estimate.interval])
    removed, *ends = 1 - (values - truth) / (estimate.naive_effect - truth)
    low, high = sorted(ends)
    # The hidden covariate may have been the one that moves T's spread. And noise that the model
    # would refuse says nothing about the real outcome, whose noise it has accepted.
    if estimate.causes & {"constant spread", "noise", "numerical"}:
        return name, removed, low, high, "uninformative"
    passed = low <= 1 <= high or abs(removed - 1) < MAX_SHARE_LEFT
    return name, removed, low, high, "passed" if passed else "failed"


def _stage(problem: Problem, name: str) -> tuple[Problem, float]:
    """The problem without this covariate, and its true effect. The confounder is the covariate's
    part in T, and the effect, the confounder and the noise are all of one size."""
    sample, encoders = problem.net, deepcopy(problem.encoders)
    hidden = np.zeros(sample.x.shape[1], bool)
    hidden[encoders.x.spans[name]] = True
    encoders.x.drop(hidden)
    x = sample.x[:, ~hidden]
    part = (
        sample.x[:, hidden] @ problem.linear.t.on_controls[problem.linear.intercepts :, 0][hidden]
    )
    t, confounder = residualize(np.column_stack([sample.t, part]), x).T
    y = zscore(t) + zscore(confounder) + np.random.default_rng(0).normal(size=len(t))
    staged = Sample(zscore(y), problem.sample.t, x, sample.z)
    truth = encoders.unit / (t.std() * y.std())
    return pose(staged, problem.sampling, encoders, problem.covariates), truth


def _check(table: pd.DataFrame) -> Check:
    telling = table[table["result"] != "uninformative"]
    passed = not (telling["result"] == "failed").any()
    tried = "; ".join(
        f"with {row.covariate!r} hidden, it removed {row.share_removed:.0%} of the bias"
        for row in telling.itertuples()
    )
    if telling.empty:
        meaning = NO_REHEARSAL
    else:
        meaning = f"The method {'passed' if passed else 'failed'} on known confounding: {tried}."
    needs = (
        f"an interval that holds the planted effect, or under {MAX_SHARE_LEFT:.0%} of the bias left"
    )
    return Check("rehearsal", np.nan, np.nan, passed, "rehearsal", meaning, needs)
