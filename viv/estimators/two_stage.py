"""Two-stage least squares with the user's instruments."""

from typing import Any

import pandas as pd

from viv.estimators import instrument_checks as checks
from viv.estimators.base import EffectEstimator
from viv.estimators.coefficients import coefficient_table
from viv.stats.instruments import InstrumentTests
from viv.stats.linear import EVERYTHING, hull
from viv.tables.problem import Problem


class TwoStage(EffectEstimator):
    """The interval spans an Anderson-Rubin set, so it holds even if the instruments are weak.

    With several instruments that set shrinks as they disagree, which looks like precision, so
    the interval then covers the usual one too.
    """

    method = "2sls"
    assumes = "The instruments affect the outcome only through the treatment."

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        figures = two_stage_figures(instrument_tests(problem))
        return figures | {"coefficients": _coefficients(problem)}


def instrument_tests(problem: Problem) -> InstrumentTests:
    return problem.remember("instrument tests", lambda: InstrumentTests(problem.linear))


def two_stage_figures(tests: InstrumentTests) -> dict[str, Any]:
    equation, found = tests.model.two_stage, checks.enough_clusters(tests.model)
    pieces = [EVERYTHING]
    if all(check.passed for check in found):
        if tests.is_regular:
            pieces = tests.robust_set(tests.leverage)
            found.append(checks.relevance(tests))
        else:
            pieces = tests.jackknife.robust_set()
            found.append(checks.bounded(tests, pieces))
        found += [checks.strength(tests), *checks.agreement(tests), checks.endogeneity(tests)]
    alone = tests.count == 1 and pieces
    return {
        "effect": equation.effect,
        "interval": hull(*pieces) if alone else hull(equation.interval, *pieces),
        "standard_error": equation.error,
        "robust_set": pieces,
        "checks": found,
    }


def _coefficients(problem: Problem) -> pd.DataFrame:
    model, encoders = problem.linear, problem.encoders
    equations = {
        "2sls": (model.two_stage, encoders.y, encoders.t),
        "first stage": (model.first_stage, encoders.t, encoders.z),
        "reduced form": (model.reduced_form, encoders.y, encoders.z),
    }
    return pd.concat(coefficient_table(name, problem, *parts) for name, parts in equations.items())
