"""One cell's MLflow run, from before it trains until it ends."""

import json
import shutil
import subprocess
import tempfile
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from filelock import FileLock
from mlflow.entities import Metric, Param, RunTag

from viv.fitting import Curves, listening
from viv.pipeline.cells import Cell
from viv.pipeline.faults import machine_fault
from viv.pipeline.fingerprints import versions
from viv.pipeline.store import Store

# Each call to MLflow costs about as much as an epoch of a small network.
SECONDS_BETWEEN_UPDATES = 1.0
# MLflow's limits on a param or a tag, and on a run's name.
MAX_TEXT, MAX_NAME = 5000, 250


@dataclass
class Record:
    """What a cell produces. Files in `folder` become its artifacts."""

    folder: Path
    metrics: dict[str, float] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    error: Exception | None = None


class LiveCurves:
    """Sends a run the points of its training curves, each once."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store, self.run_id, self.updated = store, run_id, time.monotonic()
        self.waiting: list[Metric] = []
        self.seen: set[tuple[str, int]] = set()

    def add(self, curve: str, step: int, value: float) -> None:
        if (curve, step) not in self.seen:
            self.seen.add((curve, step))
            self.waiting.append(Metric(curve, value, int(1000 * time.time()), step))

    def listen(self, curve: str, step: int, value: float) -> None:
        self.add(curve, step, value)
        if time.monotonic() - self.updated > SECONDS_BETWEEN_UPDATES:
            self.send()

    def send(self) -> None:
        self.store.client.log_batch(self.run_id, self.waiting)
        self.waiting, self.updated = [], time.monotonic()


@contextmanager
def tracked(store: Store, cell: Cell, tags: dict[str, str]) -> Iterator[Record]:
    """An exception in the block fails the run and becomes the record's `error`. An interrupt
    or a fault of the machine kills the run, and goes on."""
    owner = store.owners / uuid.uuid4().hex
    try:
        with FileLock(owner), tempfile.TemporaryDirectory() as folder:
            run_id = _start(store, cell, tags | {"owner": owner.name})
            record, curves = Record(Path(folder)), LiveCurves(store, run_id)
            try:
                with listening(curves.listen):
                    yield record
            except Exception as error:
                if machine_fault(error):
                    raise
                record.error = error
            (record.folder / "config.yaml").write_text(cell.config(), "utf-8")
            _finish(store, run_id, record, curves)
    except BaseException:
        with suppress(Exception):  # if the store is at fault, the next command closes the run
            owner.touch()
            store.close_orphans()
        raise
    owner.unlink(missing_ok=True)


def _start(store: Store, cell: Cell, tags: dict[str, str]) -> str:
    tags = tags | {f"{role}_id": part.identity for role, part in cell.parts.items()}
    tags |= {
        "variant": cell.variant[:MAX_TEXT],
        "changes": json.dumps({key: value[:MAX_NAME] for key, value in cell.changes.items()}),
        "versions": json.dumps(versions()),
        "mlflow.source.git.commit": _commit(),
    }
    run = store.client.create_run(store.experiment, tags=tags, run_name=cell.label[:MAX_NAME])
    params = [Param(name, value[:MAX_TEXT]) for name, value in cell.params.items()]
    store.client.log_batch(run.info.run_id, params=params)
    return run.info.run_id


def _finish(store: Store, run_id: str, record: Record, curves: LiveCurves) -> None:
    if record.error:
        lines = traceback.format_exception(record.error)
        record.tags["error"] = lines[-1].strip().splitlines()[0]
        (record.folder / "traceback.txt").write_text("".join(lines), "utf-8")
        curves.waiting = []
    else:
        for name, curve in record.curves.items():
            for step, value in curve:
                curves.add(name, step, value)
        for name, value in record.metrics.items():
            curves.add(name, 0, value)
    tags = [RunTag(key, value[:MAX_TEXT]) for key, value in record.tags.items()]
    store.client.log_batch(run_id, curves.waiting, tags=tags)
    store.client.log_artifacts(run_id, str(record.folder))
    store.client.set_terminated(run_id, "FAILED" if record.error else "FINISHED")


@cache
def _commit() -> str:
    """The commit of the checkout that viv runs from, if it does."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return "none"
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    described = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    return described.stdout.strip() or "none"
