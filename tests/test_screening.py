"""On few rows, a network bends only in the covariates that show a sign of it."""

import numpy as np
import pytest

import viv
from viv.backbones import AGMM, DFIV, NN2SLS, DeepGMM, DeepIV, OneSIV
from viv.backbones.screening import Bends
from viv.data import Spread
from viv.data.designs import Design
from viv.data.sample import Sample
from viv.evaluation.metrics import score


def drawn(rows, covariates, **design):
    data = Design("identified", rows, covariates, **design).simulate(np.random.default_rng(100))
    return Sample(data.y, data.t, data.x, data.z)


@pytest.mark.parametrize(
    "cls, rows, covariates",
    [(cls, 1000, 50) for cls in (AGMM, DeepGMM, DeepIV, DFIV, NN2SLS, OneSIV)]
    + [(AGMM, 200, 3), (DeepGMM, 200, 3)],
)
def test_a_network_does_not_fit_the_noise_of_a_small_table(cls, rows, covariates):
    """g has variance 1."""
    data = Spread(n=rows, covariates=covariates).replication(101)
    sample = data.train.sample
    model = cls().fit(sample.y, sample.t, z=data.train.truth.z, x=sample.x)
    assert score(lambda t, x: model.predict(t, x=x), data)["mse_do"] < 0.25


@pytest.mark.parametrize(
    "g, bent",
    [
        (lambda t, x: t + x[:, 2], []),
        (lambda t, x: t + x[:, 5] ** 2, [5]),
        (lambda t, x: t + x[:, 2] * x[:, 7], [2, 7]),
        (lambda t, x: t * np.sin(2 * x[:, 3]), [3]),
        (lambda t, x: t + 2 * x[:, 3] * x[:, 4] * x[:, 5], [3, 4, 5]),
    ],
)
def test_the_bends_of_g_are_found_despite_the_confounding(g, bent):
    bends = Bends.of(drawn(3000, 10, g=g, mean=lambda x: 0, spread=lambda x: 1), DeepIV())
    assert bends.x == bent
    assert bends.tx == bends.zx == [0, *(column + 1 for column in bent)]


def test_a_covariate_that_changes_the_first_stage_bends_only_that():
    bends = Bends.of(drawn(3000, 10), DeepIV())
    assert (bends.tx, bends.zx) == ([0], [0, 1])


def test_every_covariate_may_bend_with_many_rows_many_bends_or_no_linear_path():
    assert Bends.of(drawn(3000, 3), DeepIV()) == Bends()
    assert Bends.of(drawn(3000, 10), DeepIV(skip=False)) == Bends()
    most = drawn(3000, 10, g=lambda t, x: t + (x[:, :7] ** 2).sum(axis=1))
    assert Bends.of(most, DeepIV()) == Bends()


def test_a_saved_network_keeps_its_straight_covariates(tmp_path):
    sample = drawn(500, 6, g=lambda t, x: t + x[:, 4] ** 2)
    model = DeepIV(steps=40).fit(sample.y, sample.t, z=sample.z, x=sample.x)
    model.save(tmp_path / "model.viv")
    loaded = viv.load(tmp_path / "model.viv")
    assert (loaded.predict(0, x=sample.x) == model.predict(0, x=sample.x)).all()
    low, middle, high = (loaded.predict(0, x=step * np.eye(6)) for step in (-2, 0, 2))
    curvature = np.abs(low - 2 * middle + high)
    assert curvature[4] > 0.1 and curvature[2] < 1e-4
