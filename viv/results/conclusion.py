"""A result's conclusion, and what it rests on, in plain words and the user's column names."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from viv.reporting.numbers import digits_to_tell, number, span
from viv.results.explanation import robustness_in_words
from viv.tables.roles import Roles

if TYPE_CHECKING:
    from viv.results.result import Result

VERDICTS = {
    "supported": "no check speaks against the answer, which is no proof",
    "unidentified": "the data cannot settle the question",
    "rejected": "the data contradict an assumption",
    "unverified": "the method has no assumption that would make its number an effect",
}
NAMES_LISTED = 4


def headline(result: Result) -> str:
    treatment, outcome = result.roles.treatment, result.roles.outcome
    if result.verdict == "unverified":
        return f"This analysis does not show how {treatment} affects {outcome}."
    if result.verdict != "supported":
        return f"This table cannot settle how {treatment} affects {outcome}."
    low, high = result.interval
    if low <= 0 <= high:
        return f"Raising {treatment} by 1 has no clear effect on {outcome}."
    size = number(abs(result.effect), digits_to_tell(low, high, 2))
    direction = "raises" if result.effect > 0 else "lowers"
    return f"Raising {treatment} by 1 {direction} {outcome} by about {size}."


def paragraphs(result: Result) -> list[str]:
    """The figure's standing, the assumption, the verdict's reason, and the plain association."""
    roles = result.roles
    if not roles.instruments:
        reasons = [_confounding(roles), result.explanation]
    elif result.verdict == "supported":
        reasons = [_instruments(roles), result.explanation]
    else:
        reasons = [result.explanation, _instruments(roles)]
    texts = [_standing(result), *reasons, _association(result)]
    if result.robustness and not roles.instruments:
        texts.append(robustness_in_words(result.robustness, roles.treatment, roles.outcome))
    return [text for text in texts if text]


def _confounding(roles: Roles) -> str:
    return (
        f"Something unmeasured, a hidden confounder, may move both {roles.treatment} (the "
        f"treatment) and {roles.outcome} (the outcome). Only an assumption can tell that from an "
        "effect."
    )


def _instruments(roles: Roles) -> str:
    instruments = _listed(roles.instruments)
    return (
        f"The estimate rests on the instrument{'s' * (len(roles.instruments) > 1)} {instruments} "
        f"affecting {roles.outcome} only through {roles.treatment}. It speaks for the rows whose "
        f"{roles.treatment} responds to {instruments}: in others the effect may differ."
    )


def _standing(result: Result) -> str:
    between = span(*result.interval, least=2)
    if result.verdict == "supported":
        return f"With 95% confidence, the change in {result.roles.outcome} is from {between}."
    if result.verdict == "unverified":
        return f"The fitted slope is {number(result.effect, 2)}, but it may be all confounding."
    if not np.isfinite(result.effect):
        return ""
    if result.verdict == "rejected" or not np.isfinite(result.interval).all():
        return f"The estimate is {number(result.effect, 2)}, but do not take it for the effect."
    return (
        f"The estimate of {number(result.effect, 2)} is not to be relied on. Changes in "
        f"{result.roles.outcome} from {between} per unit of {result.roles.treatment} fit the data."
    )


def _association(result: Result) -> str:
    roles = result.roles
    others = [*roles.covariates, *(name for name in roles.absorb if name not in roles.covariates)]
    alike = f" and the same {_listed(others)}" if others else ""
    direction = "higher" if result.naive_effect > 0 else "lower"
    return (
        f"In rows with {roles.treatment} higher by 1{alike}, {roles.outcome} is on average "
        f"{number(abs(result.naive_effect), 2)} {direction}. That is an association, and need not "
        "be an effect."
    )


def _listed(names: Sequence[str]) -> str:
    if len(names) > NAMES_LISTED:
        names = [*names[: NAMES_LISTED - 1], f"{len(names) - NAMES_LISTED + 1:,} more columns"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
