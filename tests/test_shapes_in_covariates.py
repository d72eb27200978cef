"""Finding and fitting a dependence on a few covariates, whatever its shape."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from viv.stats.cells import others_in_cell, telling_columns
from viv.stats.least_squares import least_squares
from viv.stats.sampling import Sampling
from viv.stats.surfaces import PENALTIES, Surface


@pytest.mark.parametrize("columns", [[4], [1, 5], [0, 2, 3]])
def test_the_scan_names_the_covariates_of_a_checkerboard(columns):
    rng = np.random.default_rng(100)
    x = rng.normal(size=(3000, 6))
    residual = np.sign(x[:, columns]).prod(axis=1) + rng.normal(size=3000)
    assert telling_columns(x, residual[:, None]) == [columns]


def test_the_scan_finds_nothing_in_noise_whose_spread_varies():
    rng = np.random.default_rng(100)
    x = np.column_stack([rng.normal(size=(3000, 5)), rng.random(3000) < 0.02, np.zeros(3000)])
    assert telling_columns(x, np.exp(x[:, :1]) * rng.normal(size=(3000, 2))) == []


@given(st.integers(0, 1000), st.integers(1, 3))
def test_a_cell_mean_never_holds_its_own_cluster(seed, size):
    rng = np.random.default_rng(seed)
    x, residuals = rng.normal(size=(120, size)), rng.normal(size=(120, 2))
    cluster = np.arange(120) % 15
    sampling, own = Sampling(120, clusters=(cluster,)), cluster == 3
    before = others_in_cell(x, residuals, sampling)
    after = others_in_cell(x, residuals + 5 * own[:, None], sampling)
    assert after[own] == pytest.approx(before[own], abs=1e-9)
    assert (after[~own] > before[~own] + 0.1).any()


def test_with_every_row_a_centre_a_surface_is_kernel_ridge():
    rng = np.random.default_rng(100)
    x = rng.normal(size=(150, 3))
    target = np.sin(2 * x[:, :1] * x[:, 2:]) + rng.normal(0, 0.3, (150, 1))
    surface, points = Surface.fitting(x, [0, 2], target), x[:, [0, 2]]
    features = surface(x).astype(float)
    ours = features @ least_squares(features, target, ridge=1.0)
    theirs = [
        KernelRidge(each, kernel="rbf", gamma=surface.rate).fit(points, target).predict(points)
        for each in PENALTIES
    ]
    assert min(np.abs(ours - each).max() for each in theirs) < 0.01
    assert np.mean((ours - target) ** 2) < 0.5 * target.var()


def test_ridge_agrees_with_scikit_learn():
    x, y = np.hsplit(np.random.default_rng(100).normal(size=(30, 5)), [4])
    expected = Ridge(3.0, fit_intercept=False).fit(x, y[:, 0]).coef_
    assert least_squares(x, y[:, 0], ridge=3.0) == pytest.approx(expected)
