"""Series IV for g = a(X) + spline(T) + T modifiers(X), and averages of g with their errors.

    the curve:   E[Y + g(t, X) - g(T, X)]                            (3)
    a group:     the mean over its rows of the slope of g in T       (4)

Neither needs a(X), and both are linear in the coefficients.
"""

from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array, zscore
from viv.estimators.curve.pilot import Basis, Pilot
from viv.stats.least_squares import orthonormal, span
from viv.stats.slopes import slopes


@dataclass(frozen=True)
class Averages:
    """`with_pilot` is the same estimate with the pilot's bend added beyond the spline, and `scores`
    has each row's part in its error."""

    values: Array
    with_pilot: Array
    scores: Array


class Sieve:
    """controlled: whether the bends are found with the help of V.
    strength: the first-stage F of the direction that the instruments move least.
    """

    def __init__(self, pilot: Pilot, basis: Basis, modifiers: Array, controlled: bool) -> None:
        self.pilot, self.basis, self.modifiers = pilot, basis, modifiers
        self.controlled = controlled
        instrument = pilot.given_control if controlled else pilot.expected
        t, y, net = pilot.sample.t, pilot.sample.y, pilot.net
        moved = pilot.moved(pilot.index)[:, None]
        curved = instrument(basis)[:, 1:] if len(basis.knots) > 2 else moved[:, :0]
        regressors = net(np.hstack([basis(t), pilot.t_left[:, None] * modifiers]))
        instruments = _unit(net(np.hstack([moved, curved, moved * modifiers])))
        self.strength = 0.0
        if instruments.shape[1] == _unit(regressors).shape[1] == regressors.shape[1]:
            least = np.linalg.svd(instruments.T @ _unit(regressors), compute_uv=False)[-1] ** 2
            self.strength = len(t) * least / max(1 - least, 1e-12)
        self.influence = instruments @ np.linalg.pinv(regressors.T @ instruments)
        targets = net(np.column_stack([y, y - pilot.bend(t)]))
        self.coefficients = self.influence.T @ targets
        residuals = targets - regressors @ self.coefficients
        self.residual = residuals[:, np.square(residuals).sum(axis=0).argmin()]

    def curve(self, doses: Array) -> Averages:
        """Eq. 3."""
        pilot, mean, size = self.pilot, self.pilot.sampling.mean, self.basis(doses).shape[1]
        t, y = pilot.sample.t, pilot.sample.y
        by_x = doses[:, None] * mean(self.modifiers) - mean(t[:, None] * self.modifiers)
        weights = np.hstack([self.basis(doses) - mean(self.basis(t)), by_x])
        own, slope = np.split(self.coefficients[:, 0], [size])
        rows = (y - self.basis(t) @ own)[:, None] + (self.modifiers @ slope)[:, None] * (
            doses - t[:, None]
        )
        found = self._averages(weights, pilot.bend(doses) - mean(pilot.bend(t)), rows - mean(rows))
        return replace(found, values=found.values + mean(y), with_pilot=found.with_pilot + mean(y))

    def effects(self, members: Array) -> Averages:
        """Eq. 4, for each column of indicators."""
        pilot, t = self.pilot, self.pilot.sample.t
        shares = members / pilot.sampling.mean(members)
        each = np.hstack([slopes(lambda t, _: self.basis(t), t, None), self.modifiers])
        weights = np.array([pilot.sampling.mean(each * share[:, None]) for share in shares.T])
        bends = pilot.sampling.mean(shares * slopes(lambda t, _: pilot.bend(t), t, None)[:, None])
        rows = (each @ self.coefficients[:, :1] - weights @ self.coefficients[:, 0]) * shares
        return self._averages(weights, bends, rows)

    def _averages(self, weights: Array, bends: Array, rows: Array) -> Averages:
        """`rows` has each row's departure from the average, at the true coefficients."""
        sampling = self.pilot.sampling
        values = weights @ self.coefficients
        scores = (self.influence @ weights.T) * self.residual[:, None]
        scores += sampling.weighted(sampling.weighted(rows)) / sampling.rows
        return Averages(values[:, 0], values[:, 1] + bends, scores)


def slope_modifiers(pilot: Pilot, groups: Array) -> Array:
    """What the slope may follow: the groups, the pilot's slope and T's level, which would
    otherwise pass for a bend. In each group it may also follow the instruments' strength and
    spread, by which IV would otherwise weight the rows."""
    weighting = np.column_stack([pilot.strength, pilot.spread])
    by_group = [zscore(weighting) * each[:, None] for each in groups.T]
    return orthonormal(
        np.column_stack([groups, pilot.slope, pilot.level, weighting, *by_group]), 1e-3
    )


def _unit(columns: Array) -> Array:
    """An orthonormal basis, without the directions that are only rounding."""
    return span(columns / (np.linalg.norm(columns, axis=0) + 1e-300))
