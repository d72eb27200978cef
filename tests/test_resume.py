"""Real sweeps, in processes of their own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from viv.pipeline.store import Store

RUN = Path(__file__).parents[1] / "run.py"
GRID = (
    "-m",
    "dataset.n=500",
    "generator=naive,trueiv",
    "backbone=nn2sls,linear2sls",
    "seed=range(3)",
)


def start(folder, *overrides):
    environment = {
        name: value for name, value in os.environ.items() if name != "MLFLOW_TRACKING_URI"
    }
    return subprocess.Popen(
        [sys.executable, RUN, *GRID, *overrides, "workers=2"],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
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
    store = Store(tmp_path / "outputs")
    with start(tmp_path) as sweep:
        next(line for line in sweep.stdout if line.startswith("[2/12]"))
        send(sweep.pid, number)
        # The pipe closes only when the workers have gone too.
        assert "Traceback" not in sweep.communicate(timeout=60)[0]
    assert sweep.returncode == status
    assert number == signal.SIGKILL or not store.runs("status = 'RUNNING'")
    before = [run for run in runs() if run.info.status == "FINISHED"]
    assert 2 <= len(before) < 12
    # A crash, and then a deleted cache, leave a run like this one.
    store.client.create_run(store.experiment, tags=before[0].data.tags)
    assert cli(*GRID)[0] == 0
    assert_complete(runs())
    assert {run.info.run_id for run in before} <= {run.info.run_id for run in runs()}


def test_two_sweeps_can_start_at_once_on_a_new_store(runs, tmp_path):
    for sweep in [start(tmp_path, "backbone=poly2sls,linear2sls") for _ in range(2)]:
        output = sweep.communicate(timeout=240)[0]
        assert sweep.returncode == 0, output
    assert_complete(runs())
