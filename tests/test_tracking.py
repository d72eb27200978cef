"""What MLflow holds while a cell runs, and afterwards."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import requests

import viv
from viv.data import Demands
from viv.pipeline import relocation
from viv.pipeline.store import Store

pytestmark = pytest.mark.usefixtures("undrawn")
RUN = sys.executable, Path(__file__).parents[1] / "run.py"
SMALL = "dataset.n=300", "generator.steps=40", "backbone=poly2sls"


def test_the_next_command_closes_the_runs_of_a_crashed_machine(cli, runs, tmp_path):
    store = Store(tmp_path / "outputs")
    for owner in ("dead", "elsewhere"):
        store.client.create_run(store.experiment, tags={"owner": owner})
    (store.owners / "dead").touch()
    statuses = {run.data.tags["owner"]: run.info.status for run in runs()}
    assert statuses == {"dead": "KILLED", "elsewhere": "RUNNING"}


def test_each_cell_holds_its_fitted_models(cli, runs, tmp_path):
    assert cli("-m", *SMALL, "backbone=poly2sls,kerneliv")[0] == 0
    store, sample = Store(tmp_path / "outputs"), Demands(n=300).replication(0).train.sample
    for run in runs():
        generator, backbone = (
            viv.load(store.client.download_artifacts(run.info.run_id, f"{role}.viv"))
            for role in ("generator", "backbone")
        )
        z = generator.transform(sample.y, sample.t, x=sample.x)
        again = type(backbone)().fit(sample.y, sample.t, z=z, x=sample.x)
        np.testing.assert_allclose(backbone.predict(0, x=sample.x), again.predict(0, x=sample.x))


def test_no_model_of_a_users_own_file_is_uploaded(cli, runs, sales, tmp_path):
    sales.to_csv("sales.csv")
    own = "dataset.path=sales.csv", "dataset.treatment=price", "dataset.hidden=age"
    assert cli("dataset=planted", *own, "generator=giv", "backbone=kerneliv")[0] == 0
    assert runs()[0].info.status == "FINISHED" and not list(tmp_path.rglob("*.viv"))


def test_a_moved_folder_keeps_its_runs_even_if_the_move_is_interrupted(cli, runs, monkeypatch):
    def copy_and_stop(*arguments):
        copy(*arguments)
        raise KeyboardInterrupt

    cli("-m", *SMALL, "seed=0,1")
    before, copy = runs(), relocation._copy
    shutil.move("outputs", "moved")
    with monkeypatch.context() as patch:
        patch.setattr(relocation, "_copy", copy_and_stop)
        assert cli("task=report", "output_dir=moved")[0] == 130
    assert "2 already finished" in cli("-m", *SMALL, "seed=0,1", "output_dir=moved")[1]
    store = Store(Path("moved").resolve())
    for old, new in zip(before, store.runs(), strict=True):
        assert (new.data.params, new.data.metrics) == (old.data.params, old.data.metrics)
        assert len(store.client.get_metric_history(new.info.run_id, "viv/val_loss")) == 20
        assert store.read(new.info.run_id, "curve.png")
    assert not Path("outputs").exists()


def test_the_ui_says_when_it_is_ready(cli, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("MLFLOW_PORT", str(taken.getsockname()[1]))
        assert "Set MLFLOW_PORT" in cli("task=ui")[1]
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with subprocess.Popen([*RUN, "task=ui"], stdout=subprocess.PIPE, text=True) as command:
        try:
            address = next(line for line in command.stdout if "ready" in line).split()[-1]
            assert requests.get(address, timeout=10).ok
        finally:
            command.terminate()
    assert address.endswith("/runs?workflowType=machine_learning")
