"""Which estimates a table with instruments gets, and which of them is the answer."""

from dataclasses import replace

import numpy as np

from viv.estimators.adjustment import NOTICEABLE, linear_adjustment, shift_by_bends
from viv.estimators.base import Estimate
from viv.estimators.flexible import Flexible
from viv.estimators.instrument_checks import influential_rows
from viv.estimators.jackknife import JackknifeIV, jackknife_is_better
from viv.estimators.two_stage import TwoStage, instrument_tests
from viv.stats.influence import decisive_rows
from viv.stats.linear import Interval, hull
from viv.tables.problem import Problem


def with_instruments(problem: Problem, seed: int) -> tuple[list[Estimate], Estimate]:
    """All the estimates, and the headline: 2SLS, the jackknife where many instruments bias
    that, or the flexible one where linear controls are not enough."""
    tests, estimates = instrument_tests(problem), [TwoStage().fit(problem).estimate_]
    if tests.count > 1:
        estimates.append(JackknifeIV().fit(problem).estimate_)
    headline = int(jackknife_is_better(tests))

    handful = decisive_rows(problem.linear)
    if handful:
        low, high = np.multiply(handful.without.interval, problem.encoders.unit)
        estimates = [_spanning(each, (low, high)) for each in estimates]
    elif problem.sample.x.shape[1] and np.isfinite(estimates[headline].interval).all():
        shift = shift_by_bends(problem)
        flexible = Flexible(seed).fit(problem).estimate_ if shift >= NOTICEABLE else None
        check = linear_adjustment(shift, estimates[headline], flexible)
        estimates = [each.with_check(check) for each in estimates]
        if flexible:
            estimates.append(flexible)
            if check.passed:
                estimates[headline] = _spanning(estimates[headline], flexible.interval)
            elif np.isfinite(flexible.effect):
                headline = -1
    rows = influential_rows(handful, problem)
    estimates = [
        replace(each, checks=[rows, *each.checks] if handful else [*each.checks, rows])
        for each in estimates
    ]
    return estimates, estimates[headline]


def _spanning(estimate: Estimate, other: Interval) -> Estimate:
    return replace(estimate, interval=hull(estimate.interval, other))
