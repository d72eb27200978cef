"""Checks of Lewbel's assumptions. The thresholds were chosen on the simulated designs, with
seeds from 100."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import stats

from viv.data.sample import Array, Sample, zscore
from viv.estimators.base import Check
from viv.stats.absorbing import levels
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import explained, least_squares, with_intercept
from viv.stats.linear import LinearModel
from viv.stats.rank import NEGLIGIBLE
from viv.stats.sampling import Sampling
from viv.stats.splines import quantile_knots, spline_basis

LEVEL = 0.001
MAX_SHARE_AT_BOUND = 0.1
MIN_EFFECTIVE_F = 15
MIN_VARIANCE_CHANGE = 0.2
MAX_SKEW = 0.3
MAX_SPREAD_FOLLOWS_LEVEL = 0.85
# The correlation of the instruments with the moment's residual that is too small to matter.
MAX_MISFIT = 0.02
# The level at which one feature of X must confirm, by itself, that the instruments disagree.
CONFIRMING_LEVEL = 0.01
# The margins of error by which the estimate must move. It is more than for the structural model,
# since a varying effect imitates this trace: on the planted tables used for tuning, wrong answers
# moved by up to 3, and the simulated designs move by over 5.
MIN_TRACE = 2.5
# Numerical: the knots and the steps of the fit of T's variance to its index.
VARIANCE_KNOTS, VARIANCE_STEPS = 4, 12


def unbounded(t: Array) -> Check:
    share = max((t == t.min()).mean(), (t == t.max()).mean())
    passed = share <= MAX_SHARE_AT_BOUND
    meaning = f"{share:.0%} of the rows are at the treatment's lowest or highest value."
    if not passed:
        meaning += " With a binary or censored treatment, spread and confounding vary together."
    return Check(
        "unbounded treatment",
        share,
        np.nan,
        passed,
        "discrete",
        meaning,
        f"at most {MAX_SHARE_AT_BOUND}",
    )


def strength(tests: InstrumentTests, r: Array, drivers: Array) -> Check:
    f, size = tests.effective_f(), explained(r**2 / r.var(), drivers)[2]
    passed = f > MIN_EFFECTIVE_F and size > MIN_VARIANCE_CHANGE
    meaning = (
        f"The treatment's variance changes by about {size:.0%} with the covariates (effective F "
        f"{f:.1f}), which is {'enough' if passed else 'too little'} to build instruments from."
    )
    p_value = tests.first_stage_f()[1]
    needs = f"above {MIN_EFFECTIVE_F}, and a change of over {MIN_VARIANCE_CHANGE:.0%}"
    return Check("identifying variation", f, p_value, passed, "constant spread", meaning, needs)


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
    needs = f"p above {LEVEL}, a skewness under {MAX_SKEW}, or a spread that ignores the level"
    return Check("additive treatment", skew, p_value, passed, "misfit", meaning, needs)


def constant_covariance(r: Array, y: Array, spread: Array, sampling: Sampling) -> Check:
    """Lewbel's confounding adds c / s² to the slope of y on r, where s is the sd of r given X.
    Confounding that grows with s adds a multiple of 1 / s instead (Klein and Vella 2010), and
    his estimate would leave half of it. The test is for a part of that form."""
    sd = _conditional_sd(r, spread)
    straight = np.column_stack([r, r / sd**2])
    direction = np.sign(least_squares(straight, y)[1])
    sample = Sample(y, r / sd, straight, straight[:, :0])
    model = LinearModel(sample, replace(sampling, groups=(), errors="robust"))
    statistic, p_value = 0.0, 1.0
    if np.linalg.norm(model.t.left) > NEGLIGIBLE * np.linalg.norm(sample.t):
        statistic = float(direction * model.ols.effect / model.ols.error)
        p_value = float(stats.t.sf(statistic, model.ols.freedom))
    passed = p_value > LEVEL
    found = "no sign" if passed else "signs"
    meaning = f"The outcome shows {found} of confounding that grows with the treatment's spread."
    return Check(
        "constant covariance", statistic, p_value, passed, "misfit", meaning, f"p above {LEVEL}"
    )


def agreement(joint: InstrumentTests, pairs: Iterable[InstrumentTests]) -> Check:
    """`joint` has all the features of X as instruments, and ignores any clusters, few of which
    would leave it no power. That makes it fail too often, as does the noise in learned features.
    So one of the `pairs`, each the spread and one feature with the user's clusters, must agree."""
    statistic, p_value = joint.overidentification() if joint.count > 1 else (0.0, 1.0)
    small = (statistic - joint.count) / len(joint.basis) < MAX_MISFIT**2
    passed = p_value > LEVEL or small or all(_p_of_pair(pair) > CONFIRMING_LEVEL for pair in pairs)
    meaning = "Instruments built from different features of the covariates "
    meaning += (
        "agree on the effect."
        if passed
        else "disagree: the effect or the confounding is not constant."
    )
    needs = f"p above {LEVEL}, or a misfit that is slight or that no single feature confirms"
    return Check("constant effect", statistic, p_value, passed, "misfit", meaning, needs)


def _p_of_pair(pair: InstrumentTests) -> float:
    """With G clusters, J is the squared sum of their scores over the sum of squares. It cannot
    exceed G, and J / G is a beta variable: this is the t test of the scores' mean."""
    if pair.count < 2:
        return 1.0
    groups = min(map(levels, pair.model.sampling.clusters), default=len(pair.basis))
    return float(stats.beta.sf(pair.overidentification()[0] / groups, 0.5, (groups - 1) / 2))


def _conditional_sd(r: Array, spread: Array) -> Array:
    """By gamma regression of r² on a spline in the index, with damped and bounded steps."""
    basis = with_intercept(zscore(spline_basis(spread, quantile_knots(spread, VARIANCE_KNOTS))))
    squares, log_variance = r**2 / r.var(), np.zeros(len(r))
    for _ in range(VARIANCE_STEPS):
        working = (squares * np.exp(-log_variance) - 1).clip(max=20)
        log_variance += 0.7 * basis @ least_squares(basis, working)
    return np.exp(log_variance / 2)
