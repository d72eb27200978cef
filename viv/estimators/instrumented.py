"""Which estimates a table with instruments gets, and which of them is the answer."""

from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array
from viv.estimators.adjustment import linear_adjustment, shift_by_bends
from viv.estimators.base import Estimate
from viv.estimators.curve.pilot import instrument_index
from viv.estimators.flexible import Flexible
from viv.estimators.instrument_checks import influential_rows
from viv.estimators.jackknife import JackknifeIV, jackknife_is_better
from viv.estimators.two_stage import TwoStage, instrument_tests
from viv.stats.influence import decisive_rows
from viv.stats.linear import Interval, hull
from viv.stats.selection import Projection
from viv.tables.problem import Problem


@dataclass(frozen=True)
class Answer:
    """Every estimate, and the one that is the answer.

    z: the instruments that a curve must use to be as free of bias as that answer.
    unlearned: the bias that the answer's interval allows for, in the problem's scaled units.
    """

    estimates: list[Estimate]
    headline: Estimate
    z: Array
    unlearned: float


def with_instruments(problem: Problem, seed: int) -> Answer:
    """The answer is 2SLS, the jackknife where many instruments bias that, or the flexible
    estimate where linear controls are not enough."""
    tests, estimates = instrument_tests(problem), [TwoStage().fit(problem).estimate_]
    if tests.count > 1:
        estimates.append(JackknifeIV().fit(problem).estimate_)
    many = jackknife_is_better(tests)
    headline, sample, unlearned = int(many), problem.sample, 0.0

    handful = decisive_rows(problem.linear)
    if handful:
        low, high = np.multiply(handful.without.interval, problem.encoders.unit)
        estimates = [_spanning(each, (low, high)) for each in estimates]
    elif sample.x.shape[1] and np.isfinite(estimates[headline].interval).all():
        shift = shift_by_bends(sample, problem.linear)
        flexible = Flexible(seed).fit(problem) if shift.may_matter else None
        check = linear_adjustment(
            shift, estimates[headline], flexible.estimate_ if flexible else None
        )
        estimates = [each.with_check(check) for each in estimates]
        if flexible:
            estimates.append(flexible.estimate_)
            if check.passed:
                estimates[headline] = _spanning(estimates[headline], flexible.estimate_.interval)
            elif np.isfinite(flexible.estimate_.effect):
                headline, unlearned = -1, flexible.unlearned_
                sample = replace(sample, z=flexible.instruments_)
    rows = influential_rows(handful, problem)
    estimates = [
        replace(each, checks=[rows, *each.checks] if handful else [*each.checks, rows])
        for each in estimates
    ]
    z = sample.z
    if many:  # a backbone would be biased as 2SLS is
        z = instrument_index(sample, Projection(sample.x, problem.sampling))[:, None]
    return Answer(estimates, estimates[headline], z, unlearned)


def _spanning(estimate: Estimate, other: Interval) -> Estimate:
    return replace(estimate, interval=hull(estimate.interval, other))
