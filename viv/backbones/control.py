"""Control functions (Newey, Powell and Vella 1999), as members of the ensemble.

    T = m(Z, X) + V,    Y = g(T, X) + h(V) + noise

All of T's variation then informs g, which makes them precise. They need more than a valid
instrument: the confounder must reach T through V alone. So they are no backbones by themselves.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.backbones.base import Backbone
from viv.backbones.network import NetworkBackbone
from viv.backbones.screening import Bends, chosen, relevance
from viv.data.sample import Array, Sample, zscore
from viv.learning.networks import MLP
from viv.learning.training import Learner, Regression
from viv.settings import Count, Positive
from viv.stats.least_squares import least_squares, residualize, with_intercept
from viv.stats.selection import Terms
from viv.storage import Storable

MAX_ROWS = 50_000


@dataclass(frozen=True)
class Selected(Storable, tag="selected regression"):
    """A regression on a constant, the columns and some terms in them."""

    terms: Terms
    slopes: Array

    @classmethod
    def fit(cls, x: Array, target: Array, candidates: Terms, given: Array) -> Self:
        """The terms are those that help to predict the target beyond `given`."""
        terms = candidates.only(chosen(candidates(x), target, given))
        return cls(terms, least_squares(with_intercept(np.hstack([x, terms(x)])), target))

    def __call__(self, x: Array) -> Array:
        return with_intercept(np.hstack([x, self.terms(x)])) @ self.slopes


@dataclass(kw_only=True, eq=False)
class SparseControl(Backbone, tag="backbone/sparse control"):
    """g = a(X) + b(X) (T - E[T | X]) + f(T), and each part is linear plus the terms that forward
    selection finds. Centring T keeps b from standing in for a.

    E[T | X] serves as one more covariate, since what bends T often bends the outcome too. And b
    may follow E[Y | X], since effects are often proportional to the outcome's usual level.
    """

    stored = "mean_ usual_ level_ slope_terms_ bends_ effect_"

    def _fit(self, sample: Sample) -> None:
        sample = sample[sample.subset(MAX_ROWS, self.seed)]
        t, y, ranks = sample.t[:, None], sample.y[:, None], relevance(sample)
        self.mean_ = Selected.fit(sample.x, t, Terms.of(sample.x, ranks), sample.zx)
        x = self._with_mean(sample.x)
        terms = Terms.of(x, np.r_[ranks, np.inf])
        v = zscore(_control(t, x, sample.z, terms.with_lines(x.shape[1])(x)))
        self.usual_ = Selected.fit(x, y, terms, np.hstack([x, t, v]))
        self._fit_effect(y, t, x, v, terms)
        # a(X) is fitted without V, whose errors in X it would otherwise make up for.
        self.level_ = Selected.fit(x, y - self._effect_terms(t, x) @ self.effect_, terms, x)

    def _fit_effect(self, y: Array, t: Array, x: Array, v: Array, terms: Terms) -> None:
        """b, and then f beside h. The V of a generated instrument is made from Y, and would
        explain all its noise. So a term of b is held against the noise with V left in."""
        level = np.hstack([x, self.usual_.terms(x)])
        modifiers, noise = terms.with_lines(x.shape[1] + 1), residualize(y, np.hstack([level, t]))
        slopes = (t - x[:, -1:]) * modifiers(self._with_usual(x))
        kept = chosen(slopes, y, np.hstack([level, v, t]), noise.var())
        self.slope_terms_ = modifiers.only(kept)

        bends, controls = Terms.of(t), Terms.of(v)(v)
        given, count = np.hstack([level, v, t, slopes[:, kept]]), len(bends.terms)
        kept = chosen(np.hstack([bends(t), controls]), y, given)
        self.bends_ = bends.only([each for each in kept if each < count])
        h = np.hstack([v, controls[:, [each - count for each in kept if each >= count]]])
        effect = self._effect_terms(t, x)
        fitted = least_squares(np.hstack([effect, with_intercept(level), h]), y)
        self.effect_ = fitted[: effect.shape[1]]

    @property
    def is_straight(self) -> bool:
        """Whether the effect is one constant."""
        return not (self.slope_terms_.terms or self.bends_.terms)

    def _with_mean(self, x: Array) -> Array:
        return np.hstack([x, self.mean_(x)])

    def _with_usual(self, x: Array) -> Array:
        return np.hstack([x, self.usual_(x)])

    def _effect_terms(self, t: Array, x: Array) -> Array:
        modifiers = self.slope_terms_(self._with_usual(x))
        return np.hstack([t, (t - x[:, -1:]) * modifiers, self.bends_(t)])

    def _predict(self, tx: Array) -> Array:
        t, x = tx[:, :1], self._with_mean(tx[:, 1:])
        return (self.level_(x) + self._effect_terms(t, x) @ self.effect_)[:, 0]


def expected_treatment(sample: Sample, rows: slice) -> tuple[Array, float]:
    """E[T | Z, X] at some of the first rows, and the sd of T around it."""
    sample = sample[:MAX_ROWS]
    t, terms = sample.t[:, None], Terms.of(sample.x, relevance(sample))(sample.x)
    x = np.hstack([sample.x, terms[:, chosen(terms, t, sample.zx)]])
    v = _control(t, x, sample.z, x)[:, 0]
    return (sample.t - v)[rows], float(v.std())


def _control(t: Array, x: Array, z: Array, modifiers: Array) -> Array:
    """V, from a first stage in which the instruments' part may bend, and vary with X."""
    z = residualize(z, x)
    index = zscore(z @ least_squares(z, t))
    moves, always = np.hstack([Terms.of(index)(index), index * modifiers]), np.hstack([x, z])
    return residualize(t, np.hstack([always, moves[:, chosen(moves, t, always)]]))


@dataclass(kw_only=True, eq=False)
class NetworkControl(NetworkBackbone, tag="backbone/network control"):
    """m and g are networks, and h is linear."""

    steps: Count = 900
    first_stage: Positive = 0.6

    def _fit(self, sample: Sample) -> None:
        bends = Bends.of(sample, self)
        first, t = self._exogenous(sample, bent=bends.zx), sample.t[:, None]
        Regression(self, first).fit(sample.zx, t, name="stage1", length=self.first_stage)
        v = t - first.predict(sample.zx)
        learner = Additive(self, self._new_response(sample, bent=bends.tx))
        learner.fit(sample.tx, (v - v.mean()) / (v.std() + 1e-9), sample.y[:, None], name="stage2")


class Additive(Learner):
    def __init__(self, settings: NetworkControl, response: MLP) -> None:
        super().__init__(settings)
        self.response, self.control = response, nn.Parameter(torch.zeros(()))

    def loss(self, *batch: Tensor) -> Tensor:
        tx, v, y = batch
        return F.mse_loss(self.response(tx) + v * self.control, y)
