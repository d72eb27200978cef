"""Least squares, rank checks, splines and slopes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr

from viv.data.sample import Array
from viv.errors import InputError
from viv.storage import Storable


def with_intercept(columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns)), columns])


def least_squares(design: Array, targets: Array) -> Array:
    """Coefficients through the normal equations, for columns of similar scale and any rank."""
    return np.linalg.pinv(design.T @ design, rcond=1e-12, hermitian=True) @ (design.T @ targets)


def residualize(targets: Array, controls: Array) -> Array:
    """What a linear regression on the controls and an intercept leaves of the targets."""
    design = with_intercept(controls)
    return targets - design @ least_squares(design, targets)


def require_full_rank(columns: Array, names: list[str]) -> None:
    """Name the first column that is constant or a linear combination of those before it."""
    centred = columns - columns.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    for name, spread in zip(names, np.ptp(columns, axis=0), strict=True):
        if spread == 0:
            raise InputError(f"Column {name!r} is constant in the rows used. Leave it out.")
    if len(columns) <= len(names) + 1:
        raise InputError(f"Too few rows: {len(columns)} for {len(names)} encoded columns.")
    gram = centred.T @ centred / np.outer(lengths, lengths)
    pivots = np.diag(np.linalg.cholesky(gram + 1e-12 * np.eye(len(gram))))
    if (pivots < 3e-5).any():
        index = int(np.argmax(pivots < 3e-5))
        weights = np.abs(np.linalg.solve(gram[:index, :index], gram[:index, index]))
        partners = ", ".join(repr(names[i]) for i in np.argsort(-weights)[:5] if weights[i] > 1e-4)
        raise InputError(
            f"Column {names[index]!r} is collinear with {partners}. Leave one of them out."
        )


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


class Orthonormal(Storable):
    """Learns to turn columns into ones with unit mean square that are orthogonal to each other
    and to `given`. Directions that add almost nothing are dropped."""

    def __init__(self, columns: Array, given: Array, tolerance: float = 1e-4) -> None:
        self.projection = least_squares(given, columns)
        sd = columns.std(axis=0)
        gain = 1 / np.where(sd > 1e-9, sd, np.inf)
        left = (columns - given @ self.projection) * gain
        variance, directions = np.linalg.eigh(left.T @ left / len(left))
        kept = variance > tolerance**2
        self.rotation = gain[:, None] * directions[:, kept] / np.sqrt(variance[kept])

    def __call__(self, columns: Array, given: Array) -> Array:
        return (columns - given @ self.projection) @ self.rotation


def orthonormal(columns: Array, tolerance: float = 1e-5) -> Array:
    """A centred basis for the columns, each with unit mean square."""
    one = np.ones((len(columns), 1))
    return Orthonormal(columns, one, tolerance)(columns, one)


def explained(values: Array, drivers: Array) -> tuple[float, float, float]:
    """Test whether `values` follow `drivers`: n R^2, its p-value, and the sd of the fitted
    values beyond what chance gives."""
    basis = orthonormal(drivers)
    if not (count := basis.shape[1]):
        return 0.0, 1.0, 0.0
    statistic = float(np.square(values @ basis).sum() / (len(values) * values.var()))
    size = np.sqrt(max(statistic - count, 0) * values.var() / len(values))
    return statistic, float(chdtrc(count, statistic)), float(size)


def slopes(g: Callable[[Array, Any], Array], t: Array, x: Any) -> Array:
    """The slope in T at each row: a central difference with a step of 0.25 sd, or
    the contrast of a binary treatment."""
    low, high = t.min(), t.max()
    if ((t == low) | (t == high)).all():
        return (g(np.full(len(t), high), x) - g(np.full(len(t), low), x)) / (high - low)
    step = 0.25 * t.std()
    return (g(t + step, x) - g(t - step, x)) / (2 * step)
