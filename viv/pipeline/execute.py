"""Runs benchmark cells that share one instrument. This is all that a worker does."""

import hashlib
import json
import shutil
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from viv import storage
from viv.backbones import Backbone
from viv.data import Replication
from viv.data.sample import Array, Sample
from viv.errors import FitError, InputError, NotApplicable
from viv.evaluation import metrics
from viv.fitting import Curves, Method, one_blas_thread
from viv.generators import IdentifiedGenerator
from viv.pipeline.cells import Cell, Keyed
from viv.pipeline.fingerprints import data_digest, digest
from viv.pipeline.store import Store
from viv.pipeline.tracking import Record, tracked
from viv.reporting.figures import cell_plot


@dataclass(frozen=True)
class Instrument:
    z: Array
    metrics: dict[str, float]
    curves: Curves
    tags: dict[str, str]


class Batch:
    """The cells' data and their instrument, which is made once, inside the first cell's run."""

    def __init__(self, first: Keyed, folder: Path, redo_before: float) -> None:
        self.cell, self.data, self.redo_before = first.cell, first.cell.data(), redo_before
        self.cached = folder / "cache" / "instruments" / f"{first.instrument}.npz"
        self.model = self.cached.with_suffix(".viv")
        self.store = open_store(folder)
        self.made: Instrument | Exception | None = None

    def instrument(self) -> Instrument:
        """A failure is raised for each cell, and never cached on disk."""
        if self.made is None:
            with FileLock(self.cached.with_suffix(".lock")):
                try:
                    self.made = self._from_cache() or self._generate()
                except Exception as error:
                    self.cached.unlink(missing_ok=True)
                    self.made = error
        if isinstance(self.made, Exception):
            raise self.made
        return self.made

    @cached_property
    def inputs(self) -> str:
        """A key for all that a backbone is given. Two generators may make the same instrument."""
        z = hashlib.sha256(self.instrument().z.tobytes()).hexdigest()
        return digest(data_digest(self.data), z, self.cell.seed)

    def fitted_before(self, cell: Cell) -> tuple[Backbone, float] | None:
        """The backbone of a run with the same inputs, and the seconds that it took. One whose
        trainer is set up by the user is always trained, since that may have other effects."""
        run = self._equal_runs.get(cell.backbone.identity)
        if run and not cell.backbone.settings.get("trainer"):
            with (
                suppress(InputError, MlflowException, OSError),
                tempfile.TemporaryDirectory() as at,
            ):
                path = self.store.client.download_artifacts(run.info.run_id, "backbone.viv", at)
                return storage.read(path), run.data.metrics["fit_seconds"]
        return None

    @cached_property
    def _equal_runs(self) -> dict[str, Run]:
        runs = self.store.runs(f"tags.inputs = '{self.inputs}'")
        return {run.data.tags["backbone_id"]: run for run in runs if is_done(run, self.redo_before)}

    def _from_cache(self) -> Instrument | None:
        """None if it is absent, too old or damaged."""
        with suppress(InputError, FileNotFoundError):
            if self.cached.stat().st_mtime >= self.redo_before:
                return Instrument(**storage.read(self.cached))
        return None

    def _generate(self) -> Instrument:
        generator, train = self.cell.generator.build(seed=self.cell.seed), self.data.train
        if generator.needs_instrument and not train.truth.z.shape[1]:
            raise NotApplicable("These data have no real instrument.")
        y, t = train.sample.y, train.sample.t
        inputs = {"x": train.sample.x, "z": train.truth.z if generator.needs_instrument else None}
        start = time.perf_counter()
        z = generator.fit(y, t, **inputs).transform(y, t, **inputs)
        scores = {
            "generator_seconds": time.perf_counter() - start,
            "instrument_corr_u": metrics.instrument_corr_u(z, train),
        }
        tags = {"reads": generator.reads, "assumes": generator.assumes}
        if isinstance(generator, IdentifiedGenerator):
            tags["verdict"] = generator.answer_.verdict
        tags |= _save(generator, "generator", self.model, self.data)
        made = Instrument(z, scores | metrics.reference_scores(self.data), generator.curves_, tags)
        storage.write(vars(made), self.cached)
        return made


@cache
def open_store(folder: Path) -> Store:
    return Store(folder)


def sharing(instrument: str) -> str:
    """The filter for the runs with this instrument."""
    return f"tags.instrument = '{instrument}'"


def run_batch(cells: list[Keyed], folder: Path, redo_before: float) -> None:
    """Leave one run for each cell.

    A finished run is kept unless it started before `redo_before`. The locks make a second
    sweep wait and then find the cells finished; a killed process drops its locks.
    """
    store = open_store(folder)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        for key in sorted(each.key for each in cells):
            stack.enter_context(FileLock(folder / "cache" / "locks" / key))
        earlier = store.runs(sharing(cells[0].instrument))
        batch = Batch(cells[0], folder, redo_before)
        for each in cells:
            runs = [run for run in earlier if run.data.tags["cell"] == each.key]
            keep = next((run for run in runs if is_done(run, redo_before)), None)
            if keep is None:
                tags = {"cell": each.key, "instrument": each.instrument}
                with tracked(store, each.cell, tags) as record:
                    try:
                        _fill(record, each.cell, batch)
                    except NotApplicable as reason:
                        record.tags["inapplicable"] = str(reason)
                if record.error:
                    runs = [run for run in runs if run.info.status != "FINISHED"]
            for run in runs:
                if run is not keep:
                    store.discard(run)


def is_done(run: Run, redo_before: float) -> bool:
    return run.info.status == "FINISHED" and run.info.start_time >= int(1000 * redo_before)


def _fill(record: Record, cell: Cell, batch: Batch) -> None:
    data = batch.data
    if data.source:
        record.tags["source"] = data.source
    instrument = batch.instrument()
    record.tags |= instrument.tags
    record.tags["inputs"] = batch.inputs
    backbone, seconds = batch.fitted_before(cell) or _fitted(cell, data.train.sample, instrument.z)

    def g(t: Array, x: Array) -> Array:
        return backbone.predict(t, x=x)

    scores = metrics.score(g, data) | instrument.metrics | {"fit_seconds": seconds}
    if not np.isfinite(list(scores.values())).all():
        raise FitError(f"A metric is not finite: {scores}")
    record.metrics, record.curves = scores, instrument.curves | backbone.curves_
    curves = metrics.curves(g, data.train)
    (record.folder / "curves.json").write_text(json.dumps(curves))
    (record.folder / "curve.png").write_bytes(cell_plot(curves, cell.label.partition(" ")[0]))
    record.tags |= _save(backbone, "backbone", record.folder / "backbone.viv", data)
    if batch.model.exists():
        shutil.copy(batch.model, record.folder / "generator.viv")


def _fitted(cell: Cell, sample: Sample, z: Array) -> tuple[Backbone, float]:
    start = time.perf_counter()
    backbone = cell.backbone.build(seed=cell.seed).fit(sample.y, sample.t, z=z, x=sample.x)
    return backbone, time.perf_counter() - start


def _save(method: Method, role: str, path: Path, data: Replication) -> dict[str, str]:
    """Returns a tag that says why, if the method is not saved."""
    if data.private:
        return {f"{role}_not_saved": "It was fitted to a user's own file."}
    try:
        method.save(path)
    except InputError as error:
        return {f"{role}_not_saved": str(error)}
    return {}
