"""The last hurdles for an answer without an instrument: rehearsals, and other seeds.

Each costs whole fits, so they are run only for an estimate that has passed all its own checks.
"""

from dataclasses import replace

import numpy as np

from viv.estimators.base import Check, Estimate
from viv.estimators.generating import GeneratingEstimator
from viv.estimators.rehearsal import rehearse
from viv.tables.problem import Problem

# The same for every user's seed, so that a table on which they fail gets no answer from any.
# The first also serves the rehearsals.
CONFIRMING_SEEDS = (1001, 1002, 1003)
CONFIRMATIONS = 2
AGREEMENT = f"{CONFIRMATIONS} fits that pass the checks, with overlapping intervals"


def vetted(model: GeneratingEstimator, problem: Problem) -> Estimate:
    """The fitted model's estimate, with these checks added as far as it gets."""
    estimate = model.estimate_
    if not estimate.failure:
        table, check = rehearse(replace(model, seed=CONFIRMING_SEEDS[0]), problem)
        estimate = replace(estimate, rehearsal=table).with_check(check)
    if not estimate.failure and model.is_random:
        estimate = estimate.with_check(_stability(model, problem))
    return estimate


def _stability(model: GeneratingEstimator, problem: Problem) -> Check:
    low, high = model.estimate_.interval
    seeds = [seed for seed in CONFIRMING_SEEDS if seed != model.seed][:CONFIRMATIONS]
    for seed in seeds:
        again = model.refit(problem, seed)
        if again.failure or again.interval[0] > high or again.interval[1] < low:
            found = f"fails the check '{again.failure.name}'" if again.failure else "disagrees"
            meaning = f"The answer turns on the random seed: a fit with another one {found}."
            return Check("other seeds", np.nan, np.nan, False, "unstable", meaning, AGREEMENT)
    meaning = f"Fits with {CONFIRMATIONS} other random seeds pass the same checks, and agree."
    return Check("other seeds", np.nan, np.nan, True, "unstable", meaning, AGREEMENT)
