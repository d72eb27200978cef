"""Natural cubic splines."""

import numpy as np
from scipy.special import ndtr

from viv.data.sample import Array


def spline_basis(values: Array, knots: Array) -> Array:
    """A natural cubic spline without its constant: the line first, then one column for each
    inner knot. It is linear beyond the outer knots."""
    if len(knots) < 3:
        return values[:, None]
    beyond = (values[:, None] - knots).clip(0)
    cubes = beyond * beyond * beyond
    ramps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.column_stack([values, ramps[:, :-1] - ramps[:, -1:]])


def quantile_knots(values: Array, count: int) -> Array:
    """Knots at quantiles that are evenly spaced on the normal scale, so the tails get some."""
    reach = min(1.5 + count / 8, 3.2)
    return np.unique(np.quantile(values, ndtr(np.linspace(-reach, reach, count))).round(9))
