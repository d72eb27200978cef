"""Two-stage least squares with the user's instruments."""

from typing import Any

import numpy as np
import pandas as pd

from viv.estimators.base import Check, EffectEstimator
from viv.estimators.coefficients import coefficient_table
from viv.stats.absorbing import levels
from viv.stats.instruments import InstrumentTests
from viv.stats.linear import EVERYTHING, LinearModel, hull
from viv.tables.problem import Problem

LEVEL = 0.05
# The rule of thumb of Staiger and Stock (1997).
WEAK = 10
# Our floor. Below it, a covariance from sums over clusters is too rough for any test.
MIN_CLUSTERS = 5


class TwoStage(EffectEstimator):
    """The interval spans the Anderson-Rubin set, so it holds even if the instruments are weak.

    With several instruments that set shrinks as they disagree, which looks like precision, so
    the interval then covers the usual one too.
    """

    method = "2sls"
    assumes = "The instruments affect the outcome only through the treatment."

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        model = problem.linear
        equation, checks = model.two_stage, enough_clusters(model)
        pieces = [EVERYTHING]
        if all(check.passed for check in checks):
            tests = InstrumentTests(model)
            pieces = tests.robust_set()
            checks += [_relevance(tests), _strength(tests)]
            checks += [_agreement(tests)] if tests.count > 1 else []
        alone = model.kept_z.sum() == 1 and pieces
        return {
            "effect": equation.effect,
            "interval": hull(*pieces) if alone else hull(equation.interval, *pieces),
            "standard_error": equation.error,
            "robust_set": pieces,
            "checks": checks,
            "coefficients": _coefficients(problem),
        }


def enough_clusters(model: LinearModel) -> list[Check]:
    """The joint covariance of the first stage and the reduced form has two rows for each
    instrument, and is singular unless there are more clusters than that."""
    if not model.sampling.clusters:
        return []
    count, instruments = min(map(levels, model.sampling.clusters)), int(model.kept_z.sum())
    least = max(MIN_CLUSTERS, 2 * instruments + 1)
    meaning = (
        f"There are {count:,} clusters, and tests of {instruments:,} "
        f"instrument{'s' * (instruments > 1)} need at least {least:,}."
    )
    return [Check("enough clusters", count, np.nan, count >= least, "few clusters", meaning)]


def _coefficients(problem: Problem) -> pd.DataFrame:
    model, encoders = problem.linear, problem.encoders
    equations = {
        "2sls": (model.two_stage, encoders.y, encoders.t),
        "first stage": (model.first_stage, encoders.t, encoders.z),
        "reduced form": (model.reduced_form, encoders.y, encoders.z),
    }
    return pd.concat(coefficient_table(name, problem, *parts) for name, parts in equations.items())


def _relevance(tests: InstrumentTests) -> Check:
    statistic, p_value = tests.first_stage_f()
    passed = p_value < LEVEL
    found = "predict" if passed else "do not clearly predict"
    meaning = f"The instruments {found} the treatment, given the covariates."
    return Check("first-stage F", statistic, p_value, passed, "weak instruments", meaning)


def _strength(tests: InstrumentTests) -> Check:
    statistic = tests.effective_f()
    passed = statistic >= WEAK
    found = "strong enough" if passed else "weak, so 2SLS may be far off: rely on the interval"
    meaning = f"By the rule that the effective F should reach {WEAK}, the instruments are {found}."
    return Check("effective F", statistic, np.nan, passed, "weak instruments", meaning)


def _agreement(tests: InstrumentTests) -> Check:
    statistic, p_value = tests.overidentification()
    passed = p_value >= LEVEL
    meaning = (
        "The instruments agree on the effect."
        if passed
        else "The instruments disagree: one is invalid, or they move people with different effects."
    )
    return Check("over-identification", statistic, p_value, passed, "misfit", meaning)
