"""Hands a sweep to one of Hydra's launchers, such as submitit's for Slurm."""

import os
import pickle
from dataclasses import dataclass
from pathlib import Path

from hydra.plugins.launcher import Launcher

from viv.errors import InputError
from viv.pipeline.cells import Keyed
from viv.pipeline.execute import run_batch


@dataclass(frozen=True)
class Cluster:
    """Each job gets several batches, so that they share its imports and the array stays small."""

    launcher: Launcher
    folder: str
    max_jobs: int

    def __post_init__(self) -> None:
        if self.max_jobs < 1:
            raise InputError("hydra.sweeper.max_jobs must be at least 1.")
        uri = os.environ.get("MLFLOW_TRACKING_URI") or "sqlite"
        if "Slurm" in type(self.launcher).__name__ and uri.startswith(("sqlite", "file")):
            raise InputError(
                "A sweep on Slurm needs an MLflow server, because SQLite is not safe on a shared "
                "disk. Start `mlflow server` and set MLFLOW_TRACKING_URI to its address."
            )

    def run(self, batches: list[list[Keyed]], output: Path, redo_before: float) -> None:
        count = min(self.max_jobs, len(batches))
        folder = Path(self.folder).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        shards = [folder / f"shard{index}.pickle" for index in range(count)]
        for index, shard in enumerate(shards):
            shard.write_bytes(pickle.dumps((batches[index::count], output, redo_before)))
        for job in self.launcher.launch(
            [[f"+shard='{shard}'"] for shard in shards], initial_job_idx=0
        ):
            _ = job.return_value  # raises what the job raised


def run_shard(path: str) -> None:
    batches, output, redo_before = pickle.loads(Path(path).read_bytes())
    for batch in batches:
        run_batch(batch, output, redo_before)
