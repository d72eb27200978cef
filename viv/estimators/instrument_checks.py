"""Checks of the user's instruments."""

import numpy as np

from viv.estimators.base import Check
from viv.stats.influence import HANDFUL, MAX_SHIFT, Handful
from viv.stats.instruments import InstrumentTests
from viv.stats.linear import Interval, LinearModel
from viv.tables.problem import Problem

LEVEL = 0.05
# Our floor. Below it, a covariance from sums over clusters is too rough for any test.
MIN_CLUSTERS = 5
# Mikusheva and Sun (2022): from here the jackknife's usual test rejects at most 5% too often.
STRONG_JACKKNIFE = 4.14
NO_HANDFUL = f"no {HANDFUL} rows that move the estimate by {MAX_SHIFT} standard errors"


def enough_clusters(model: LinearModel, least: int = MIN_CLUSTERS) -> list[Check]:
    if not model.sampling.clusters:
        return []
    count = model.sampling.unit_count
    meaning = f"There are {count:,} clusters, and the tests need at least {least:,}."
    return [
        Check(
            "enough clusters",
            count,
            np.nan,
            count >= least,
            "few clusters",
            meaning,
            f"at least {least:,}",
        )
    ]


def bounded(tests: InstrumentTests, pieces: list[Interval]) -> Check:
    """Where the instruments are many, or few rows or clusters carry one of them."""
    passed = bool(np.isfinite(pieces).all())
    units = "clusters" if tests.model.sampling.clusters else "rows"
    meaning = (
        f"The instruments move the treatment alike in different {units}."
        if passed
        else f"The instruments do not clearly move the treatment alike in different {units}: they "
        f"are weak, or each varies in too few {units}. No method can bound the effect."
    )
    p_value = tests.jackknife.p_value(np.array([0.0, 1.0]))
    return Check(
        "jackknife first stage",
        np.nan,
        p_value,
        passed,
        "weak instruments",
        meaning,
        "a bounded interval",
    )


def relevance(tests: InstrumentTests) -> Check:
    statistic, p_value = tests.first_stage_f()
    passed = p_value < LEVEL
    found = "predict" if passed else "do not clearly predict"
    meaning = f"The instruments {found} the treatment, given the covariates."
    return Check(
        "first-stage F", statistic, p_value, passed, "weak instruments", meaning, f"p below {LEVEL}"
    )


def strength(tests: InstrumentTests) -> Check:
    statistic, (critical, p_value) = tests.effective_f(), tests.weak_instrument_test(LEVEL)
    passed = statistic >= critical
    found = "strong enough" if passed else "weak, so 2SLS may be far off: rely on the interval"
    meaning = (
        f"The effective F must reach {critical:.1f} to rule out a tenth of the worst bias. The "
        f"instruments are {found}."
    )
    return Check(
        "effective F",
        statistic,
        p_value,
        passed,
        "weak instruments",
        meaning,
        f"at least {critical:.1f}",
    )


def jackknife_strength(tests: InstrumentTests) -> Check:
    statistic = tests.jackknife.strength
    passed = statistic > STRONG_JACKKNIFE
    found = "strong enough" if passed else "too weak"
    meaning = (
        f"The jackknife F must reach {STRONG_JACKKNIFE}. Together, the instruments are {found}."
    )
    return Check(
        "jackknife F",
        statistic,
        np.nan,
        passed,
        "weak instruments",
        meaning,
        f"above {STRONG_JACKKNIFE}",
    )


def agreement(tests: InstrumentTests) -> list[Check]:
    if tests.count == 1:
        return []
    statistic, p_value = (
        tests.overidentification() if tests.is_regular else (np.nan, tests.jackknife.agreement())
    )
    passed = p_value >= LEVEL
    meaning = (
        "The instruments agree on the effect."
        if passed
        else "The instruments disagree: one is invalid, or they move people with different effects."
    )
    return [
        Check(
            "over-identification",
            statistic,
            p_value,
            passed,
            "misfit",
            meaning,
            f"p of {LEVEL} or more",
        )
    ]


def endogeneity(tests: InstrumentTests) -> Check:
    """For the reader only: it never fails."""
    statistic, p_value = tests.endogeneity()
    meaning = (
        "2SLS and OLS differ, which suggests hidden confounding."
        if p_value < LEVEL
        else "2SLS and OLS do not clearly differ."
    )
    return Check(
        "endogeneity (Wu-Hausman)",
        statistic,
        p_value,
        True,
        "misfit",
        meaning,
        "nothing: it only informs",
    )


def influential_rows(handful: Handful | None, problem: Problem) -> Check:
    if handful is None:
        meaning = "The answer does not rest on a handful of rows."
        return Check("influential rows", 0, np.nan, True, "few rows", meaning, NO_HANDFUL)
    numbers, without = problem.row_numbers[np.sort(handful.rows)], handful.without
    low, high = np.multiply(without.interval, problem.encoders.unit)
    rest = (
        f"2SLS is {without.effect * problem.encoders.unit:.6g} [{low:.4g}, {high:.4g}]"
        if np.isfinite(without.error)
        else "the instruments do not vary"
    )
    meaning = (
        f"The answer rests on data row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}. "
        f"In the other rows, {rest}. Look there for a mistake, or a code for a missing value."
    )
    return Check("influential rows", len(numbers), np.nan, False, "few rows", meaning, NO_HANDFUL)
