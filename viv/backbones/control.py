"""Control functions (Newey, Powell and Vella 1999), as members of the ensemble.

    T = m(Z, X) + V,    Y = g(T, X) + h(V) + noise

All of T's variation then informs g, which makes them precise. They need more than a valid
instrument: the confounder must reach T through V alone. So they are no backbones by themselves.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.backbones.base import Backbone
from viv.backbones.network import NetworkBackbone
from viv.data.sample import Array, Sample, zscore
from viv.learning.networks import MLP
from viv.learning.training import Learner, Regression
from viv.settings import Count, Positive
from viv.stats.least_squares import least_squares, residualize, with_intercept
from viv.stats.sampling import Sampling
from viv.stats.selection import Projection, Terms, choose

MAX_ROWS = 50_000


@dataclass(kw_only=True, eq=False)
class SparseControl(Backbone, tag="backbone/sparse control"):
    """g = a(X) + b(X) (T - E[T | X]) + f(T), and each part is linear plus the terms that forward
    selection finds. Centring T keeps b from standing in for a. E[T | X] also serves as one more
    covariate, since what bends T often bends the outcome too."""

    stored = "mean_terms_ mean_ level_terms_ level_ slope_terms_ bends_ effect_"

    def _fit(self, sample: Sample) -> None:
        sample = sample[sample.subset(MAX_ROWS, self.seed)]
        t, y, relevance = sample.t[:, None], sample.y[:, None], _relevance(sample)
        terms = Terms.of(sample.x, relevance)
        self.mean_terms_ = terms.only(_chosen(terms(sample.x), t, sample.zx))
        self.mean_ = least_squares(_design(self.mean_terms_, sample.x), t)
        x = self._with_mean(sample.x)
        left, terms = t - x[:, -1:], Terms.of(x, np.r_[relevance, np.inf])
        modifiers = terms.with_lines(x.shape[1])
        v = zscore(_control(t, x, sample.z, modifiers(x)))

        known = np.hstack([x, v, terms(x)[:, _chosen(terms(x), y, np.hstack([x, t, v]))]])
        self.slope_terms_ = modifiers.only(_chosen(left * modifiers(x), y, np.hstack([known, t])))
        given = np.hstack([known, t, left * self.slope_terms_(x)])
        bends, controls = Terms.of(t), Terms.of(v)(v)
        chosen = np.array(_chosen(np.hstack([bends(t), controls]), y, given), int) - len(
            bends.terms
        )
        self.bends_ = bends.only(list(chosen[chosen < 0]))
        effect = self._effect_terms(t, x)
        both = np.hstack([effect, with_intercept(known), controls[:, chosen[chosen >= 0]]])
        self.effect_ = least_squares(both, y)[: effect.shape[1]]

        # a(X) is fitted without V, whose errors in X it would otherwise make up for.
        rest = y - effect @ self.effect_
        self.level_terms_ = terms.only(_chosen(terms(x), rest, x))
        self.level_ = least_squares(_design(self.level_terms_, x), rest)

    @property
    def is_straight(self) -> bool:
        """Whether the effect is one constant."""
        return not (self.slope_terms_.terms or self.bends_.terms)

    def _with_mean(self, x: Array) -> Array:
        return np.hstack([x, _design(self.mean_terms_, x) @ self.mean_])

    def _effect_terms(self, t: Array, x: Array) -> Array:
        return np.hstack([t, (t - x[:, -1:]) * self.slope_terms_(x), self.bends_(t)])

    def _predict(self, tx: Array) -> Array:
        t, x = tx[:, :1], self._with_mean(tx[:, 1:])
        level = _design(self.level_terms_, x) @ self.level_
        return (level + self._effect_terms(t, x) @ self.effect_)[:, 0]


def expected_treatment(sample: Sample, rows: slice) -> tuple[Array, float]:
    """E[T | Z, X] at some of the first rows, and the sd of T around it."""
    sample = sample[:MAX_ROWS]
    t, terms = sample.t[:, None], Terms.of(sample.x, _relevance(sample))(sample.x)
    x = np.hstack([sample.x, terms[:, _chosen(terms, t, sample.zx)]])
    v = _control(t, x, sample.z, x)[:, 0]
    return (sample.t - v)[rows], float(v.std())


def _control(t: Array, x: Array, z: Array, modifiers: Array) -> Array:
    """V, from a first stage in which the instruments' part may bend, and vary with X."""
    z = residualize(z, x)
    index = zscore(z @ least_squares(z, t))
    moves, always = np.hstack([Terms.of(index)(index), index * modifiers]), np.hstack([x, z])
    return residualize(t, np.hstack([always, moves[:, _chosen(moves, t, always)]]))


def _design(terms: Terms, x: Array) -> Array:
    return with_intercept(np.hstack([x, terms(x)]))


def _chosen(candidates: Array, targets: Array, given: Array) -> list[int]:
    return choose(candidates, targets, Projection(given, Sampling(len(given))))


def _relevance(sample: Sample) -> Array:
    slopes = least_squares(with_intercept(sample.x), np.column_stack([sample.t, sample.y]))
    return np.abs(slopes[1:]).max(axis=1)


@dataclass(kw_only=True, eq=False)
class NetworkControl(NetworkBackbone, tag="backbone/network control"):
    """m and g are networks, and h is linear."""

    steps: Count = 900
    first_stage: Positive = 0.6

    def _fit(self, sample: Sample) -> None:
        first, t = self._exogenous(sample), sample.t[:, None]
        Regression(self, first).fit(sample.zx, t, name="stage1", length=self.first_stage)
        v = t - first.predict(sample.zx)
        learner = Additive(self, self._new_response(sample))
        learner.fit(sample.tx, (v - v.mean()) / (v.std() + 1e-9), sample.y[:, None], name="stage2")


class Additive(Learner):
    def __init__(self, settings: NetworkControl, response: MLP) -> None:
        super().__init__(settings)
        self.response, self.control = response, nn.Parameter(torch.zeros(()))

    def loss(self, *batch: Tensor) -> Tensor:
        tx, v, y = batch
        return F.mse_loss(self.response(tx) + v * self.control, y)
