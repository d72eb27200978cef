"""The MLflow store."""

import os
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Run
from sqlalchemy import URL, NullPool, create_engine, inspect

from viv.errors import InputError
from viv.pipeline import relocation
from viv.storage import replacing

EXPERIMENT = "viv"


class Store:
    """SQLite under `folder`, or whatever MLFLOW_TRACKING_URI names.

    A process that has a run open holds a lock in `owners`, which the system frees if it dies.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.owners = folder, folder / "cache" / "owners"
        try:
            self.owners.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"output_dir {folder} cannot be written: {error.strerror}.") from None
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.uri = given or _sqlite(folder / "mlflow.db")
        self.artifacts = (
            None if self.uri.startswith(("http", "databricks")) else (folder / "artifacts").as_uri()
        )
        with FileLock(folder / "cache" / "store.lock"):
            if not given:
                _prepare(folder / "mlflow.db")
            self.client = MlflowClient(self.uri)
            self._open_experiment(movable=not given)
        self.close_orphans()

    def runs(self, query: str = "", experiment: str | None = None) -> list[Run]:
        """Those that match one of MLflow's filter strings, newest first."""
        found: list[Run] = []
        token = None
        while True:
            page = self.client.search_runs(
                [experiment or self.experiment], query, max_results=5000, page_token=token
            )
            found += page
            if not (token := page.token):
                return found

    def discard(self, run: Run) -> None:
        """MLflow keeps a deleted run, and its UI can restore it."""
        if run.info.status == "RUNNING":
            self.client.set_terminated(run.info.run_id, "KILLED")
        self.client.delete_run(run.info.run_id)

    def close_orphans(self, patience: float = 0) -> None:
        """Mark the runs of dead processes as KILLED."""
        for path in list(self.owners.iterdir()):
            try:
                with FileLock(path, timeout=patience):
                    for run in self.runs(f"tags.owner = '{path.name}' and status = 'RUNNING'"):
                        self.client.set_terminated(run.info.run_id, "KILLED")
                path.unlink(missing_ok=True)
            except Timeout:
                continue
            except BaseException:
                path.touch()  # releasing the lock may have removed it
                raise

    def read(self, run_id: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self.client.download_artifacts(run_id, name, folder)).read_bytes()

    def _open_experiment(self, movable: bool) -> None:
        experiment = self.client.get_experiment_by_name(EXPERIMENT)
        if experiment and experiment.lifecycle_stage == "deleted":
            self.client.restore_experiment(experiment.experiment_id)
        if experiment and movable and experiment.artifact_location != self.artifacts:
            relocation.set_aside(self, experiment)
            experiment = None
        # The tag makes the UI open on runs and not on its pages for language models.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        self.experiment: str = (
            experiment.experiment_id
            if experiment
            else self.client.create_experiment(EXPERIMENT, self.artifacts, tags)
        )
        if movable:
            relocation.bring_over(self)


def _sqlite(database: Path) -> str:
    return URL.create("sqlite", database=str(database)).render_as_string()


def _prepare(database: Path) -> None:
    """A new one is built under another name, since an interrupted build leaves a broken file.
    An old one is opened once, since MLflow would try a damaged one again for minutes."""
    if database.exists():
        inspect(create_engine(_sqlite(database), poolclass=NullPool)).get_table_names()
    else:
        # MLflow keeps its file open, and Windows cannot rename an open file, so it is copied.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            MlflowClient(_sqlite(built := Path(scratch, "new.db"))).search_experiments()
            with replacing(database) as draft:
                shutil.copy(built, draft)
