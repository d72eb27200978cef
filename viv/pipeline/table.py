"""`dataset=table`: the command-line form of `viv.estimate`."""

import re
import shutil
import time
from dataclasses import dataclass, fields
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from viv.analysis import Identification, conclude, identify, require_suitable
from viv.api import stages
from viv.fitting import Curves, one_blas_thread
from viv.pipeline import terminal
from viv.pipeline.cells import Cell
from viv.pipeline.execute import open_store
from viv.pipeline.planning import Options
from viv.pipeline.tracking import Record, tracked
from viv.results.origin import describe_origin
from viv.results.result import Result
from viv.settings import Text
from viv.stats.sampling import Errors
from viv.tables.preparing import Table, prepare
from viv.tables.reading import Reading
from viv.tables.roles import Roles


@dataclass(kw_only=True, eq=False)
class TableJob(Reading, Roles):
    """upload: also copy the report, the model and the instruments into MLflow. The last two
    hold values computed from single rows, so by default they stay in `output_dir`."""

    path: Text
    errors: Errors = "robust"
    upload: bool = False

    def prepare(self) -> Table:
        roles, reading = (
            {f.name: getattr(self, f.name) for f in fields(c)} for c in (Roles, Reading)
        )
        return prepare(self.path, Roles(**roles), Reading(**reading), self.errors)


def run_tables(cells: list[Cell], options: Options) -> list[dict[str, float] | None]:
    """Every cell is run anew and gets a new folder, so no earlier result is overwritten.
    Returns each cell's metrics, or None if it failed."""
    tables: dict[str, Table] = {}
    for cell in cells:
        job = cell.dataset.build()
        require_suitable(cell.generator.build(), job)
        if cell.dataset.identity not in tables:
            with one_blas_thread():
                tables[cell.dataset.identity] = job.prepare()
    store, rows = open_store(options.folder), []
    outcomes: list[dict[str, float] | None] = []
    identified: dict[tuple[str, str, int], tuple[Identification, Curves]] = {}
    for cell in cells:
        table, start = tables[cell.dataset.identity], time.perf_counter()
        key = cell.dataset.identity, cell.generator.identity, cell.seed
        with tracked(store, cell, {}) as record, stages(shown=True) as stage, one_blas_thread():
            stage(f"{cell.label}: estimating the effect")
            if key not in identified:
                generator = cell.generator.build(seed=cell.seed)
                identified[key] = identify(table, generator), getattr(generator, "curves_", {})
            backbone = partial(cell.backbone.build, seed=cell.seed)
            result = conclude(table, identified[key][0], backbone, _origin(cell))
            stage(f"{cell.label}: fitting the dose-response curve")
            record.curves = identified[key][1] | result.response.model.backbone.curves_
            folder = _write(result, cell, options.folder)
            _describe(record, result, folder, cell.dataset.settings["upload"])
            record.metrics["fit_seconds"] = time.perf_counter() - start
        outcomes.append(None if record.error else record.metrics)
        if record.error:
            terminal.say(f"{cell.label} FAILED: {record.error}")
            continue
        files = ", ".join(sorted(file.name for file in folder.iterdir()))
        terminal.say(f"{result.summary()}\n\nWritten to {folder}: {files}\n")
        names = cell.generator.name, cell.backbone.name, cell.seed
        rows.append((*names, result.verdict, result.effect, *result.interval))
    if len(rows) > 1:
        terminal.show_table(
            pd.DataFrame(
                rows, columns=["generator", "backbone", "seed", "verdict", "effect", "low", "high"]
            )
        )
    terminal.point_to_ui(options)
    return outcomes


def _origin(cell: Cell) -> dict[str, str]:
    data = cell.dataset.settings
    settings = {"generator": cell.generator.name, "backbone": cell.backbone.name}
    settings |= {"preset": cell.preset, "errors": data["errors"]}
    settings |= {name: data[name] for name in Reading().settings() if name in cell.dataset.changes}
    settings |= {key: text for key, text in cell.changes.items() if not key.startswith("dataset.")}
    return describe_origin(data["path"], settings, cell.seed)


def _write(result: Result, cell: Cell, output: Path) -> Path:
    result.dose_response  # noqa: B018  (fits the backbones, so that a failure leaves no folder)
    name = re.sub(
        r"\W",
        "_",
        f"{Path(cell.dataset.settings['path']).stem}_{cell.generator.name}_{cell.backbone.name}",
    )
    for number in count(1):
        try:
            (folder := output / "tables" / f"{name}_{number}").mkdir(parents=True)
            break
        except FileExistsError:
            continue
    result.report(folder / "report.html")
    result.save(folder / "result.viv")
    if result.instrument is not None:
        table = pd.DataFrame(result.instrument).rename(
            columns=lambda i: f"z{i + 1}", index=lambda i: i + 1
        )
        table.to_csv(folder / "instruments.csv", index_label="row")
    return folder


def _describe(record: Record, result: Result, folder: Path, upload: bool) -> None:
    """MLflow would store infinity as 1.8e308, so a value that is not finite is left out."""
    values = {
        "effect": result.effect,
        "interval_low": result.interval[0],
        "interval_high": result.interval[1],
        "naive_effect": result.naive_effect,
        "standard_error": result.standard_error,
        "robustness_value": result.robustness_value,
        "rows_used": result.rows_used,
        "rows_dropped": result.rows_dropped,
    }
    record.metrics = {name: value for name, value in values.items() if np.isfinite(value)}
    record.tags = {"verdict": result.verdict, "method": result.method, "folder": str(folder)}
    (record.folder / "summary.txt").write_text(result.summary(), "utf-8")
    if upload:
        shutil.copytree(folder, record.folder, dirs_exist_ok=True)
