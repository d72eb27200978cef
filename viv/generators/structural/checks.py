"""Checks of the structural model that need no ground truth.

An assumption fails only when its violation is both significant and large enough to matter.
"""

import numpy as np
from scipy import stats

from viv.data.sample import Array
from viv.generators.structural.design import Regressors
from viv.generators.structural.likelihood import Solution
from viv.generators.structural.posterior import Posterior
from viv.generators.summaries import Summaries
from viv.learning.answer import Check
from viv.learning.linear import explained, residualize

LEVEL = 0.001
CLUSTERED = Check(
    "independent rows",
    np.nan,
    np.nan,
    False,
    "unidentified",
    "The rows are clustered, and this model's interval needs independent rows.",
)


def continuity(t: Array) -> Check:
    share = np.unique(t, return_counts=True)[1].max() / len(t)
    passed = share <= 0.1
    meaning = (
        "continuous enough"
        if passed
        else "too discrete for this model, which needs a continuous one"
    )
    p_value = stats.binom.sf(round(share * len(t)) - 1, len(t), 0.1)
    found = f"The treatment's most common value holds {share:.0%} of the rows"
    return Check(
        "continuous treatment",
        share,
        p_value,
        passed,
        "unidentified",
        f"{found}, so it is {meaning}.",
    )


def information(rows: int, spread_gain: float, shape_gain: float, parameters: int) -> Check:
    """The likelihood ratio of T's model against a normal one of constant spread."""
    statistic = 2 * max(spread_gain + shape_gain, 0)
    p_value = stats.chi2.sf(statistic, max(parameters, 1))
    passed = p_value < LEVEL / 100 and statistic / rows > 0.03
    if not passed:
        meaning = (
            "Given the covariates, the treatment is close to normal with a constant spread, so "
            "every strength of confounding fits the data alike."
        )
    elif spread_gain > shape_gain / 4:
        meaning = "The treatment's spread varies with the covariates, which can reveal confounding."
    else:
        meaning = (
            "The treatment is not normal given the covariates, which can reveal confounding. This "
            "needs the hidden confounder itself to be normal, and the data cannot confirm that."
        )
    return Check("identifying variation", statistic, p_value, passed, "unidentified", meaning)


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
    passed = p_value > LEVEL / 10 or (abs(skew) < 0.2 and abs(kurtosis) < 0.5)
    meaning = (
        f"The outcome's fitted noise has skewness {skew:.2f} and excess kurtosis {kurtosis:.2f}: "
        f"{'close to' if passed else 'too far from'} the normal shape that the model assumes."
    )
    return Check("normal noise", statistic, p_value, passed, "rejected", meaning)


def constant_noise(u: Array, drivers: Array) -> Check:
    """Koenker's form of the Breusch-Pagan test."""
    statistic, p_value, size = explained(u**2, drivers)
    passed = p_value > LEVEL or size < 0.12
    meaning = (
        f"The variance of the outcome's fitted noise changes by about {size:.0%} with the "
        "covariates, "
        f"which {'is in line with' if passed else 'contradicts'} the constant variance that the "
        "model assumes."
    )
    return Check("constant noise", statistic, p_value, passed, "rejected", meaning)


def independence(u: Array, w: Array, regressors: Regressors) -> Check:
    """Whether the level or the spread of U still follows the instrument."""
    w = normal_scores(w)
    bends = np.column_stack([w**2 - 1, w**3 - 3 * w])
    level = explained(u, np.hstack([bends, bends[:, :1] * regressors.modifiers[:, 1:]]))
    spread = explained((u**2 - 1) / 2**0.5, np.column_stack([w, bends[:, 0]]))
    statistic, p_value, size = min(level, spread, key=lambda test: test[1])
    p_value = min(2 * p_value, 1)
    passed = p_value > LEVEL or size < 0.06
    found = "shows no material dependence" if passed else "still depends"
    meaning = f"The outcome's fitted noise {found} on the generated instrument."
    return Check("independent noise", statistic, p_value, passed, "rejected", meaning)


def single_solution(posterior: Posterior) -> Check:
    low, high = posterior.rho_interval()
    rivals = posterior.rivals()
    passed = rivals < 0.1 and high - low < 0.8 and max(-low, high) < 0.88
    meaning = (
        f"The correlation of the treatment's residual with the confounder lies between {low:.2f} "
        f"and {high:.2f}"
    )
    meaning += (
        ", and no rival solution fits as well."
        if passed
        else ": rival solutions fit about equally well."
    )
    return Check("single solution", high - low, 1 - rivals, passed, "unidentified", meaning)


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
    doubtful = observed**2 > 0.75 * total and p_value < 0.05 and remaining**2 / len(w) > 0.01**2
    tolerated = 0.25 if observed**2 > 0.92 * total else 0.45
    passed = not doubtful or p_value > LEVEL / 100 or abs(remaining) < tolerated * abs(observed)
    meaning = "The fitted effect does not vary in a way that confounding could imitate."
    if doubtful:
        meaning = "The fitted effect varies as confounding of another form would make it seem to, "
        meaning += (
            "so the interval also covers a constant one."
            if passed
            else "and the data cannot tell which."
        )
    check = Check("effect variation", statistic, p_value, passed, "unidentified", meaning)
    return check, np.r_[0, contrast, np.zeros(regressors.level.shape[1])] if doubtful else None


def normal_scores(values: Array) -> Array:
    return stats.norm.ppf((stats.rankdata(values) - 0.5) / len(values))
