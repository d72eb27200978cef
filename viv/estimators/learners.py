"""The models that predict the outcome and the instruments from the covariates."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from viv.data.sample import Array
from viv.estimators.adjustment import MAX_ROWS
from viv.stats.cells import telling_columns
from viv.stats.least_squares import least_squares
from viv.stats.sampling import Sampling
from viv.stats.surfaces import Surface

MAX_SURFACES = 4
# Small trees add the least noise. Real tables may need hundreds before early stopping ends them.
LEAVES, MAX_TREES, LEARNING_RATE, PATIENCE = 6, 500, 0.2, 6
# A leaf holds this share of the rows, within these limits.
LEAF_SHARE, LEAF_ROWS = 0.025, (3, 20)
# The most values of a feature that the trees tell apart.
BINS = 255
# The rows that are predicted at once, which bounds the memory.
CHUNK = 20_000


class Learners:
    """Four models of each target, each good at another shape:

    1. least squares on `terms`, for smooth functions of one covariate and for products;
    2. that with ridge on surfaces, for any smooth function of two or three;
    3. boosted trees, for steps along a covariate;
    4. trees that also see the first two's predictions, for steps along a slope or a curve.

    `terms` holds an intercept. Rows are given by their indexes.
    """

    def __init__(
        self, x: Array, terms: Array, targets: Array, sampling: Sampling, seed: int
    ) -> None:
        self.x, self.terms, self.targets = x, terms, targets
        self.weights = np.ones(len(x)) if sampling.weights is None else sampling.weights
        self.seed = seed
        self.surfaces: list[Surface] = []
        self._add_surfaces(np.arange(len(x))[sampling.subset(MAX_ROWS)])

    def predictions(self, train: Array, test: Array) -> Array:
        """An array of `test` rows by targets by models."""
        design = self._design(train)
        widths = sorted({self.terms.shape[1], design.shape[1]})
        slopes = [self._slopes(design[:, :width], train) for width in widths]

        def regressions(design: Array) -> list[Array]:
            return [design[:, : len(each)] @ each for each in slopes]

        chunks = np.split(test, range(CHUNK, len(test), CHUNK))
        new = np.concatenate([regressions(self._design(rows)) for rows in chunks], axis=1)
        x, new_x = self.x[train], self.x[test]
        plain = self._boosted(train, x, new_x)
        guided = self._boosted(
            train, np.hstack([x, *regressions(design)]), np.hstack([new_x, *new])
        )
        return np.stack([*new, plain, guided], axis=2)

    def _add_surfaces(self, rows: Array) -> None:
        """One for each set of covariates on which the regression's residuals still depend."""
        x = self.x[rows]
        while len(self.surfaces) < MAX_SURFACES:
            design = self._design(rows)
            left = self.targets[rows] - design @ self._slopes(design, rows)
            taken = [set(each.columns) for each in self.surfaces]
            new = [each for each in telling_columns(x, left) if set(each) not in taken]
            if not new:
                return
            self.surfaces.append(Surface.fitting(x, max(new, key=len), left))

    def _design(self, rows: Array) -> Array:
        return np.hstack([self.terms[rows], *(each(self.x[rows]) for each in self.surfaces)])

    def _slopes(self, design: Array, rows: Array) -> Array:
        """Weighted least squares, with a ridge penalty of 1 on the surfaces' columns."""
        roots = np.sqrt(self.weights[rows])[:, None]
        penalty = 1.0 * (np.arange(design.shape[1]) >= self.terms.shape[1])
        return least_squares(design * roots, self.targets[rows] * roots, penalty)

    def _boosted(self, train: Array, features: Array, new: Array) -> Array:
        from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

        trees = HistGradientBoostingRegressor(
            learning_rate=LEARNING_RATE,
            max_leaf_nodes=LEAVES,
            max_iter=MAX_TREES,
            min_samples_leaf=int(np.clip(LEAF_SHARE * len(train), *LEAF_ROWS)),
            early_stopping=True,
            n_iter_no_change=PATIENCE,
            random_state=self.seed,
        )
        weights = self.weights[train] if np.ptp(self.weights) else None
        if weights is not None:
            features, new = binned(features, by=features), binned(new, by=features)
        with _thread_pools().limit(limits=1, user_api="openmp"):
            return np.column_stack(
                [trees.fit(features, each, weights).predict(new) for each in self.targets[train].T]
            )


@cache
def _thread_pools() -> ThreadpoolController:
    """Looking for them takes as long as a small fit. The trees' library is loaded by now."""
    return ThreadpoolController()


def binned(values: Array, by: Array) -> Array:
    """Each value's bin, among the quantiles of the distinct values in that column of `by`.

    The trees would bin the values themselves, but with weights they sort all rows for each edge.
    """
    shares = np.arange(1, BINS) / BINS
    edges = [np.quantile(np.unique(column), shares) for column in by.T]
    return np.column_stack(list(map(np.searchsorted, edges, values.T, strict=True)))
