"""Hands a sweep to one of Hydra's launchers, such as submitit's for Slurm."""

import os
import pickle
import subprocess
import time
from dataclasses import dataclass
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any

from hydra.plugins.launcher import Launcher

from viv.errors import InputError
from viv.pipeline.cells import Keyed
from viv.pipeline.execute import run_batch
from viv.pipeline.faults import GO_ON, machine_fault

# Seconds between two looks at the queue.
POLL = 10.0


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
        if self._is_slurm and uri.startswith(("sqlite", "file")):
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
        with ThreadPool(1) as waiting:  # its thread does not keep the command alive
            launched = waiting.apply_async(
                self.launcher.launch, ([[f"+shard='{shard}'"] for shard in shards], 0)
            )
            self._wait(launched)
        if unfinished := sum(shard.exists() for shard in shards):
            raise InputError(self._fault(launched, unfinished, count))

    @property
    def _is_slurm(self) -> bool:
        return "Slurm" in type(self.launcher).__name__

    @property
    def _logs(self) -> Path:
        """The folder that has one for each of submitit's jobs."""
        folder = getattr(self.launcher, "params", {}).get("submitit_folder", self.folder)
        return Path(folder.partition("%")[0]).resolve()

    def _wait(self, launched: AsyncResult[Any]) -> None:
        """The launcher stops at the first job that dies, or on a cluster without accounting
        waits for it for ever. So on Slurm it is the queue that says when all have ended."""
        while True:
            launched.wait(POLL)
            jobs = [path.name.partition("_")[0] for path in self._logs.rglob("*_submission.sh")]
            if not (self._is_slurm and jobs):
                if launched.ready():
                    return None
            elif (launched.ready() and launched.successful()) or not _is_queued(jobs):
                return launched.wait(POLL)
            elif launched.ready():
                time.sleep(POLL)

    def _fault(self, launched: AsyncResult[Any], unfinished: int, count: int) -> str:
        cause = "perhaps cancelled, or out of time or memory"
        try:
            for job in launched.get(0) if launched.ready() else []:
                _ = job.return_value  # raises what the job raised
        except Exception as error:
            if fault := machine_fault(error):
                return fault
            cause = " ".join(str(error).split())[:200]
        return (
            f"{unfinished} of {count} cluster jobs did not finish ({cause}). Their logs are in "
            f"{self._logs}. {GO_ON}"
        )


def _is_queued(jobs: list[str]) -> bool:
    """A controller that does not answer says nothing of the jobs, so they count as queued."""
    command = ["squeue", "--noheader", "--format=%i", f"--jobs={','.join(jobs)}"]
    asked = subprocess.run(command, capture_output=True, text=True, check=False)
    return "Invalid job id" not in asked.stderr and bool(asked.returncode or asked.stdout.strip())


def run_shard(path: str) -> None:
    """Removing the file marks the job as finished."""
    batches, output, redo_before = pickle.loads(Path(path).read_bytes())
    for batch in batches:
        run_batch(batch, output, redo_before)
    Path(path).unlink()
