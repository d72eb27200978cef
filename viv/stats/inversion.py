"""From a test of one effect to the set of effects that it accepts."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from viv.data.sample import Array
from viv.stats.linear import Interval

ANGLES = 401


def accepted(excess: Callable[[Array], float], centre: float, unit: float) -> list[Interval]:
    """The effects b with `excess` at most zero. The set may be unbounded, in pieces, or empty.

    `excess` gets the weights of Y and T in a multiple of Y - b T. The search is over the angle
    of (b - centre) / unit, so that one finite grid reaches both infinities.
    """
    unit = max(unit, 1e-12 * abs(centre), 1e-300)

    def at(angle: float) -> float:
        return excess(np.array([np.cos(angle), -centre * np.cos(angle) - unit * np.sin(angle)]))

    angles = np.linspace(-np.pi / 2, np.pi / 2, ANGLES)
    inside = np.array([at(angle) <= 0 for angle in angles])
    crossings = [brentq(at, *angles[i : i + 2]) for i in np.flatnonzero(np.diff(inside))]
    ends = (
        [-np.inf] * int(inside[0])
        + [float(centre + unit * np.tan(each)) for each in crossings]
        + [np.inf] * int(inside[-1])
    )
    return list(zip(ends[::2], ends[1::2], strict=True))
