import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from methods import METHODS, example, output

import viv
from viv import storage
from viv.backbones import Linear2SLS

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_result_comes_back_whole(sales, tmp_path):
    result = viv.estimate(
        sales,
        outcome="sales",
        treatment="price",
        covariates=["income", "age", "segment"],
        progress=False,
    )
    result.save(tmp_path / "result.viv")
    loaded = viv.load(tmp_path / "result.viv")
    assert loaded.summary() == result.summary() and loaded.interval == result.interval
    for name in ("checks", "sensitivity", "dose_response"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name))
    np.testing.assert_array_equal(loaded.instrument, result.instrument)
    np.testing.assert_array_equal(loaded.predict(sales), result.predict(sales))


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_files_of_every_format_version_open(version, tmp_path):
    """Each fixture holds a result and every estimator, with their outputs when it was written."""
    kept = viv.load(FIXTURES / f"format{version}.viv")
    data = example(rows=20, seed=101)
    for model, expected in kept.estimators:
        np.testing.assert_allclose(output(model, data), expected, atol=1e-4)
    assert version < storage.FORMAT_VERSION or {type(model) for model, _ in kept.estimators} == set(
        METHODS
    )
    np.testing.assert_allclose(
        kept.result.predict(data["x"].assign(t=data["t"])), kept.predictions, atol=1e-4
    )
    kept.result.report(tmp_path / "page.html")
    assert kept.result.verdict.upper() in kept.result.summary()


def forged(path, version=1, content=None, **arrays):
    manifest = json.dumps({"version": version, "object": content}).encode()
    with path.open("wb") as file:
        np.savez(file, manifest=np.frombuffer(manifest, np.uint8), **arrays)
    return path


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_runs_no_code(tmp_path):
    payload = Payload(tmp_path / "ran")
    (tmp_path / "pickled").write_bytes(pickle.dumps(payload))
    inside = forged(tmp_path / "inside", content={"array": "a"}, a=np.array([payload]))
    named = forged(tmp_path / "named", content={"class": "subprocess.Popen", "state": {}})
    for path in (tmp_path / "pickled", inside, named):
        with pytest.raises(viv.InputError):
            viv.load(path)
    assert not payload.path.exists()


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    with pytest.raises(viv.InputError, match="Upgrade"):
        viv.load(forged(tmp_path / "new", version=storage.FORMAT_VERSION + 1))


def test_a_failed_save_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model.viv").write_text("old")
    model = Linear2SLS()
    model.extra_ = object()
    with pytest.raises(viv.InputError, match="cannot be saved"):
        model.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
