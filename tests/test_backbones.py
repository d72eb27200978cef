"""With a valid instrument, every backbone removes the confounding."""

import numpy as np
import pytest
from methods import METHODS

from viv.backbones import DFIV, Backbone, DeepIV, DualIV, KernelIV, Linear2SLS, Poly2SLS
from viv.data import Demands, Shapes, Simulation
from viv.evaluation.metrics import score
from viv.stats.slopes import slopes

ROWS = 5000


def prices(rng, u):
    x, z = rng.normal([50, 3e4, 1], [10, 1000, 0.1], (ROWS, 3)), rng.normal(size=(ROWS, 1))
    t = 100 + 12 * z[:, 0] + 0.5 * x[:, 0] + 10 * u + rng.normal(0, 5, ROWS)
    return Simulation(
        t,
        x,
        z,
        40 * u + rng.normal(0, 10, ROWS),
        lambda t, x: 1000 - 2 * t + 3 * x[:, 0] + 0.01 * x[:, 1],
    )


def binary(rng, u):
    x, z = rng.normal(size=(ROWS, 2)), rng.integers(0, 2, (ROWS, 1))
    t = 1.0 * (1.8 * z[:, 0] - 0.9 + 0.4 * x[:, 0] + u + rng.normal(0, 0.3, ROWS) > 0)
    return Simulation(
        t, x, z, 1.5 * u + rng.normal(0, 0.5, ROWS), lambda t, x: 2 * t + x[:, 0] + np.sin(x[:, 1])
    )


def wide(rng, u):
    x, z = rng.normal(size=(ROWS, 20)), rng.normal(size=(ROWS, 3))
    t = z @ [0.8, 0.6, 0.3] + 0.3 * x[:, :5].sum(axis=1) + u + rng.normal(0, 0.3, ROWS)
    return Simulation(
        t, x, z, 1.5 * u + rng.normal(0, 0.5, ROWS), lambda t, x: t + 0.5 * x[:, 3:10].sum(axis=1)
    )


def curved(rng, u):
    z = rng.uniform(-2, 2, (ROWS, 1))
    t = 2 + z[:, 0] + 0.8 * u + rng.normal(0, 0.3, ROWS)
    return Simulation(t, z[:, :0], z, -3 * u + rng.normal(0, 0.5, ROWS), lambda t, x: 0.4 * t**2)


def draw(design, seed=0):
    rng = np.random.default_rng(seed)
    return design(rng, rng.normal(size=ROWS))


def relative_effect(model, data, z):
    model.fit(data.y, data.t, z=z, x=data.x)
    return (
        slopes(lambda t, x: model.predict(t, x=x), data.t, data.x).mean()
        / slopes(data.g, data.t, data.x).mean()
    )


@pytest.mark.parametrize("design", [prices, binary, wide, curved])
@pytest.mark.parametrize("cls", [cls for cls in METHODS if issubclass(cls, Backbone)])
def test_recovers_the_average_effect(cls, design):
    data = draw(design)
    assert abs(relative_effect(Linear2SLS(), data, data.t) - 1) > 0.5
    assert relative_effect(cls(), data, data.z) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("cls", [Poly2SLS, KernelIV, DualIV, DeepIV, DFIV])
def test_recovers_a_bent_curve(cls):
    data = Shapes(shape="abs").replication(0)
    model = cls().fit(data.train.sample.y, data.train.sample.t, z=data.train.truth.z)
    assert score(lambda t, x: model.predict(t), data)["mse_do"] < 0.12


def test_deepiv_beats_the_papers_figure_on_demands():
    data = Demands().replication(0)
    sample = data.train.sample
    model = DeepIV().fit(sample.y, sample.t, z=data.train.truth.z, x=sample.x)
    assert score(lambda t, x: model.predict(t, x=x), data)["mse_in"] < 0.10


@pytest.mark.parametrize("model", [DeepIV(loss="upper_bound"), DualIV(dual_inputs="yz")])
def test_the_sources_forms_are_biased_even_with_a_valid_instrument(model):
    data = draw(curved)
    assert abs(relative_effect(model, data, data.z) - 1) > 0.1


def test_deepiv_with_the_treatment_as_its_instrument_is_one_regression():
    data = draw(prices)
    model = DeepIV(steps=200)
    least_squares = relative_effect(Linear2SLS(), data, data.t)
    assert relative_effect(model, data, 3 * data.t + 1) == pytest.approx(least_squares, abs=0.05)
    assert set(model.curves_) == {"stage2/train_loss", "stage2/val_loss"}
