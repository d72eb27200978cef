"""The MLflow store: one run for each cell."""

import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run
from mlflow.exceptions import MlflowException

from viv.errors import InputError
from viv.fitting import Curves
from viv.pipeline.cells import Cell
from viv.pipeline.fingerprints import versions
from viv.storage import replacing

EXPERIMENT = "viv"
BATCH = 800


@dataclass
class Record:
    """What a cell produced. `error` holds the traceback if it failed."""

    started: float = field(default_factory=time.time)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    error: str = ""


class Store:
    """SQLite under `folder`, or whatever MLFLOW_TRACKING_URI names."""

    def __init__(self, folder: Path) -> None:
        try:
            (folder / "cache").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"output_dir {folder} cannot be written: {error.strerror}.") from None
        self.folder, given = folder, os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = given or f"sqlite:///{folder / 'mlflow.db'}"
        self.artifacts = (
            None if self.uri.startswith(("http", "databricks")) else (folder / "artifacts").as_uri()
        )
        try:
            with FileLock(folder / "cache" / "store.lock"):
                if not given:
                    self._prepare(folder / "mlflow.db")
                self.client = MlflowClient(self.uri)
                self.experiment = self._experiment()
        except MlflowException as error:
            raise InputError(f"The MLflow store cannot be opened: {error.message}") from None

    def runs(self, instrument: str | None = None) -> list[Run]:
        """All runs, or those that share an instrument, newest first."""
        query = f"tags.instrument = '{instrument}'" if instrument else ""
        found: list[Run] = []
        token = None
        while True:
            page = self.client.search_runs(
                [self.experiment], query, max_results=5000, page_token=token
            )
            found += page
            if not (token := page.token):
                return found

    def log(self, cell: Cell, record: Record) -> Run:
        """Create the run only now that the work is done, so that it is RUNNING for an instant."""
        tags = record.tags | {
            "variant": cell.variant,
            "versions": json.dumps(versions()),
            "mlflow.source.git.commit": _commit(),
        }
        tags |= {f"{role}_id": part.identity for role, part in cell.parts.items()}
        files = record.files | {"config.yaml": cell.config().encode()}
        if record.error:
            tags["error"] = record.error.strip().splitlines()[-1][:1000]
            files["traceback.txt"] = record.error.encode()
        run = self.client.create_run(self.experiment, int(1000 * record.started), tags, cell.label)
        run_id, now = run.info.run_id, int(1000 * time.time())
        metrics = [Metric(name, value, now, 0) for name, value in record.metrics.items()]
        metrics += [
            Metric(name, value, now, step)
            for name, curve in record.curves.items()
            for step, value in curve
        ]
        params = [Param(name, str(value)[:5000]) for name, value in cell.params.items()]
        for start in range(0, len(metrics) or 1, BATCH):
            self.client.log_batch(run_id, metrics[start : start + BATCH], [] if start else params)
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            self.client.log_artifacts(run_id, folder)
        self.client.set_terminated(run_id, "FAILED" if record.error else "FINISHED")
        return run

    def discard(self, run: Run) -> None:
        """MLflow keeps a deleted run, and its UI can restore it."""
        if run.info.status == "RUNNING":
            self.client.set_terminated(run.info.run_id, "KILLED")
        self.client.delete_run(run.info.run_id)

    def read(self, run_id: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self.client.download_artifacts(run_id, name, folder)).read_bytes()

    def _prepare(self, database: Path) -> None:
        """Build a new database under another name, since an interrupted build leaves a broken
        file. In an old one, follow the artifacts if the folder has moved: MLflow stores their
        absolute paths."""
        if not database.exists():
            with replacing(database) as draft:
                MlflowClient(f"sqlite:///{draft}").search_experiments()
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            moved = connection.execute(
                "SELECT experiment_id, artifact_location FROM experiments WHERE name = ? AND "
                "artifact_location != ?",
                (EXPERIMENT, self.artifacts),
            )
            for experiment, old in moved.fetchall():
                connection.execute(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    (self.artifacts, experiment),
                )
                connection.execute(
                    "UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?) WHERE "
                    "experiment_id = ?",
                    (old, self.artifacts, experiment),
                )

    def _experiment(self) -> str:
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment is None:
            # The tag makes the UI open on runs and not on its pages for language models.
            return self.client.create_experiment(
                EXPERIMENT, self.artifacts, {"mlflow.experimentKind": "custom_model_development"}
            )
        if experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


@cache
def _commit() -> str:
    """The commit of the checkout that viv runs from, if it does."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return "none"
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return (
        subprocess.run(
            command, cwd=root, capture_output=True, text=True, check=False
        ).stdout.strip()
        or "none"
    )
