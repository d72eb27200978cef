"""What Poly2SLS, KernelIV and DualIV share: ridge IV between two fixed sets of features.

phi(Z, X) are the instruments' features and psi(T, X) those of g. Everything is computed from
sums over chunks of rows, so no matrix grows with the number of rows.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from viv.backbones.base import Backbone
from viv.data.sample import Array, Sample
from viv.settings import Count

# Rows at a time: few enough for their features to stay in the CPU's cache.
CHUNK = 512
SELECTION_ROWS = 4_000
PENALTIES = np.logspace(0, -7, 15)
Features = Callable[[Array], Array]
Candidates = Sequence[tuple[Features, Callable[[], list[Features]]]]


class Fold:
    """Mean products of phi and of s = (psi, Y) over some rows."""

    def __init__(self, sample: Sample, phi: Features, psi: Features) -> None:
        self.rows = len(sample)
        total: Any = 0
        for start in range(0, self.rows, CHUNK):
            part = sample[start : start + CHUNK]
            instruments = phi(part.zx)
            features = np.column_stack([instruments, psi(part.tx), part.y])
            total += features.T @ features
        self.products, self.split = total / self.rows, instruments.shape[1]


class Stages:
    """Both ridge regressions, diagonalised so that trying every penalty costs no more than one."""

    def __init__(self, *folds: Fold) -> None:
        self.rows, split = sum(fold.rows for fold in folds), folds[0].split
        products: Any = sum(fold.products * (fold.rows / self.rows) for fold in folds)
        self.gram, self.cross, self.square = (
            products[:split, :split],
            products[:split, split:],
            products[split:, split:],
        )
        self.spectrum, self.basis = _eigen(self.gram)
        self.rotated = self.basis.T @ self.cross

    def first_stage_errors(self, held: Stages) -> Array:
        """The error of predicting s from phi on other rows, for each penalty."""
        shrink = 1 / (self.spectrum + PENALTIES[:, None])
        square = (self.basis.T @ held.gram @ self.basis) * (self.rotated @ self.rotated.T)
        fit = ((self.basis.T @ held.cross) * self.rotated).sum(axis=1)
        return ((shrink @ square) * shrink).sum(axis=1) - 2 * shrink @ fit + np.trace(held.square)

    def solve(self, first: float, dual: bool) -> Array:
        """The weights of psi, with one column for each second-stage penalty."""
        projection = self.rotated[:, :-1] / (self.spectrum + first)[:, None]
        regressors = self.rotated[:, :-1] if dual else self.spectrum[:, None] * projection
        spectrum, basis = _eigen(projection.T @ regressors)
        moment = basis.T @ (projection.T @ self.rotated[:, -1])
        return basis @ (moment[:, None] / (spectrum[:, None] + PENALTIES))

    def errors(self, weights: Array, first: float) -> tuple[Array, Array]:
        """The mean square of each residual Y - g, and that of its projection on phi.

        The projection's share of pure noise is taken off. Left in, it would favour the
        confounded regression, whose residual is the smallest.
        """
        residual = np.vstack([-weights, np.ones(weights.shape[1])])
        observed = ((self.square @ residual) * residual).sum(axis=0)
        shrink = 1 / (self.spectrum + first)
        noise = observed * (self.spectrum @ shrink) / self.rows
        return observed, shrink @ (self.rotated @ residual) ** 2 - noise


@dataclass(frozen=True)
class Tuned:
    loss: float
    first: float
    second: int


@dataclass(kw_only=True, eq=False)
class SieveBackbone(Backbone):
    """Chooses features and penalties by two-fold cross-validation, then fits all rows.

    phi is the candidate that best predicts T and Y. psi and its penalty minimise the held-out
    projection of the residual on phi, which the true g does however strong the confounding.

    max_rows: fit on a random subset of at most this many rows. By default all are used.
    """

    stored = "features_ weights_"

    max_rows: Count | None = None

    @abstractmethod
    def _candidates(self, sample: Sample) -> Candidates:
        """Each phi, with a maker of the psi to try with it, simplest first."""

    def _dual(self) -> bool:
        return True

    def _fit(self, sample: Sample) -> None:
        sample = sample[np.random.default_rng(self.seed).permutation(len(sample))[: self.max_rows]]
        trial = sample[:SELECTION_ROWS]
        phi, makers = min(
            self._candidates(sample),
            key=lambda pair: _first_stage(_halves(trial, pair[0], _treatment))[0],
        )
        choices = makers()
        losses = (
            [self._tune(_halves(trial, phi, psi)).loss for psi in choices]
            if len(choices) > 1
            else [0.0]
        )
        self.features_ = choices[_simplest(np.array(losses), len(trial))]
        folds = [Fold(sample[half::2], phi, self.features_) for half in (0, 1)]
        tuned = self._tune([Stages(fold) for fold in folds])
        self.weights_ = Stages(*folds).solve(tuned.first, self._dual())[:, tuned.second].copy()

    def _tune(self, halves: list[Stages]) -> Tuned:
        first = _first_stage(halves)[1]
        errors = np.mean(
            [b.errors(a.solve(first, self._dual()), first) for a, b in (halves, halves[::-1])],
            axis=0,
        )
        losses = self._criterion(*errors) / max(errors[0].min(), 1e-12)
        second = _simplest(losses, 2 * halves[0].rows)
        return Tuned(losses[second], first, second)

    def _criterion(self, observed: Array, projected: Array) -> Array:
        return projected

    def _predict(self, tx: Array) -> Array:
        chunks = (tx[start : start + CHUNK] for start in range(0, len(tx) or 1, CHUNK))
        return np.concatenate([self._combined(chunk) for chunk in chunks])

    def _combined(self, tx: Array) -> Array:
        return self.features_(tx) @ self.weights_


def _treatment(tx: Array) -> Array:
    return np.column_stack([tx[:, 0], np.sin(2 * tx[:, 0]), np.cos(2 * tx[:, 0])])


def _halves(sample: Sample, phi: Features, psi: Features) -> list[Stages]:
    return [Stages(Fold(sample[half::2], phi, psi)) for half in (0, 1)]


def _first_stage(halves: list[Stages]) -> tuple[float, float]:
    """The least cross-validated error, and its penalty."""
    errors = halves[0].first_stage_errors(halves[1]) + halves[1].first_stage_errors(halves[0])
    return errors.min(), PENALTIES[errors.argmin()]


def _simplest(losses: Array, rows: int) -> int:
    """The first choice that the held-out rows cannot tell from the best."""
    return int(np.argmax(losses <= losses.min() + 4 / rows))


def _eigen(gram: Array) -> tuple[Array, Array]:
    spectrum, basis = np.linalg.eigh(gram)
    return spectrum.clip(0), basis
