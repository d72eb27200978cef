"""Checks of the structural model that need no ground truth.

An assumption fails only when its violation is both significant and large enough to matter.
The thresholds were chosen on the simulated designs, with seeds from 100, unless a comment says
otherwise. docs/structural.md lists them.
"""

import numpy as np
from scipy import stats

from viv.data.sample import Array
from viv.estimators.base import Check
from viv.estimators.structural.bases import Regressors
from viv.estimators.structural.likelihood import Solution
from viv.estimators.structural.posterior import Posterior
from viv.estimators.summaries import Summaries
from viv.stats.absorbing import absorbed_parameters
from viv.stats.least_squares import explained, residualize
from viv.stats.linear import Interval
from viv.stats.sampling import Sampling

LEVEL = 0.001
# Stricter where the test's own approximation is poor: a mixture's likelihood ratio is not
# chi-square, Jarque and Bera's statistic has a long tail, and a contrast was picked from the data.
INFORMATION_LEVEL, NORMALITY_LEVEL, VARIATION_LEVEL = 1e-5, 1e-4, 1e-5
# Estimated fixed effects take this share of the rows' noise with them, at most.
MAX_LEVELS_PER_ROW = 0.05
MAX_SHARE_OF_ONE_VALUE = 0.1
MIN_INFORMATION_PER_ROW = 0.03
MIN_SPREAD_INFORMATION_PER_ROW = 0.02
# The margins of error by which the estimate must move. On the planted tables used for tuning,
# almost every answer that moved less was wrong, while Demands moves by 2 to 4.
MIN_TRACE = 1.75
MAX_SKEW, MAX_KURTOSIS = 0.2, 0.5
MAX_VARIANCE_CHANGE = 0.12
MAX_DEPENDENCE = 0.06
MAX_RIVAL_MASS, MAX_RHO_WIDTH = 0.1, 0.8
# The profile ends at 0.9, so an interval that gets this close is cut off.
MAX_RHO = 0.88
# Of the effect's variation: the share with the suspect form that raises a doubt, at what level
# and from what size in sds of Y, and the share from which less of it may remain after the fit.
SUSPECT_SHARE, DOUBT_LEVEL, MIN_SUSPECT_SIZE = 0.75, 0.05, 0.01
VERY_SUSPECT_SHARE, MAX_REMAINING, MAX_REMAINING_IF_VERY_SUSPECT = 0.92, 0.45, 0.25


def plain_sample(sampling: Sampling) -> list[Check]:
    """A failed check for each way in which the rows are not what the likelihood describes."""
    faults = {
        "The rows are clustered": bool(sampling.clusters),
        "The rows are weighted": sampling.weights is not None,
        "The fixed effects have few rows each": (
            absorbed_parameters(sampling.groups) > MAX_LEVELS_PER_ROW * sampling.rows
        ),
    }
    why = "and this model needs independent rows of equal weight."
    needs = "no clusters, weights or small groups"
    return [
        Check("independent rows", np.nan, np.nan, False, "sampling", f"{fault}, {why}", needs)
        for fault, found in faults.items()
        if found
    ]


def continuity(t: Array) -> Check:
    share = int(np.unique(t, return_counts=True)[1].max()) / len(t)
    passed = share <= MAX_SHARE_OF_ONE_VALUE
    found = (
        "continuous enough"
        if passed
        else "too discrete for this model, which needs a continuous one"
    )
    meaning = f"The treatment's most common value holds {share:.0%} of the rows, so it is {found}."
    needs = f"at most {MAX_SHARE_OF_ONE_VALUE}"
    return Check("continuous treatment", share, np.nan, passed, "discrete", meaning, needs)


def information(rows: int, spread_gain: float, shape_gain: float, parameters: int) -> Check:
    """The likelihood ratio of T's model against a normal one of constant spread."""
    statistic = 2 * max(spread_gain + shape_gain, 0)
    p_value = stats.chi2.sf(statistic, max(parameters, 1))
    passed = p_value < INFORMATION_LEVEL and statistic / rows > MIN_INFORMATION_PER_ROW
    meaning = (
        "Given the covariates, the treatment varies in spread or is not normal, which can reveal "
        "confounding."
        if passed
        else "Given the covariates, the treatment is close to normal with a constant spread, so "
        "every strength of confounding fits the data alike."
    )
    needs = f"above {MIN_INFORMATION_PER_ROW * rows:,.0f}, with p below {INFORMATION_LEVEL:.5f}"
    return Check(
        "identifying variation", statistic, p_value, passed, "constant spread", meaning, needs
    )


def varying_spread(rows: int, spread_gain: float, parameters: int) -> Check:
    """The part of that ratio which is due to the spread."""
    statistic = 2 * max(spread_gain, 0)
    p_value = stats.chi2.sf(statistic, max(parameters, 1))
    passed = p_value < INFORMATION_LEVEL and statistic / rows > MIN_SPREAD_INFORMATION_PER_ROW
    meaning = (
        "The treatment's spread varies with the covariates."
        if passed
        else "The treatment's spread hardly varies with the covariates. Its shape alone is not "
        "enough: a bend in the effect, or a confounder that is not normal, leaves the same trace."
    )
    needs = (
        f"above {MIN_SPREAD_INFORMATION_PER_ROW * rows:,.0f}, with p below {INFORMATION_LEVEL:.5f}"
    )
    return Check("varying spread", statistic, p_value, passed, "constant spread", meaning, needs)


def spread_alone(rho: float, interval: Interval) -> Check:
    """`interval` is that of rho when W is taken to be normal, so that its shape tells nothing."""
    passed = min(np.sign(rho) * np.array(interval)) > 0
    meaning = (
        f"Without the treatment's shape, its spread puts the strength of confounding between "
        f"{interval[0]:.2f} and {interval[1]:.2f}, which "
        f"{'confirms' if passed else 'does not confirm'} the trace."
    )
    return Check(
        "trace in the spread",
        np.nan,
        np.nan,
        passed,
        "no trace",
        meaning,
        "a range that excludes 0",
    )


def noise(u: Array, w: Array, regressors: Regressors, summaries: Summaries) -> list[Check]:
    """Whether the fitted U behaves as the model assumes."""
    drivers = [summaries.y_spread, summaries.y_linear, regressors.along, regressors.across]
    return [
        constant_noise(u, np.column_stack(drivers)),
        normal_noise(u),
        independence(u, w, regressors),
    ]


def normal_noise(u: Array) -> Check:
    skew, kurtosis = stats.skew(u), stats.kurtosis(u)
    statistic, p_value = stats.jarque_bera(u)
    passed = p_value > NORMALITY_LEVEL or (abs(skew) < MAX_SKEW and abs(kurtosis) < MAX_KURTOSIS)
    meaning = (
        f"The outcome's fitted noise has skewness {skew:.2f} and excess kurtosis {kurtosis:.2f}: "
        f"{'close to' if passed else 'too far from'} the normal shape that the model assumes."
    )
    needs = (
        f"p above {NORMALITY_LEVEL}, or skewness under {MAX_SKEW} and kurtosis under {MAX_KURTOSIS}"
    )
    return Check("normal noise", statistic, p_value, passed, "noise", meaning, needs)


def constant_noise(u: Array, drivers: Array) -> Check:
    """Koenker's form of the Breusch-Pagan test."""
    statistic, p_value, size = explained(u**2, drivers)
    passed = p_value > LEVEL or size < MAX_VARIANCE_CHANGE
    meaning = (
        f"The variance of the outcome's fitted noise changes by about {size:.0%} with the "
        "covariates, "
        f"which {'is in line with' if passed else 'contradicts'} the constant variance that the "
        "model assumes."
    )
    needs = f"p above {LEVEL}, or a change of under {MAX_VARIANCE_CHANGE:.0%}"
    return Check("constant noise", statistic, p_value, passed, "noise", meaning, needs)


def independence(u: Array, w: Array, regressors: Regressors) -> Check:
    """Whether the level or the spread of U still follows the instrument."""
    w = normal_scores(w)
    bends = np.column_stack([w**2 - 1, w**3 - 3 * w])
    level = explained(u, np.hstack([bends, bends[:, :1] * regressors.modifiers[:, 1:]]))
    spread = explained((u**2 - 1) / 2**0.5, np.column_stack([w, bends[:, 0]]))
    statistic, p_value, size = min(level, spread, key=lambda test: test[1])
    p_value = min(2 * p_value, 1)
    passed = p_value > LEVEL or size < MAX_DEPENDENCE
    found = "shows no material dependence" if passed else "still depends"
    meaning = f"The outcome's fitted noise {found} on the generated instrument."
    needs = f"p above {LEVEL}, or a correlation under {MAX_DEPENDENCE}"
    return Check("independent noise", statistic, p_value, passed, "noise", meaning, needs)


def single_solution(posterior: Posterior) -> Check:
    low, high = posterior.rho_interval()
    rivals = posterior.rivals()
    passed = rivals < MAX_RIVAL_MASS and high - low < MAX_RHO_WIDTH and max(-low, high) < MAX_RHO
    meaning = (
        f"The correlation of the treatment's residual with the confounder lies between {low:.2f} "
        f"and {high:.2f}, and rival solutions hold {rivals:.0%} of the posterior mass: the data "
        f"{'point' if passed else 'do not point'} to one solution."
    )
    needs = f"under {MAX_RHO_WIDTH}, within ±{MAX_RHO}, and rivals under {MAX_RIVAL_MASS:.0%}"
    return Check("single solution", high - low, np.nan, passed, "ambiguous", meaning, needs)


def effect_variation(
    unconfounded: Solution, solution: Solution, regressors: Regressors, w: Array
) -> tuple[Check, Array | None]:
    """Whether the effect's fitted variation could be confounding of another form. If the doubt
    is enough to widen the interval, also returns the weights that measure that form in g.

    A confounder that acts through the rank of T's noise (as when it scales with T's spread, or
    T is a transformed index) leaves the same trace as a varying effect. So it is suspect when
    nearly all the observed variation has that form, and the fit leaves much of it to the effect.
    """
    varying = slice(1, regressors.blocks[2].stop)
    constant = np.column_stack([regressors.residual, regressors.level[:, 1:]])
    left = residualize(
        np.column_stack([regressors.outcome[:, varying], normal_scores(w)]), constant
    )
    columns, rank = left[:, :-1], left[:, -1]
    contrast, gram = rank @ columns / np.linalg.norm(rank), columns.T @ columns
    before = unconfounded.parameters[varying]
    observed, remaining = contrast @ before, contrast @ solution.parameters[varying]
    total = before @ gram @ before - np.trace(gram @ unconfounded.covariance[varying, varying])
    statistic = remaining**2 / (contrast @ solution.covariance[varying, varying] @ contrast + 1e-12)
    p_value = stats.chi2.sf(statistic, 1)
    doubtful = (
        observed**2 > SUSPECT_SHARE * total
        and p_value < DOUBT_LEVEL
        and remaining**2 / len(w) > MIN_SUSPECT_SIZE**2
    )
    very = observed**2 > VERY_SUSPECT_SHARE * total
    tolerated = MAX_REMAINING_IF_VERY_SUSPECT if very else MAX_REMAINING
    passed = not doubtful or p_value > VARIATION_LEVEL or abs(remaining) < tolerated * abs(observed)
    meaning = "The fitted effect does not vary in a way that confounding could imitate."
    if doubtful:
        meaning = "The fitted effect varies as confounding of another form would make it seem to, "
        meaning += (
            "so the interval also covers a constant one."
            if passed
            else "and the data cannot tell which."
        )
    needs = f"p above {VARIATION_LEVEL:.5f}, or variation that is mostly of another form"
    check = Check("effect variation", statistic, p_value, passed, "ambiguous", meaning, needs)
    return check, np.r_[0, contrast, np.zeros(regressors.level.shape[1])] if doubtful else None


def normal_scores(values: Array) -> Array:
    return stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
