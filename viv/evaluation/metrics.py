"""The metrics of one cell, and the curves that go with them."""

from collections.abc import Callable

import numpy as np

from viv.data.benchmark import Replication, Split
from viv.data.sample import MAX_DISCRETE_LEVELS, Array, doses, zscore
from viv.stats.least_squares import residualize
from viv.stats.slopes import slopes
from viv.stats.splines import quantile_knots, spline_basis

Function = Callable[[Array, Array], Array]
CURVE_POINTS, CURVE_ROWS = 21, 300
# An instrument of which X leaves less than this share is a function of X, and holds none of U.
NOTHING_LEFT = 1e-6


def score(g: Function, data: Replication) -> dict[str, float]:
    """Compare an estimate of g(t, x) with the truth. docs/reproducing.md defines each metric."""
    sample, truth = data.train.sample, data.train.truth
    estimated, true = slopes(g, sample.t, sample.x), slopes(truth.g, sample.t, sample.x)
    y, t = residualize(np.column_stack([sample.y, sample.t]), zscore(sample.x)).T
    naive_bias = abs(y @ t / (t @ t) - true.mean())
    return {
        "mse_in": _paper_mse(g, data.train),
        "mse_out": _paper_mse(g, data.test),
        "mse_do": _mse(g(truth.grid, sample.x), truth.g(truth.grid, sample.x)),
        "effect_rmse": _mse(estimated, true) ** 0.5,
        "effect_mean": float(estimated.mean()),
        "effect_true": float(true.mean()),
        "bias_removed": float(1 - abs(estimated.mean() - true.mean()) / naive_bias),
    }


def reference_scores(data: Replication) -> dict[str, float]:
    """The paper's metric for the true function, and for the best model that ignores T."""
    scores = {}
    for name, split in (("in", data.train), ("out", data.test)):
        g = split.truth.g
        if len(grid := np.unique(split.truth.grid)) > MAX_DISCRETE_LEVELS:
            grid = np.quantile(split.truth.grid, np.linspace(0.05, 0.95, 10))
        flat = np.mean([g(np.full(len(split.sample), t), split.sample.x) for t in grid], axis=0)
        scores[f"true_mse_{name}"] = _paper_mse(g, split)
        scores[f"flat_mse_{name}"] = _mse(flat, split.truth.paper_target)
    return scores


def instrument_corr_u(z: Array, split: Split) -> float:
    """The largest absolute correlation of an instrument column with U, given X."""
    x = zscore(split.sample.x)
    knots = min(20, len(x) // (20 * x.shape[1] + 1))
    controls = np.hstack(
        [x, *(spline_basis(each, quantile_knots(each, knots))[:, 1:] for each in x.T)]
    )
    # The splines are nearly collinear, and one pass leaves rounding error of about 1e-6.
    residual = residualize(zscore(np.column_stack([split.truth.u, z])), controls)
    residual = residualize(residual, controls)
    residual = zscore(residual * (residual.std(axis=0) > NOTHING_LEFT))
    return float(np.abs(residual[:, 0] @ residual[:, 1:]).max() / len(residual))


def curves(g: Function, split: Split) -> dict[str, list[float]]:
    """The dose-response curve, and the paper's view: grid predictions in order of the truth."""
    truth, x = split.truth, split.sample.x
    grid = doses(split.sample.t, CURVE_POINTS)
    rows = x[:CURVE_ROWS]
    t, tiled = np.repeat(grid, len(rows)), np.tile(rows, (len(grid), 1))
    ranked = np.argsort(truth.paper_target)[np.linspace(0, len(x) - 1, 1000).astype(int)]
    series = {
        "dose": grid,
        "response": g(t, tiled).reshape(len(grid), -1).mean(axis=1),
        "true_response": truth.g(t, tiled).reshape(len(grid), -1).mean(axis=1),
        "ranked": g(truth.paper_grid[ranked], x[ranked]).reshape(50, -1).mean(axis=1),
        "true_ranked": truth.paper_target[ranked].reshape(50, -1).mean(axis=1),
    }
    return {name: values.round(5).tolist() for name, values in series.items()}


def _paper_mse(g: Function, split: Split) -> float:
    return _mse(g(split.truth.paper_grid, split.sample.x), split.truth.paper_target)


def _mse(a: Array, b: Array) -> float:
    return float(np.mean((a - b) ** 2))
