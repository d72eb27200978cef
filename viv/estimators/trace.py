"""The positive evidence that an answer without an instrument needs.

Confounding that grows with the treatment's spread looks exactly like effect, and real
confounding mostly does. A method that finds no confounding of its own kind has therefore
learned nothing, however narrow its interval.
"""

import numpy as np

from viv.estimators.base import Check
from viv.stats.linear import Interval


def margins_moved(effect: float, interval: Interval, unconfounded: float) -> float:
    """The distance from the same model's estimate without confounding, in margins of the
    interval on that side. Above 1, the interval excludes that estimate."""
    margin = effect - interval[0] if unconfounded < effect else interval[1] - effect
    return float(abs(effect - unconfounded) / margin) if margin > 0 else 0.0


def trace(moved: float, needed: float) -> Check:
    passed = moved >= needed
    found = (
        "a clear trace of the assumed kind of confounding"
        if passed
        else "no clear trace of the assumed kind of confounding, and other kinds leave none"
    )
    meaning = (
        f"Allowing for confounding moves the estimate by {moved:.1f} times its margin of error, "
        f"where {needed:g} are needed. The data show {found}."
    )
    return Check(
        "trace of confounding", moved, np.nan, passed, "no trace", meaning, f"at least {needed:g}"
    )
