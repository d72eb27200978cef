"""What to do when few rows or clusters carry most of the instruments' variation.

A regression pulls the residuals of such units towards zero, so the usual robust variance is too
small, and it rests on few of them, so it is noisy. Bell and McCaffrey (2002) correct both.
"""

from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array
from viv.stats.covariance import Classical
from viv.stats.linear import LinearModel

# From this many effective units, the correction is under about 1%.
AMPLE = 200
# Numerical: a leverage that counts as 1, and one that needs no correction.
WHOLE, SLIGHT = 1 - 1e-6, 1e-3


@dataclass(frozen=True)
class Leverage:
    """basis: that of the instruments, inflated so that its scores have the right variance.
    freedom: the degrees of freedom of that variance, in its worst direction.
    unseen: the instruments' variation in units that are fitted exactly, and so show no noise.
    """

    basis: Array
    freedom: float
    unseen: float


def leverage(model: LinearModel, basis: Array) -> Leverage:
    """`basis` has orthonormal columns, which are orthogonal to the model's controls."""
    sampling, count = model.sampling, basis.shape[1]
    estimator, parameters = sampling.covariance, count + model.controls.shape[1]
    freedom: float = estimator.freedom(parameters)
    units = freedom if isinstance(estimator, Classical) else effective_units(model, basis)
    if isinstance(estimator, Classical) or units > AMPLE:
        return Leverage(basis * estimator.correction(parameters) ** 0.5, min(freedom, units), 0.0)
    every = np.hstack([model.control_basis, basis])
    inflate = _in_clusters if sampling.clusters else _in_rows
    inflated, unseen = inflate(model, every, basis)
    freedom = min(
        freedom,
        effective_units(model, inflated),
        *(_satterthwaite(model, every, column) for column in inflated.T),
    )
    absorbed = (sampling.rows - parameters) / estimator.spare(parameters)
    return Leverage(inflated * absorbed**0.5, freedom, unseen)


def _in_rows(model: LinearModel, every: Array, basis: Array) -> tuple[Array, float]:
    """HC2."""
    own = np.square(every).sum(axis=1)
    return basis * _inflation(own)[:, None], float(np.square(basis[own > WHOLE]).sum())


def _in_clusters(model: LinearModel, every: Array, basis: Array) -> tuple[Array, float]:
    """CR2: each cluster's rows times (I - H)^(-1/2), for its block H of the hat matrix."""
    inflated, unseen, units = basis.copy(), 0.0, model.sampling.units
    members = np.split(np.argsort(units, kind="stable"), np.bincount(units).cumsum()[:-1])
    for cluster in np.flatnonzero(np.bincount(units, np.square(every).sum(axis=1)) > SLIGHT):
        rows = members[cluster]
        directions, sizes, _ = np.linalg.svd(every[rows], full_matrices=False)
        parts = directions.T @ basis[rows]
        inflated[rows] += directions @ (parts * (_inflation(sizes**2) - 1)[:, None])
        unseen += float(np.square(parts[sizes**2 > WHOLE]).sum())
    return inflated, unseen


def _inflation(own: Array) -> Array:
    return np.where(own > WHOLE, 0, (1 - own.clip(max=WHOLE)) ** -0.5)


def _satterthwaite(model: LinearModel, every: Array, column: Array) -> float:
    """For independent errors of one variance."""
    totals = model.sampling.totals
    squares, fitted = totals(column**2), totals(every * column[:, None])
    own = np.square(fitted).sum(axis=1)
    spread = squares @ (squares - 2 * own) + np.square(fitted.T @ fitted).sum()
    return float((squares - own).sum() ** 2 / spread) if spread > 0 else 0.0


def effective_units(model: LinearModel, basis: Array) -> float:
    """From each unit's share of the variance, given how far the residuals of one cluster go
    together (Imbens and Kolesar 2016)."""
    sampling = model.sampling
    shares = sampling.totals(basis**2)
    if sampling.clusters:
        residual, sizes = model.two_stage.residual, np.bincount(sampling.units)
        pairs = np.square(sampling.totals(residual)).sum() - residual @ residual
        together = np.clip(pairs / max(sizes @ (sizes - 1), 1) / np.mean(residual**2), 0, 1)
        shares = (1 - together) * shares + together * sampling.totals(basis) ** 2
    return float(np.min(shares.sum(axis=0) ** 2 / (np.square(shares).sum(axis=0) + 1e-300)))
