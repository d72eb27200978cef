"""Real sweeps, in processes of their own."""

import os
import signal

import pytest
from commands import eventually, rest_of, running

from viv.pipeline.store import Store

pytestmark = pytest.mark.usefixtures("undrawn")
GRID = (
    "-m",
    "dataset.n=500",
    "generator=naive,trueiv",
    "backbone=nn2sls,linear2sls",
    "seed=range(3)",
)


def assert_complete(runs):
    assert [run.info.status for run in runs] == ["FINISHED"] * 12
    assert len({run.info.run_name for run in runs}) == 12


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
        (os.kill, signal.SIGKILL, -9),
    ],
    ids=["Ctrl-C", "SIGTERM", "kill -9"],
)
def test_a_killed_sweep_resumes(cli, runs, tmp_path, send, number, status):
    store, grid = Store(tmp_path / "outputs"), (*GRID, "backbone.steps=200")
    with running(tmp_path, *grid, "workers=2") as (sweep, output):
        next(line for line in output if line.startswith("[2/12]"))
        send(sweep.pid, number)
        assert "Traceback" not in rest_of(output, seconds=60)
        sweep.join(60)
        assert sweep.exitcode == status
    assert number == signal.SIGKILL or not store.runs("status = 'RUNNING'")
    before = [run for run in runs() if run.info.status == "FINISHED"]
    assert 2 <= len(before) < 12
    # A crash, and then a deleted cache, leave a run like this one.
    store.client.create_run(store.experiment, tags=before[0].data.tags)
    assert cli(*grid)[0] == 0
    assert_complete(runs())
    assert {run.info.run_id for run in before} <= {run.info.run_id for run in runs()}


def test_a_run_shows_its_curves_while_it_trains_and_is_closed_after_a_kill(cli, tmp_path):
    store = Store(tmp_path / "outputs")
    with running(tmp_path, "generator.steps=200", "trainer.max_epochs=100000") as (command, _):
        (run,) = eventually(lambda: store.runs("metrics.`viv/val_loss` > -1000"))
        os.killpg(command.pid, signal.SIGKILL)
    assert run.info.status == "RUNNING" and run.data.params["generator.latent"] == "2"
    assert eventually(lambda: store.runs("status = 'KILLED'"))


def test_two_sweeps_can_start_at_once_on_a_new_store(runs, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    grid = *GRID, "backbone=poly2sls,linear2sls", "workers=2"
    with running(tmp_path, *grid) as first, running(tmp_path, *grid) as second:
        for sweep, output in (first, second):
            said = rest_of(output, seconds=240)
            sweep.join(60)
            assert sweep.exitcode == 0, said
    assert_complete(runs())
