"""The slope of a function in the treatment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from viv.data.sample import Array


def slopes(g: Callable[[Array, Any], Array], t: Array, x: Any) -> Array:
    """The slope in T at each row: a central difference with a step of 0.25 sd, or
    the contrast of a binary treatment."""
    low, high = t.min(), t.max()
    if ((t == low) | (t == high)).all():
        return (g(np.full(len(t), high), x) - g(np.full(len(t), low), x)) / (high - low)
    step = 0.25 * t.std()
    return (g(t + step, x) - g(t - step, x)) / (2 * step)
