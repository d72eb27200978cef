"""Checks of Lewbel's assumptions. The thresholds were chosen on the simulated designs, with
seeds from 100."""

import numpy as np
from scipy import stats

from viv.data.sample import Array
from viv.estimators.base import Check
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import explained

LEVEL = 0.001
MAX_SHARE_AT_BOUND = 0.1
MIN_EFFECTIVE_F = 15
MIN_VARIANCE_CHANGE = 0.2
MAX_SKEW = 0.3
MAX_SPREAD_FOLLOWS_LEVEL = 0.85
# The correlation of the instruments with the moment's residual that is too small to matter.
MAX_MISFIT = 0.02


def unbounded(t: Array) -> Check:
    share = max((t == t.min()).mean(), (t == t.max()).mean())
    passed = share <= MAX_SHARE_AT_BOUND
    meaning = f"{share:.0%} of the rows are at the treatment's lowest or highest value."
    if not passed:
        meaning += " With a binary or censored treatment, spread and confounding vary together."
    return Check("unbounded treatment", share, np.nan, passed, "inapplicable", meaning)


def strength(tests: InstrumentTests, r: Array, drivers: Array) -> Check:
    f, size = tests.effective_f(), explained(r**2 / r.var(), drivers)[2]
    passed = f > MIN_EFFECTIVE_F and size > MIN_VARIANCE_CHANGE
    meaning = (
        f"The treatment's variance changes by about {size:.0%} with the covariates (effective F "
        f"{f:.1f}), which is {'enough' if passed else 'too little'} to build instruments from."
    )
    p_value = tests.first_stage_f()[1]
    return Check("identifying variation", f, p_value, passed, "unidentified", meaning)


def additive(r: Array, spread: Array, mean: Array) -> Check:
    """A skewed treatment whose spread follows its level is likely a transform of an index. The
    confounder then acts inside the transform, and its covariance with T follows the spread."""
    skew, p_value = stats.skew(r), stats.skewtest(r).pvalue
    follows = stats.spearmanr(spread, mean).statistic if np.ptp(spread) and np.ptp(mean) else 0.0
    passed = (
        p_value > LEVEL
        or abs(skew) < MAX_SKEW
        or follows * np.sign(skew) < MAX_SPREAD_FOLLOWS_LEVEL
    )
    meaning = (
        "The treatment does not look like a transform, such as the exponential, of a simpler "
        "variable."
        if passed
        else "The treatment is skewed and its spread follows its level, which breaks the "
        "assumption. Try its logarithm."
    )
    return Check("additive treatment", skew, p_value, passed, "rejected", meaning)


def agreement(tests: InstrumentTests) -> Check:
    statistic, p_value = tests.overidentification() if tests.count > 1 else (0.0, 1.0)
    passed = p_value > LEVEL or (statistic - tests.count) / len(tests.basis) < MAX_MISFIT**2
    meaning = "Instruments built from different features of the covariates "
    meaning += (
        "agree on the effect."
        if passed
        else "disagree: the effect or the confounding is not constant."
    )
    return Check("constant effect", statistic, p_value, passed, "rejected", meaning)
