import os

# The tests run two at a time, so more threads would only compete.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import gc
import shutil
import signal
import sys
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from viv.data.designs import Design
from viv.pipeline.startup import importing

# By default the collector runs so often that it takes 2% of the time.
gc.set_threshold(50_000)
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting the tests imports the libraries, which gains as much as in the command."""
    with importing():
        return (yield)


@pytest.fixture
def outside():
    """The path of a file of outside data."""

    def find(name):
        folder = os.environ.get("VIV_DATA_DIR")
        if not folder or not Path(folder, name).exists():
            pytest.skip(f"{name} is not in VIV_DATA_DIR")
        return Path(folder, name)

    return find


@pytest.fixture
def sales():
    """An identified table in raw units, where the effect of price is -25."""
    rng = np.random.default_rng(100)
    data = Design("identified", 1500).simulate(rng)
    segment = rng.choice(["north", "south", "café"], 1500)
    return pd.DataFrame(
        {
            "sales": (1000 + 50 * data.y + 30 * (segment == "north")).round(2),
            "price": (20 + 2 * data.t).round(2),
            "income": (100 + 10 * data.x[:, 0]).round(1),
            "age": (40 + 5 * data.x[:, 1]).round(1),
            "segment": segment,
            "member": rng.random(1500) < 0.4,
            "cost": data.z[:, 0].round(4),
        }
    )


@pytest.fixture
def single_fit():
    """Spares a test that is not about the verdict the five further fits that vet an answer."""
    from methods import unvetted

    with unvetted():
        yield


@pytest.fixture
def undrawn(monkeypatch):
    """Spares a test that is not about figures their rendering. They are still put together."""
    monkeypatch.setattr("viv.reporting.figures.png", lambda *_, **__: b"not drawn")


@pytest.fixture(scope="session", autouse=True)
def plugins_listed_once():
    """For each Trainer, Lightning would read the entry points of every installed package."""
    with pytest.MonkeyPatch.context() as patch:
        if registry := sys.modules.get("lightning_fabric.utilities.registry"):
            patch.setattr(registry, "entry_points", cache(entry_points))
        yield


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """A copy is far quicker than MLflow's migrations, which commands in other processes run."""
    from viv.pipeline import store

    store._prepare(path := tmp_path_factory.mktemp("store") / "mlflow.db")
    return path


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, empty_database):
    """Runs the command in this process, in a scratch folder. Returns its status and output."""
    from viv.pipeline import store
    from viv.pipeline.cli import main

    def prepare(database, original=store._prepare):
        if not database.exists():
            shutil.copy(empty_database, database)
        original(database)

    monkeypatch.setattr(store, "_prepare", prepare)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(sys, "argv", ["viv"])
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        try:
            main(
                list(arguments) if {"--help", "--cfg"} & {*arguments} else [*arguments, "workers=1"]
            )
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def runs(tmp_path):
    """The runs in the scratch folder's store, newest first."""
    from viv.pipeline.store import Store

    return lambda folder="outputs": Store(tmp_path / folder).runs()
