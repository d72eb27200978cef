"""What every generator and backbone must do."""

import logging
import random
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from methods import METHODS, example, fit, make, output

from viv import FitError, InputError
from viv.backbones import NN2SLS, Backbone, DeepIV, Linear2SLS
from viv.generators import VIV, Auto
from viv.learning.training import Neural
from viv.pipeline.defaults import CONF

DATA = example()
ROWS = len(DATA["y"])
every = pytest.mark.parametrize("cls", METHODS, ids=lambda cls: cls.__name__)


@cache
def fitted(cls):
    return fit(cls, DATA)


@every
def test_has_a_config_and_declares_itself(cls):
    role = "backbone" if issubclass(cls, Backbone) else "generator"
    assert (
        f"viv.{role}s.{cls.__name__}" in (CONF / role / f"{cls.__name__.lower()}.yaml").read_text()
    )
    assert role == "backbone" or "not declared" not in (cls.reads, cls.assumes)


@every
def test_seed_zero_repeats_whatever_the_shapes_and_leaves_no_trace(
    cls, capfd, tmp_path, monkeypatch
):
    expected = output(fitted(cls), DATA)
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(5)

    def state():
        legacy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return (
            torch.get_rng_state().tolist(),
            legacy,
            random.getstate(),
            torch.get_num_threads(),
            logging.root.manager.disable,
        )

    before = state()
    columns = {
        "y": DATA["y"][:, None],
        "t": pd.Series(DATA["t"]),
        "z": pd.DataFrame(DATA["z"]),
        "x": DATA["x"].to_numpy(),
    }
    found = output(fit(cls, columns), columns)
    assert found.shape[0] == ROWS and found.ndim == (1 if issubclass(cls, Backbone) else 2)
    np.testing.assert_array_equal(found, expected)
    assert state() == before
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("cls", [cls for cls in METHODS if issubclass(cls, Neural)])
def test_another_seed_gives_another_fit(cls):
    assert not np.array_equal(output(fit(cls, DATA, seed=1), DATA), output(fitted(cls), DATA))


@every
def test_units_do_not_matter(cls):
    x = DATA["x"].assign(size=DATA["x"]["size"] * 1000 + 1000)
    moved = {"y": DATA["y"] * 1000 + 1e6, "t": DATA["t"] * 10 + 1000, "z": DATA["z"] + 1000, "x": x}
    found = output(fit(cls, moved), moved)
    if issubclass(cls, Backbone):
        found = (found - 1e6) / 1000
    np.testing.assert_allclose(found, output(fitted(cls), DATA), atol=0.02)


@pytest.mark.parametrize("cls", [cls for cls in METHODS if cls is not Auto])
def test_binary_treatment_and_boolean_instrument(cls):
    data = DATA | {"t": (DATA["t"] > 0).astype(int), "z": DATA["z"] > 0}
    assert np.isfinite(output(fit(cls, data), data)).all()


@pytest.mark.parametrize("cls", [cls for cls in METHODS if cls is not Auto])
def test_no_covariates_and_several_instruments(cls):
    data = DATA | {"x": None, "z": np.column_stack([DATA["z"], DATA["z"] ** 2, DATA["x"]["age"]])}
    if getattr(cls, "needs_covariates", False):
        with pytest.raises(InputError, match="from covariates"):
            fit(cls, data)
    else:
        assert np.isfinite(output(fit(cls, data), data)).all()


@every
def test_new_rows_are_coded_like_the_old(cls):
    rows = np.flatnonzero(DATA["x"]["kind"] == "c")
    part = {name: DATA[name][rows] for name in "ytz"} | {"x": DATA["x"].iloc[rows, ::-1]}
    found = output(fitted(cls), part)
    if cls is not VIV:  # its instrument is a fresh draw
        np.testing.assert_allclose(found, output(fitted(cls), DATA)[rows], atol=1e-4)
    with pytest.raises(InputError, match=r"'kind'.*'new'"):
        output(fitted(cls), part | {"x": part["x"].assign(kind="new")})


@every
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.r_[np.nan, DATA["y"][1:]]}, "'outcome' has 1 missing"),
        ({"x": DATA["x"].assign(age=np.inf)}, "'age' has an infinite"),
        ({"t": np.ones(ROWS)}, "'treatment' is constant"),
        ({"t": DATA["t"][1:]}, f"{ROWS - 1} rows of treatment"),
        ({"y": pd.Series(DATA["y"])[::-1]}, "different orders"),
        (example(rows=10), "Too few rows"),
    ],
)
def test_bad_input_is_named(cls, change, message):
    with pytest.raises(InputError, match=message):
        fit(cls, DATA | change)


@every
def test_use_before_fit_is_an_error(cls):
    with pytest.raises(InputError, match="not fitted"):
        output(make(cls), DATA)


def test_saved_models_give_the_same_output_in_a_new_process(tmp_path):
    for cls in METHODS:
        fitted(cls).save(tmp_path / f"{cls.__name__}.viv")
    script = (
        "import sys, pathlib, numpy, viv, methods\n"
        "for path in pathlib.Path(sys.argv[1]).glob('*.viv'):\n"
        "    numpy.save(path.with_suffix('.npy'), methods.output(viv.load(path), "
        "methods.example()))\n"
        "assert not {'hydra', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parent, check=True)
    for cls in METHODS:
        np.testing.assert_array_equal(
            np.load(tmp_path / f"{cls.__name__}.npy"), output(fitted(cls), DATA)
        )


def test_effect_takes_numbers_or_arrays():
    model, x = fitted(Linear2SLS), DATA["x"]
    np.testing.assert_allclose(model.effect(t0=0, t1=np.full(ROWS, 3.0), x=x), 3 * model.effect_)


def test_a_rank_error_names_the_columns():
    with pytest.raises(InputError, match="'twice' is collinear with 'age'"):
        fit(Linear2SLS, DATA | {"x": DATA["x"].assign(twice=2 * DATA["x"]["age"])})


def test_batch_norm_works_with_weight_averaging():
    assert np.isfinite(output(fit(NN2SLS, DATA, batch_norm=[0], steps=400), DATA)).all()


def test_a_model_trained_on_a_gpu_predicts_without_one(monkeypatch):
    expected = output(fitted(DeepIV), DATA)
    monkeypatch.setattr(fitted(DeepIV), "accelerator", "cuda")
    np.testing.assert_array_equal(output(fitted(DeepIV), DATA), expected)


def test_a_loss_that_is_not_finite_is_an_error():
    with pytest.raises(FitError, match="not finite"):
        fit(DeepIV, DATA, learning_rate=1e12)


@pytest.mark.parametrize(
    "settings",
    [{"steps": 0}, {"widths": []}, {"loss": "other"}, {"seed": -1}, {"learning_rate": np.nan}],
)
def test_an_impossible_setting_is_refused_on_construction(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        DeepIV(**settings)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("cls", [cls for cls in METHODS if issubclass(cls, Neural)])
def test_training_on_a_gpu_repeats(cls):
    first, second = (output(fit(cls, DATA, accelerator="cuda"), DATA) for _ in range(2))
    np.testing.assert_allclose(first, second, atol=1e-4)
