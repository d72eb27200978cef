"""Estimates and tests that leave out each unit's product with itself.

Let a_g be the sum of Q'a over the rows of unit g, for an orthonormal basis Q of the instruments.
2SLS uses the sum of t_g . y_h over all pairs of units. The pairs g = h carry the confounding, and
with many instruments they add up. Without them it is the improved jackknife estimator (Ackerberg
and Devereux 2009), and with clusters its leave-cluster-out form.

The variances use the residual under the tested effect, which no instrument has been fitted to.
So the tests also hold where a few units carry an instrument. They are then conservative.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, stdtrit

from viv.data.sample import Array
from viv.stats.inversion import accepted
from viv.stats.linear import Interval, LinearModel

T = np.array([0.0, 1.0])


class Jackknife:
    """Every method takes a `mix`, the weights of Y and T in a residual.

    slopes: the sums of y_g and of t_g, of shape (k, 2).
    own: the sums of a_g b_g' for a and b each y or t, of shape (2, 2, k, k).
    """

    def __init__(self, model: LinearModel, basis: Array) -> None:
        sampling, count = model.sampling, basis.shape[1]
        columns = np.hstack([model.y.left, model.t.left])
        self.model, self.slopes = model, basis.T @ columns
        own = sampling.covariance.joint(basis * _restored(model)[:, None], columns)
        own = own.reshape(2, count, 2, count).transpose(0, 2, 1, 3)
        self.traces = np.einsum("abii->ab", own)
        self.pairs = self.slopes.T @ self.slopes - self.traces
        self.squares = np.einsum("abij,cdji->abcd", own, own, optimize=True)
        self.along_t = np.einsum("abij,i,j->ab", own, *[self.slopes[:, 1]] * 2, optimize=True)

    @property
    def effect(self) -> float:
        return float(self.pairs[0, 1] / self.pairs[1, 1]) if self.pairs[1, 1] else np.nan

    @property
    def error(self) -> float:
        return float(self._variance(np.array([1, -self.effect])) ** 0.5 / abs(self.pairs[1, 1]))

    @property
    def strength(self) -> float:
        """The F of Mikusheva and Sun (2022): the instruments' signal, in sds of its noise."""
        return float(self.pairs[1, 1] / (2 * self.squares[1, 1, 1, 1]) ** 0.5)

    def p_value(self, mix: Array) -> float:
        """The jackknife Anderson-Rubin test, that the instruments do not predict this residual.
        The statistic is held against the scaled chi-square with its first two moments."""
        mean = mix @ self.traces @ mix
        half_variance = np.einsum("abcd,a,b,c,d", self.squares, mix, mix, mix, mix)
        if min(mean, half_variance) <= 0:
            return 1.0
        statistic = np.square(self.slopes @ mix).sum()
        return float(chdtrc(mean**2 / half_variance, statistic * mean / half_variance))

    def robust_set(self) -> list[Interval]:
        """The effects that this test accepts at 5%."""
        centre = self.model.two_stage
        return accepted(lambda mix: 0.05 - self.p_value(mix), centre.effect, centre.error)

    def score_set(self) -> list[Interval]:
        """The effects at which the estimator's own moment is near enough to zero. It has one
        degree of freedom, and so is much the narrower with many instruments."""
        limit = stdtrit(self.model.two_stage.freedom, 0.975) ** 2

        def excess(mix: Array) -> float:
            return float((T @ self.pairs @ mix) ** 2 - limit * self._variance(mix))

        return accepted(excess, self.effect, self.error)

    def agreement(self) -> float:
        """The p-value at the effect that fits best, as a test of over-identification."""
        centre = self.model.two_stage

        def doubt(angle: float) -> float:
            return -self.p_value(np.array([1, -centre.effect - centre.error * np.tan(angle)]))

        start = min(np.linspace(-1.55, 1.55, 63), key=doubt)
        return -float(minimize_scalar(doubt, bounds=(start - 0.02, start + 0.02)).fun)

    def _variance(self, mix: Array) -> float:
        """Of the sum of t_g . e_h over pairs of different units."""
        crossed = np.einsum("bd,b,d", self.squares[1, :, 1, :], mix, mix)
        return float(mix @ self.along_t @ mix + max(crossed, 0))


def _restored(model: LinearModel) -> Array:
    """For each row, the factor that makes up for what the controls took of its residual."""
    sampling = model.sampling
    if sampling.clusters or sampling.errors == "classical":
        correction = sampling.covariance.correction(model.controls.shape[1])
        return np.full(sampling.rows, correction**0.5)
    taken = np.square(model.control_basis).sum(axis=1)
    weights = np.ones(sampling.rows) if sampling.weights is None else sampling.weights
    left = 1 - taken
    for grouping in sampling.groups:  # exact for one, and close for several
        left *= 1 - weights / np.bincount(grouping, weights)[grouping]
    return left.clip(0.05) ** -0.5
