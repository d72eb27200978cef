"""Why the verdict is what it is, in a few sentences."""

from collections.abc import Sequence

from viv.estimators.base import Cause, Estimate
from viv.reporting.numbers import number
from viv.stats.robustness import Robustness

# A covariate that explains less of the treatment than this is no yardstick for a confounder.
TELLING_STRENGTH = 0.01
_REAL = "a real instrument or an experiment"
_RESTS = f"{_REAL}. A larger sample would not change this"
ADVICE: dict[Cause, str] = {
    "discrete": _RESTS,
    "sampling": _RESTS,
    "numerical": f"{_REAL}, or correcting extreme values if they are errors",
    "few clusters": f"more clusters, or {_REAL}",
    "constant spread": f"covariates that change how widely the treatment varies, or {_REAL}",
    "no trace": f"{_REAL}. More rows help only if the confounding is of the assumed kind",
    "ambiguous": f"{_REAL}, or perhaps more rows",
    "unstable": f"more rows, or {_REAL}",
    "noise": _RESTS,
    "misfit": _RESTS,
    "rehearsal": _RESTS,
}
INSTEAD_OF_2SLS = {
    "jackknife": "So many instruments bias 2SLS towards OLS, so this is the jackknife estimate. ",
    "flexible": "The instruments and the outcome both bend in the covariates, which biases 2SLS, "
    "so this estimate learns those bends. ",
}


def explain(headline: Estimate | None, tried: Sequence[Estimate], instrumented: bool) -> str:
    """`headline` is None where the answer is withheld."""
    if headline is None:
        failures = {each.method: each.failure for each in tried if each.failure}
        reasons = [f"Method {method}: {check.meaning}" for method, check in failures.items()]
        advice = ADVICE[list(failures.values())[-1].cause]
        return " ".join([*reasons, f"What would help: {advice}."])
    if headline.failure:
        return INSTEAD_OF_2SLS.get(headline.method, "") + headline.failure.meaning
    if instrumented:
        return (
            f"{INSTEAD_OF_2SLS.get(headline.method, '')}No check speaks against the instruments. "
            "No data can show that they are valid, so that remains an assumption."
        )
    if headline.status == "unverified":
        return (
            f"Nothing in the data can confirm the instrument that {headline.method} generated. "
            f"What it assumes: {headline.assumes}"
        )
    return (
        f"The data show a clear trace of the confounding that the method {headline.method} "
        "assumes, and it passes all its checks. Confounding that grows with the treatment's "
        f"spread cannot be seen, and would remain. What it assumes: {headline.assumes}"
    )


def robustness_in_words(robustness: Robustness, treatment: str, outcome: str) -> str:
    """How strong a hidden confounder would have to be, beside the strongest known one."""
    text = (
        "To account for the whole association, a hidden confounder would have to explain "
        f"{robustness.value:.1%} of what the covariates leave unexplained in both {treatment} and "
        f"{outcome}."
    )
    if (name := robustness.strongest) is not None:
        multiple = robustness.multiple_to_erase(name)
        text += (
            f" That takes one {number(multiple, 2)} times as strong as {name}, "
            "the strongest known one."
        )
        if robustness.known[name][0] < TELLING_STRENGTH:
            text += f" But {name} hardly moves {treatment}, so that says little."
    if robustness.includes_zero:
        text += " Chance alone could also account for it."
    return text
