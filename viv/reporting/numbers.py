"""Numbers for people: with thousands marks, and an exponent only where zeros would not fit."""

import math

PLAIN = (1e-6, 1e15)
MAX_DIGITS = 12


def number(value: float, digits: int = 4) -> str:
    """Rounded to so many significant digits."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "infinity" if value > 0 else "-infinity"
    if not value:
        return "0"
    if not PLAIN[0] <= abs(value) < PLAIN[1]:
        return f"{value:.{digits}g}"
    rounded = float(f"{value:.{digits}g}")
    decimals = digits - 1 - math.floor(math.log10(abs(rounded)))
    return f"{rounded:,.{max(decimals, 0)}f}"


def digits_to_tell(low: float, high: float, least: int) -> int:
    """Enough digits for the distance between two numbers to show."""
    if not 0 < high - low < math.inf:
        return least
    needed = math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))) + 1
    return min(max(least, needed), MAX_DIGITS)


def span(low: float, high: float, least: int = 4) -> str:
    if low == -math.inf and high == math.inf:
        return "unbounded"
    digits = digits_to_tell(low, high, least)
    return f"{number(low, digits)} to {number(high, digits)}"


def p_value(value: float) -> str:
    return "below 0.000001" if value < PLAIN[0] else number(value, 2)
