"""A fault of the machine gets one line, quickly, and loses nothing."""

import errno
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from commands import eventually
from sqlalchemy import Pool, event

from viv.pipeline import cluster, execute, ui

pytestmark = pytest.mark.usefixtures("undrawn")
GRID = "-m", "dataset.n=200", "generator=giv", "backbone=linear2sls", "seed=0,1,2"


def stopped(result, message):
    status, output = result
    return status == 2 and message in output.splitlines()[-1] and "Traceback" not in output


def before_the_second_cell(monkeypatch, action):
    fill, calls = execute._fill, []

    def spoiled(*arguments):
        calls.append(None)
        if len(calls) == 2:
            action()
        fill(*arguments)

    monkeypatch.setattr(execute, "_fill", spoiled)


def test_a_server_that_is_down_or_dies(cli, tmp_path, monkeypatch, empty_database):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    database = f"sqlite:///{shutil.copy(empty_database, tmp_path / 'server.db')}"
    no_pauses = {f"MLFLOW_HTTP_REQUEST_BACKOFF_{each}": "0" for each in ("FACTOR", "JITTER")}
    for name, value in (ui.LEAN | no_pauses | {"no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--port", str(port)]
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert stopped(cli(*GRID), "does not answer")
        patch.delenv("MLFLOW_TRACKING_URI")
        with subprocess.Popen([*command, "--backend-store-uri", database]) as server:

            def die():
                server.terminate()
                eventually(lambda: not ui._answers(port))

            try:
                eventually(lambda: ui._answers(port))
                patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
                before_the_second_cell(patch, die)
                assert stopped(cli(*GRID), "does not answer")
            finally:
                server.terminate()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", database)
    statuses = [run.info.status for run in execute.Store(tmp_path / "outputs").runs()]
    assert statuses == ["KILLED", "FINISHED"]


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk(cli, monkeypatch, number):
    def fail():
        raise OSError(number, errno.errorcode[number])

    before_the_second_cell(monkeypatch, fail)
    assert stopped(cli(*GRID), errno.errorcode[number])
    assert "1 already finished" in cli(*GRID)[1]


@pytest.mark.skipif(os.name != "posix", reason="Slurm's commands are shell scripts here")
@pytest.mark.parametrize("accounting", ["exit 1", "printf 'JobID|State\\n7|OUT_OF_MEMORY'"])
def test_a_slurm_job_that_dies(cli, tmp_path, monkeypatch, accounting):
    """A stand-in for Slurm takes the job, shows it in the queue once, and loses it."""
    commands = {
        "sbatch": "echo Submitted batch job 7",
        "squeue": "test -e asked || { touch asked; echo 7; }",
        "sacct": accounting,
        "srun": "true",
    }
    for name, script in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(cluster, "POLL", 0.2)
    monkeypatch.setattr(cluster.Cluster, "__post_init__", lambda _: None)  # it asks for a server
    cli(*GRID, "seed=0")
    result = cli(*GRID, "hydra/launcher=slurm", "hydra.sweeper.max_jobs=1")
    assert stopped(result, "1 of 1 cluster jobs did not finish")
    assert "1 already finished" in cli(*GRID)[1]


def test_a_disk_that_fills_under_the_database(cli, monkeypatch):
    """SQLite itself is told that it has no more room."""

    def cap(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    before_the_second_cell(monkeypatch, lambda: event.listen(Pool, "checkout", cap))
    result = cli(*GRID, "seed=range(9)")
    event.remove(Pool, "checkout", cap)
    assert stopped(result, "disk is full") and "SQL:" not in result[1]
    shutil.copytree("outputs", "roomy")
    status, output = cli(*GRID, "output_dir=roomy")
    assert status == 0 and "0 already finished" not in output


def test_a_truncated_database_is_left_alone(cli):
    cli(*GRID)
    shutil.copytree("outputs", "copy")
    (path := Path("copy/mlflow.db")).write_bytes(content := path.read_bytes()[:50_000])
    assert stopped(cli(*GRID, "output_dir=copy"), "database is damaged")
    assert path.read_bytes() == content


def test_deleted_artifacts_and_a_corrupt_cache_cost_no_result(cli, runs, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    cli(*GRID)
    shutil.rmtree("outputs/artifacts")
    for path in Path("outputs/cache/instruments").glob("*.npz"):
        path.write_bytes(path.read_bytes()[:100])
    status, output = cli(*GRID, "backbone=linear2sls,poly2sls")
    assert status == 0 and "3 already finished" in output and "artifacts are gone" in output
    assert [run.info.status for run in runs()] == ["FINISHED"] * 6
    assert "needs an MLflow server" in cli(*GRID, "hydra/launcher=slurm")[1]


def test_an_interrupted_redo_goes_on(cli, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    cli(*GRID)
    before_the_second_cell(monkeypatch, interrupt)
    assert cli(*GRID, "redo=true")[0] == 130
    assert "1 already finished" in cli(*GRID, "redo=true")[1]
    assert "0 already finished" in cli(*GRID, "redo=true")[1]


def test_a_column_name_is_no_interpolation(cli, sales):
    sales.rename(columns={"sales": "${seed}", "age": "${x}"}).to_csv("a.csv")
    roles = "dataset.outcome=${seed}", "dataset.treatment=price", "dataset.covariates=[${x},income]"
    given = "dataset.instruments=cost", "backbone=linear2sls"
    status, output = cli("dataset=table", "dataset.path=a.csv", *roles, *given)
    assert status == 0 and "lowers ${seed} by" in output and "${x}, income" in output
