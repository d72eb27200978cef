"""Quick least squares and orthonormal bases, for columns of similar scale."""

import numpy as np
from scipy.special import chdtrc

from viv.data.sample import Array
from viv.storage import Storable

# Among columns of length 1, a direction of this squared length is only rounding.
ROUNDING = 1e-11


def with_intercept(columns: Array) -> Array:
    return np.column_stack([np.ones(len(columns)), columns])


def least_squares(design: Array, targets: Array, ridge: Array | float = 0.0) -> Array:
    """Coefficients through the normal equations, for columns of similar scale and any rank.
    `ridge` is the penalty on each one's square."""
    squares = design.T @ design + ridge * np.eye(design.shape[1], dtype=design.dtype)
    return np.linalg.pinv(squares, rcond=1e-12, hermitian=True) @ (design.T @ targets)


def residualize(targets: Array, controls: Array) -> Array:
    """What a linear regression on the controls and an intercept leaves of the targets."""
    design = with_intercept(controls)
    return targets - design @ least_squares(design, targets)


class Orthonormal(Storable, tag="rotation"):
    """Learns to turn columns into ones with unit mean square that are orthogonal to each other
    and to `given`. Directions that add almost nothing are dropped."""

    stored = "projection rotation"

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


def span(columns: Array, floor: float = ROUNDING) -> Array:
    """Orthonormal columns for the directions in which these have a squared length over `floor`."""
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    kept = sizes > floor
    return columns @ (directions[:, kept] / np.sqrt(sizes[kept]))


def explained(values: Array, drivers: Array) -> tuple[float, float, float]:
    """Test whether `values` follow `drivers`: n R^2, its p-value, and the sd of the fitted
    values beyond what chance gives."""
    basis = orthonormal(drivers)
    if not (count := basis.shape[1]):
        return 0.0, 1.0, 0.0
    statistic = float(np.square(values @ basis).sum() / (len(values) * values.var()))
    size = np.sqrt(max(statistic - count, 0) * values.var() / len(values))
    return statistic, float(chdtrc(count, statistic)), float(size)
