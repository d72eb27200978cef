"""IV with the covariates' part learned, and not taken to be linear (Chernozhukov et al. 2018)."""

from typing import Any

import numpy as np
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from viv.data.sample import Array, Sample
from viv.estimators.adjustment import MAX_ROWS, Bends, with_one_instrument
from viv.estimators.base import Check, EffectEstimator
from viv.estimators.jackknife import jackknife_figures, jackknife_is_better
from viv.estimators.two_stage import two_stage_figures
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import least_squares, with_intercept
from viv.stats.linear import EVERYTHING, LinearModel
from viv.stats.sampling import Sampling
from viv.stats.selection import Projection, choose
from viv.tables.problem import Problem

FOLDS = 5
# Limits on the trees' cost: the rows that they learn from, and the instruments that get any.
MAX_TREE_ROWS, MAX_TREE_INSTRUMENTS = 50_000, 5
# Small trees add the least noise. Real tables may need hundreds before early stopping ends them.
LEAVES, MAX_TREES = 6, 500
# An instrument of which the covariates leave less than this share is a function of them.
MIN_LEFT = 0.01


class Flexible(EffectEstimator):
    """Y, T and each instrument are predicted from X by models that never saw the row's fold:
    least squares on selected terms, boosted trees, and trees on what those terms leave. Their
    weights are those that predict best, and may exceed 1, which undoes the trees' shrinkage. The
    inference is that of the linear estimators, on the residuals."""

    method = "flexible"
    assumes = "Given the covariates, the instruments affect the outcome only through the treatment."

    def __init__(self, seed: int = 0) -> None:
        self.seed = seed

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        left = self._residuals(problem)
        model = LinearModel(
            Sample(left[:, 0], left[:, 1], left[:, :0], left[:, 2:]), problem.sampling
        )
        share = np.square(model.z.left).sum() / np.square(problem.linear.z.left).sum()
        if share < MIN_LEFT:
            meaning = (
                "The instruments are all but a function of the covariates, so only the assumption "
                "that the outcome is linear in those identifies the effect."
            )
            check = Check(
                "own variation",
                share,
                np.nan,
                False,
                "weak instruments",
                meaning,
                f"at least {MIN_LEFT}",
            )
            return {"effect": np.nan, "interval": EVERYTHING, "checks": [check]}
        tests = InstrumentTests(model)
        return (jackknife_figures if jackknife_is_better(tests) else two_stage_figures)(tests)

    def _residuals(self, problem: Problem) -> Array:
        """Of Y, T and the instruments. The trees learn Y less a first estimate of T's part."""
        sample, sampling = problem.sample, problem.sampling
        rng = np.random.default_rng(self.seed)
        folds = rng.permutation(sampling.unit_count)[sampling.units] % FOLDS
        targets = sampling.within(np.column_stack([sample.y, sample.t, sample.z]))
        terms = np.hstack([sample.x, _chosen_bends(problem)(sample.x)])
        left = _left_by_regression(terms, targets, folds, sampling)

        index = left[:, 2:] @ problem.linear.first_stage.slopes
        first = index @ left[:, 0] / (index @ left[:, 1])
        for each in (targets, left):
            each[:, 0] -= first * each[:, 1]
        for column in range(left.shape[1] if sample.z.shape[1] <= MAX_TREE_INSTRUMENTS else 2):
            starts = np.column_stack([targets[:, column], left[:, column]])
            trees = [self._boosted(sample.x, each, folds, sampling.weights) for each in starts.T]
            fits = sampling.within(np.column_stack([starts[:, 0] - starts[:, 1], *trees]))
            fits, target = fits - fits.mean(axis=0), starts[:, 0] - starts[:, 0].mean()
            left[:, column] = target - fits @ nnls(fits, target)[0]
        left[:, 0] += first * left[:, 1]
        return left

    def _boosted(self, x: Array, target: Array, folds: Array, weights: Array | None) -> Array:
        from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

        predicted, rng = np.zeros(len(target)), np.random.default_rng(self.seed)
        trees = HistGradientBoostingRegressor(
            max_leaf_nodes=LEAVES,
            max_iter=MAX_TREES,
            early_stopping=True,
            n_iter_no_change=8,
            random_state=self.seed,
        )
        with threadpool_limits(1, "openmp"):
            for fold in np.unique(folds):
                rows = rng.permutation(np.flatnonzero(folds != fold))[:MAX_TREE_ROWS]
                trees.fit(x[rows], target[rows], None if weights is None else weights[rows])
                predicted[folds == fold] = trees.predict(x[folds == fold])
        return predicted


def _left_by_regression(terms: Array, targets: Array, folds: Array, sampling: Sampling) -> Array:
    design = sampling.within(terms)
    design = with_intercept(design / (design.std(axis=0) + 1e-9))
    left, weighted = targets.copy(), (sampling.weighted(design), sampling.weighted(targets))
    for fold in np.unique(folds):
        slopes = least_squares(*(each[folds != fold] for each in weighted))
        left[folds == fold] -= design[folds == fold] @ slopes
    return left


def _chosen_bends(problem: Problem) -> Bends:
    rows = problem.sampling.subset(MAX_ROWS)
    sample = with_one_instrument(problem, rows)
    bends, given = Bends.candidates(sample), Projection(sample.x, problem.sampling[rows])
    each = problem.sample.z[rows] if problem.sample.z.shape[1] <= MAX_TREE_INSTRUMENTS else sample.z
    return bends.only(choose(bends(sample.x), np.column_stack([sample.y, sample.t, each]), given))
