"""The dose-response band, effects by group, and the ensemble."""

import numpy as np
import pandas as pd
import pytest

import viv
from viv.backbones import Ensemble, Poly2SLS
from viv.backbones.control import SparseControl
from viv.data import Demands
from viv.data.curves import CURVED
from viv.evaluation.metrics import score
from viv.results.groups import grouped
from viv.stats.slopes import slopes

LINE = Poly2SLS(degrees=[1])


def analysed(name, seed=100, change=lambda table: table, backbone=LINE):
    design = CURVED[name](np.random.default_rng(seed))
    table, roles = design.table()
    return design, viv.estimate(change(table), **roles, backbone=backbone, progress=False)


def true_curve(design, grid):
    data, weights = design.data, design.columns.get("weights")
    return np.array(
        [np.average(data.g(np.full(len(data.t), t), data.x), weights=weights) for t in grid]
    )


@pytest.mark.parametrize("name", [name for name in CURVED if "generated" not in name])
def test_the_band_holds_the_curve_and_says_something(name):
    covered = []
    for seed in range(100, 104):
        design, result = analysed(name, seed)
        grid = np.unique(np.quantile(design.data.t, np.linspace(0.03, 0.97, 15), method="nearest"))
        (low, high), truth = result.response.uncertainty.band(grid), true_curve(design, grid)
        covered.append(np.all((low <= truth) & (truth <= high)))
        assert np.mean(high - low) < 0.5 * np.ptp(truth)
    assert sum(covered) >= 3


@pytest.mark.parametrize("name", ["binary treatment", "60 clusters and weights", "20 covariates"])
def test_effects_by_group(name):
    design, result = analysed(name)
    effects, data = result.effects(by="x0"), design.data
    truth = pd.Series(slopes(data.g, data.t, data.x)).groupby(data.x[:, 0]).mean().to_numpy()
    assert list(effects) == ["group", "effect", "low", "high"]
    assert effects["group"].tolist() == [0, 1, 2]
    margin = (effects["high"] - effects["low"]) / 2
    assert (abs(effects["effect"] - truth) < 1.5 * margin).all() and (margin < 0.5).all()


def test_the_band_holds_the_curve_that_is_drawn_and_is_saved(tmp_path):
    design, result = analysed("three instruments")
    curve, by_quartile = result.dose_response, result.effects("x1")
    truth = true_curve(design, curve["treatment"])
    for values in (curve["outcome"], truth):
        assert ((curve["low"] <= values) & (values <= curve["high"])).all()
    result.save(tmp_path / "result.viv")
    loaded = viv.load(tmp_path / "result.viv")
    pd.testing.assert_frame_equal(loaded.effects("x1"), by_quartile)
    pd.testing.assert_frame_equal(loaded.effects("x0"), result.effects("x0"))
    with pytest.raises(viv.InputError, match="estimate again"):
        loaded.effects("x2")
    with pytest.raises(viv.InputError, match="Unknown covariate 'y'"):
        result.effects("y")


@pytest.mark.usefixtures("single_fit")
def test_a_generated_instrument_widens_the_band():
    design, result = analysed("generated instrument, varying effect")
    table, roles = design.table()
    as_given = viv.estimate(table.assign(w=result.instrument), **roles | {"instruments": ["w"]})
    grid = np.array([-3.0, 3.0])
    (low, high), known = (each.response.uncertainty.band(grid) for each in (result, as_given))
    assert np.all((low <= true_curve(design, grid)) & (true_curve(design, grid) <= high))
    assert np.all(high - low > 1.2 * (known[1] - known[0]))


def test_a_weak_instrument_gets_no_band():
    def useless(table):
        return table.assign(z0=np.random.default_rng(0).normal(size=len(table)))

    result = analysed("binary treatment", change=useless)[1]
    assert np.isinf(result.dose_response[["low", "high"]]).all(axis=None)
    assert result.effects("x0")["effect"].isna().all()


def test_a_group_that_the_instrument_does_not_move_gets_no_figure():
    def refusing(table):
        return table.assign(t=table["t"].where(table["x0"] > 0, np.roll(table["t"], 1)))

    effects = analysed("binary treatment", change=refusing)[1].effects("x0")
    assert np.isinf(effects["high"]).tolist() == [True, False, False]


def test_a_number_is_cut_in_quartiles():
    labels, members = grouped(pd.Series(np.arange(101.0)))
    assert labels[:2] == ["0 to 25", "25 to 50"] and members.sum(axis=0).tolist() == [
        26,
        25,
        25,
        25,
    ]


def test_the_ensemble_halves_the_papers_best_error_on_demands():
    data = Demands().replication(100)
    sample = data.train.sample
    model = Ensemble().fit(sample.y, sample.t, z=data.train.truth.z, x=sample.x)
    assert score(lambda t, x: model.predict(t, x=x), data)["mse_in"] < 0.046


def test_the_sparse_member_finds_an_effect_that_is_proportional_to_the_level():
    data = Demands().replication(100)
    sample = data.train.sample
    model = SparseControl().fit(sample.y, sample.t, z=data.train.truth.z, x=sample.x)
    assert score(lambda t, x: model.predict(t, x=x), data)["mse_do"] < 0.008


def test_the_ensemble_drops_a_control_function_whose_assumption_fails():
    """U moves T by more where the instrument is large, so no function of V stands in for it."""
    rng = np.random.default_rng(100)
    z, u = rng.uniform(-2, 2, 8000), rng.normal(size=8000)
    t = z + (z + 0.5) * u
    y, grid = t + 3 * u, np.linspace(-2, 3, 11)
    errors = [
        np.abs(model.fit(y, t, z=z).predict(grid) - grid).mean()
        for model in (SparseControl(), Ensemble())
    ]
    assert errors[0] > 0.3 and errors[1] < 0.6 * errors[0]


@pytest.mark.parametrize("coin", [False, True])
def test_a_slope_that_follows_the_treatments_level_is_no_bend(coin):
    covered = []
    for seed in range(100, 104):
        rng = np.random.default_rng(seed)
        x, z, u, v = rng.normal(size=(4, 4000))
        z = np.sign(z) if coin else z
        t = 3 * x + z + 0.7 * (u + v)
        y = (0.5 + 0.15 * x) * t + 0.5 * np.tanh(t) + u + rng.normal(size=4000)
        roles = {"outcome": "y", "treatment": "t", "covariates": "x", "instruments": "z"}
        result = viv.estimate(pd.DataFrame({"y": y, "t": t, "x": x, "z": z}), **roles)
        grid = np.linspace(-6, 6, 13)
        (low, high), truth = result.response.uncertainty.band(grid), 0.5 * (grid + np.tanh(grid))
        covered.append(np.all((low <= truth) & (truth <= high)))
    assert sum(covered) >= 3
