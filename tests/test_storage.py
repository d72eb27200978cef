import io
import json
import pickle
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods import example, output

import viv
from viv import storage
from viv.backbones import Linear2SLS
from viv.storage import objects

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
    tables = "checks sensitivity dose_response estimates coefficients bounds rehearsal"
    for name in tables.split():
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
    np.testing.assert_allclose(
        kept.result.predict(data["x"].assign(t=data["t"])), kept.predictions, atol=1e-4
    )
    kept.result.report(tmp_path / "page.html")
    assert kept.result.verdict.upper() in kept.result.summary()


def test_the_newest_fixture_holds_every_declared_tag():
    """Loading demands every declared field, so a change of the format cannot go unnoticed."""
    viv.load(path := FIXTURES / f"format{storage.FORMAT_VERSION}.viv")
    with np.load(path) as arrays:
        tags = set(re.findall(r'"class": "(.*?)"', arrays["manifest"].tobytes().decode()))
    ours = {
        tag
        for tag, (cls, *_) in objects._DEFINITIONS.items()
        if cls._declared and "viv." in str(cls)
    }
    assert tags == ours - {"viv encoders"} | {"methods.Fixture"}  # that one is only migrated to


def test_other_kinds_of_version_1_files_open_and_can_be_saved_again(tmp_path):
    """Results with instruments, clusters, no covariates, no answer and an unverified generator;
    Lewbel's other forms; and a generator that was never fitted."""
    viv.load(FIXTURES / "format1_more.viv").save(tmp_path / "again.viv")
    kept, data = viv.load(tmp_path / "again.viv"), example(rows=20, seed=101)
    rows = data["x"].assign(t=data["t"], flag=data["t"] > 0)
    for result, expected in kept.result:
        with warnings.catch_warnings(action="ignore"):
            np.testing.assert_allclose(result.predict(rows), expected, atol=1e-4)
        result.report(tmp_path / "page.html")
    assert [result.method for result, _ in kept.result] == ["2sls", "2sls", "none", "uas"]
    assert "clustered by shop" in kept.result[0][0].summary()
    *fitted, (unfitted, _) = kept.estimators
    for model, expected in fitted:
        np.testing.assert_allclose(output(model, data), expected, atol=1e-4)
        assert model.answer_.interval[0] < 2 < model.answer_.interval[1]
    assert unfitted.components == 2


@pytest.fixture(scope="module", params=range(1, storage.FORMAT_VERSION + 1))
def saved(request):
    return (FIXTURES / f"format{request.param}.viv").read_bytes()


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_an_input_error_or_harmless(saved, tmp_path_factory, place, flip, cut):
    content, at = bytearray(saved), int(place * len(saved))
    content[at] ^= flip
    (path := tmp_path_factory.mktemp("damage") / "a.viv").write_bytes(
        content[:at] if cut else content
    )
    try:
        viv.load(path)
    except viv.InputError:
        return
    with np.load(path) as found, np.load(io.BytesIO(saved)) as original:
        assert all(found[name].tobytes() == original[name].tobytes() for name in original)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"slopes_"', '"slope"'), ('"version": ', '"version": "a", "b": '), ('"array"', '"tuple"')],
)
def test_an_edited_manifest_is_damage(saved, tmp_path, old, new):
    with np.load(io.BytesIO(saved)) as archive:
        arrays = dict(archive)
    edited = arrays["manifest"].tobytes().replace(old.encode(), new.encode())
    np.savez(tmp_path / "a.npz", **arrays | {"manifest": np.frombuffer(edited, np.uint8)})
    with pytest.raises(viv.InputError, match="damaged"):
        viv.load(tmp_path / "a.npz")


def define(module, name, **options):
    return type(name, (storage.Storable,), {"__module__": module}, **options)


def test_classes_of_one_name_stay_apart(tmp_path):
    first, second = define("lab.first", "Model"), define("lab.second", "Model")
    storage.write([first(), second()], tmp_path / "both.viv")
    assert [type(each) for each in viv.load(tmp_path / "both.viv")] == [first, second]
    old = forged(tmp_path / "old.viv", content={"class": "lab.Model", "state": {"dict": []}})
    with pytest.raises(viv.InputError, match=r"any of lab\.first\.Model, lab\.second\.Model"):
        viv.load(old)
    with pytest.raises(viv.InputError, match=r"'backbone/linear2sls' belongs to viv\."):
        define("lab.third", "Linear2SLS", tag="backbone/linear2sls")


def test_a_moved_class_is_found_and_a_redefined_one_is_announced(tmp_path):
    moved = define("notebook.inner", "Model")
    old = forged(tmp_path / "old.viv", content={"class": "notebook.Model", "state": {"dict": []}})
    assert type(viv.load(old)) is moved
    newest = define("notebook.inner", "Model")
    with pytest.warns(UserWarning, match="defined more than once"):
        assert type(viv.load(old)) is newest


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
    named = forged(tmp_path / "named", content={"class": "subprocess.Popen", "state": {"dict": []}})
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
