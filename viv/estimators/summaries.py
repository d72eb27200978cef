"""What the covariates say about the level and spread of T and Y, in a few numbers a row.

Lewbel's and the structural estimator build on these (Eq. 4 of docs/structural.md).

A network that has seen a row would find spread in its noise, and noise looks like
identification, so each training row is summarised by a copy of the network that never saw it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.data.sample import Array, Sample
from viv.learning.networks import MLP
from viv.learning.training import MAX_HELD_OUT, Learner, Neural, clear_gradients
from viv.settings import Count, Positive, Weight
from viv.stats.absorbing import levels
from viv.stats.least_squares import least_squares, orthonormal, residualize, with_intercept
from viv.stats.splines import quantile_knots, spline_basis
from viv.storage import Storable

FOLDS = 5
# Intervals treat the summaries as exact. To cover 95% of the time all the same, they leave 1%
# in each tail and not 2.5%.
TAIL = 0.01
# Knots to choose from, each about 1.6 times the last.
CURVE_SIZES = (4, 7, 11, 18)
# Guards against outliers: the quantiles at which a summary is clipped, the sds from which an
# input is pulled in, and the most that a quiet row's precision may count for.
CLIPPED, OUTLYING, MAX_PRECISION = (0.005, 0.995), 4, 20
# The weight of the levels' loss beside the spreads', and of the linear path in the group lasso,
# which has its full strength from so many covariates. Chosen on the simulated designs.
LEVEL_WEIGHT, PATH_WEIGHT, MANY_COVARIATES = 0.3, 3, 10


@dataclass(frozen=True)
class Summaries:
    """Each of shape (n,). A level is a linear part plus the network's correction to it."""

    t_linear: Array
    y_linear: Array
    t_bend: Array
    y_bend: Array
    slope: Array
    t_spread: Array
    y_spread: Array


@dataclass(kw_only=True, eq=False)
class Summarizing(Neural):
    """sparsity: a group lasso that drops useless covariates, divided by the root of the rows.
    max_rows: fit on a random subset of at most this many rows. Past it, the interval would
        be narrower than the model is exact."""

    batch_size: Count = 192
    learning_rate: Positive = 0.027
    weight_decay: Weight = 0.005
    sparsity: Weight = 0.5
    max_rows: Count | None = 200_000


class Summarizer(Storable, tag="summarizer"):
    stored = "linear units network bounds"

    def fit(
        self, settings: Summarizing | None, sample: Sample, clusters: tuple[Array, ...] = ()
    ) -> Summaries:
        """Returns the training rows' summaries, each from the copy that did not see the row
        or its cluster. Without settings no network is trained, and only the linear parts differ
        from zero."""
        design = with_intercept(sample.x)
        curve = orthonormal(spline_basis(sample.t, curve_knots(sample.y, sample.t, sample.x)))
        both = np.hstack([design, curve])
        weights = least_squares(both, sample.y)
        self.linear = np.column_stack([least_squares(design, sample.t), weights[: design.shape[1]]])
        left = np.column_stack([sample.t - design @ self.linear[:, 0], sample.y - both @ weights])
        self.units = left.std(axis=0) + 1e-12
        self.network: MLP | None = None
        outputs = np.zeros((len(sample), 5))
        if settings and sample.x.any():
            learner = CrossFit(settings, sample.x.shape[1], curve.shape[1], clusters)
            inputs = _tame(sample.x)
            learner.fit(np.column_stack([left / self.units, curve, inputs]), name="summaries")
            self.network = learner.network
            outputs = self.network.predict(inputs)[learner.folds.numpy(), np.arange(len(sample))]
        self.bounds = np.quantile(outputs[:, 2:], CLIPPED, axis=0)
        return self._summaries(sample.x, outputs)

    def predict(self, x: Array) -> Summaries:
        outputs = (
            self.network.predict(_tame(x)).mean(axis=0) if self.network else np.zeros((len(x), 5))
        )
        return self._summaries(x, outputs)

    def _summaries(self, x: Array, outputs: Array) -> Summaries:
        linear = self.linear[0] + x @ self.linear[1:]
        return Summaries(
            *linear.T, *(outputs[:, :2] * self.units).T, *outputs[:, 2:].clip(*self.bounds).T
        )


def curve_knots(y: Array, t: Array, controls: Array) -> Array:
    """Knots for the effect's curve in T, as many as the Hannan-Quinn criterion asks for."""
    choices = [quantile_knots(t, size) for size in CURVE_SIZES]

    def criterion(knots: Array) -> float:
        basis = orthonormal(spline_basis(t, knots))
        left = residualize(y, np.hstack([controls, basis]))
        return len(t) * np.log(left.var() + 1e-300) + 2 * np.log(np.log(len(t))) * len(knots)

    return min(choices, key=criterion)


def _tame(x: Array) -> Array:
    """Leave the bulk as it is and pull outliers in, so that no copy extrapolates far."""
    bulk = x.clip(-OUTLYING, OUTLYING)
    return bulk + np.arcsinh(x - bulk)


def _by_cluster(clusters: Tensor) -> Tensor:
    """An order of the rows in which dealing them to the folds in turn splits almost no cluster."""
    shuffled = torch.randperm(int(clusters.max()) + 1)[clusters].argsort(stable=True)
    places = (torch.arange(len(clusters)) % FOLDS).argsort(stable=True)
    return shuffled[places.argsort()]


class CrossFit(Learner):
    """One stacked copy for each fold. Its rows are indices, with a column for each copy."""

    settings: Summarizing
    table: Tensor

    def __init__(
        self, settings: Summarizing, covariates: int, curve_terms: int, clusters: tuple[Array, ...]
    ) -> None:
        super().__init__(settings)
        self.clusters = max(clusters, key=levels, default=None)
        self.network = settings._network(covariates, 5, copies=FOLDS)
        self.curve = nn.Parameter(torch.zeros(curve_terms))
        self.sizes = [1, 1, curve_terms, covariates]

    def partition(self, columns: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        self.register_buffer("table", columns[0], persistent=False)
        order = torch.randperm(len(columns[0]))
        if self.clusters is not None:
            order = _by_cluster(torch.from_numpy(self.clusters))
        self.folds = order.argsort() % FOLDS
        held = order[: len(order) // FOLDS * FOLDS].view(-1, FOLDS)
        trained = torch.cat([held.roll(shift, 1) for shift in range(1, FOLDS)])
        return [trained[torch.randperm(len(trained))]], [held[: MAX_HELD_OUT // 2]]

    def step(self, *batch: Tensor) -> Tensor:
        """The derivatives of the loss and the lasso are written out, since autograd would take
        longer over them than over the network."""
        t, y, curve, x = self._columns(*batch)
        outputs = self.network(x)
        with torch.no_grad():
            residual, log_spread = self._misfit(t, y, curve, outputs)
            loss, d_level, d_log_spread = _loss(residual, log_spread)
            d_y_level, t_residual = d_level[..., 1:], residual[..., :1]
            d_outputs = torch.cat([d_level, d_y_level * t_residual, d_log_spread], -1)
            self.curve.grad = (d_y_level * curve).mean((0, 1)).to(self.curve)
        outputs.backward(d_outputs / t.numel())
        loss += self._add_lasso()
        self.optimizer.step()
        clear_gradients(self.optimizer)
        return loss

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        t, y, curve, x = self._columns(*held_out)
        residual, log_spread = self._misfit(t, y, curve, self.network(x))
        return {"loss": 2 * (residual.abs() * (-log_spread).exp() + log_spread).mean()}

    def _columns(self, rows: Tensor) -> tuple[Tensor, ...]:
        """T, Y, the curve's terms and X, each of shape (folds, n, its size)."""
        picked = F.embedding(rows.T, self.table)  # table[rows.T], in a fraction of the time
        return picked.split(self.sizes, -1)

    def _misfit(
        self, t: Tensor, y: Tensor, curve: Tensor, outputs: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Residuals of T and Y, and the log of their predicted mean size: (folds, n, 2) each.
        Y's level takes T's residual as given."""
        t_bend, y_bend, slope, log_spread = outputs.split([1, 1, 1, 2], -1)
        t = t - t_bend
        y = y - y_bend.addcmul(slope, t) - curve @ self.curve[:, None]
        return torch.cat([t, y], -1), log_spread

    @torch.no_grad()
    def _add_lasso(self) -> Tensor:
        """Add the group lasso's gradient, and return its value. A group is all that leads out of
        one covariate in one copy, and its norm has the derivative weight / norm."""
        share = min(1, self.sizes[-1] / MANY_COVARIATES)
        strength = self.settings.sparsity * share / self.training_rows**0.5 / FOLDS
        first, linear = self.network.layers[0][0], self.network.linear
        paths: list[tuple[Any, float]] = [(first, 1)]
        paths += [] if linear is None else [(linear, PATH_WEIGHT)]
        norms = torch.cat([weight * path for path, weight in paths], -1).norm(dim=-1, keepdim=True)
        for path, weight in paths:
            path.grad.addcdiv_(path, norms + 1e-30, value=strength * weight**2)
        return strength * norms.sum()


def _loss(residual: Tensor, log_spread: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean loss of a row, and each row's derivatives in its levels and its log spreads.

    A level's loss is weight * residual^2, with the weight held fixed. A spread's is
    |residual| / spread + log spread, with the residual held fixed: heavy tails disturb the
    absolute residual less than its square.
    """
    precision = (-log_spread).exp()
    weighted = LEVEL_WEIGHT * precision.clamp(max=MAX_PRECISION).square() * residual
    size = residual.abs() * precision
    return 2 * (size + log_spread).addcmul(weighted, residual).mean(), -2 * weighted, 1 - size
