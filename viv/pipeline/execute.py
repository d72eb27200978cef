"""Runs benchmark cells that share one instrument. This is all that a worker does."""

import json
import time
import traceback
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from filelock import FileLock
from mlflow.entities import Run

from viv import storage
from viv.data import Replication
from viv.data.sample import Array
from viv.errors import FitError, NotApplicable
from viv.evaluation import metrics
from viv.fitting import Curves, one_blas_thread
from viv.generators import IdentifiedGenerator
from viv.pipeline.cells import Cell, Keyed
from viv.pipeline.store import Record, Store
from viv.reporting.figures import cell_plot


@dataclass(frozen=True)
class Instrument:
    z: Array
    metrics: dict[str, float]
    curves: Curves
    tags: dict[str, str]


@cache
def open_store(folder: Path) -> Store:
    return Store(folder)


def run_batch(batch: list[Keyed], folder: Path, redo_before: float) -> None:
    """Leave one run for each cell.

    A finished run is kept unless it started before `redo_before`. The locks make a second
    sweep wait and then find the cells finished; a killed process drops its locks.
    """
    store = open_store(folder)
    with ExitStack() as stack:
        stack.enter_context(one_blas_thread())
        for key in sorted(each.key for each in batch):
            stack.enter_context(FileLock(folder / "cache" / "locks" / key))
        earlier = store.runs(batch[0].instrument)
        data = batch[0].cell.data()
        instrument: Instrument | Exception | None = None
        for each in batch:
            runs = [run for run in earlier if run.data.tags["cell"] == each.key]
            keep = next((run for run in runs if is_done(run, redo_before)), None)
            if keep is None:
                record = Record(tags={"cell": each.key, "instrument": each.instrument})
                instrument = instrument or _instrument(each, data, folder, redo_before)
                _fill(record, each.cell, data, instrument)
                store.log(each.cell, record)
                if record.error:
                    runs = [run for run in runs if run.info.status != "FINISHED"]
            for run in runs:
                if run is not keep:
                    store.discard(run)


def is_done(run: Run, redo_before: float) -> bool:
    return run.info.status == "FINISHED" and run.info.start_time >= int(1000 * redo_before)


def _instrument(
    keyed: Keyed, data: Replication, folder: Path, redo_before: float
) -> Instrument | Exception:
    """From the cache if it is there. A failure is returned, and never cached."""
    path = folder / "cache" / "instruments" / f"{keyed.instrument}.npz"
    with FileLock(path.with_suffix(".lock")):
        try:
            if not path.exists() or path.stat().st_mtime < redo_before:
                storage.write(vars(_generate(keyed.cell, data)), path)
            return Instrument(**storage.read(path))
        except Exception as error:
            path.unlink(missing_ok=True)
            return error


def _generate(cell: Cell, data: Replication) -> Instrument:
    generator, sample = cell.generator.build(seed=cell.seed), data.train.sample
    if generator.needs_instrument and not data.train.truth.z.shape[1]:
        raise NotApplicable("These data have no real instrument.")
    inputs = {"x": sample.x, "z": data.train.truth.z if generator.needs_instrument else None}
    start = time.perf_counter()
    z = generator.fit(sample.y, sample.t, **inputs).transform(sample.y, sample.t, **inputs)
    scores = {
        "generator_seconds": time.perf_counter() - start,
        "instrument_corr_u": metrics.instrument_corr_u(z, data.train),
    }
    tags = {"reads": generator.reads, "assumes": generator.assumes}
    if isinstance(generator, IdentifiedGenerator):
        tags["verdict"] = generator.answer_.verdict
    return Instrument(z, scores | metrics.reference_scores(data), generator.curves_, tags)


def _fill(
    record: Record, cell: Cell, data: Replication, instrument: Instrument | Exception
) -> None:
    sample = data.train.sample
    if data.source:
        record.tags["source"] = data.source
    try:
        if isinstance(instrument, Exception):
            raise instrument
        record.tags |= instrument.tags
        start = time.perf_counter()
        backbone = cell.backbone.build(seed=cell.seed).fit(
            sample.y, sample.t, z=instrument.z, x=sample.x
        )
        seconds = time.perf_counter() - start

        def g(t: Array, x: Array) -> Array:
            return backbone.predict(t, x=x)

        scores = metrics.score(g, data) | instrument.metrics | {"fit_seconds": seconds}
        if not np.isfinite(list(scores.values())).all():
            raise FitError(f"A metric is not finite: {scores}")
        curves = metrics.curves(g, data.train)
        record.files = {
            "curves.json": json.dumps(curves).encode(),
            "curve.png": cell_plot(curves, cell.label),
        }
        record.metrics, record.curves = scores, instrument.curves | backbone.curves_
    except NotApplicable as reason:
        record.tags["inapplicable"] = str(reason)[:1000]
    except Exception:
        record.error = traceback.format_exc()
