"""`dataset=table`: the command-line form of `viv.estimate`."""

import re
import sys
import time
import traceback
from dataclasses import dataclass, fields
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from viv.api import Result, stages
from viv.data.table import Roles
from viv.inference.analysis import Analysis
from viv.inference.conclusions import Conclusion
from viv.learning.estimator import Curves
from viv.learning.iv import Errors
from viv.pipeline import terminal
from viv.pipeline.cells import Cell
from viv.pipeline.execute import open_store
from viv.pipeline.planning import Options
from viv.pipeline.store import Record
from viv.settings import Text


@dataclass(kw_only=True, eq=False)
class TableJob(Roles):
    """upload: also copy the report, the model and the instruments into MLflow. The last two
    hold values computed from single rows, so by default they stay in `output_dir`."""

    path: Text
    errors: Errors = "robust"
    upload: bool = False

    def analysis(self) -> Analysis:
        roles = Roles(**{field.name: getattr(self, field.name) for field in fields(Roles)})
        return Analysis(roles.read(self.path), roles, self.errors)


def run_tables(cells: list[Cell], options: Options) -> None:
    """Every cell is run anew and gets a new folder, so no earlier result is overwritten."""
    analyses: dict[str, Analysis] = {}
    for cell in cells:
        if cell.dataset.identity not in analyses:
            analyses[cell.dataset.identity] = cell.dataset.build().analysis()
        analyses[cell.dataset.identity].check(cell.generator.build())
    store, rows, failed = open_store(options.folder), [], False
    concluded: dict[tuple[str, str, int], tuple[Conclusion, Curves]] = {}
    for cell in cells:
        analysis, record = analyses[cell.dataset.identity], Record()
        try:
            with stages(shown=True) as stage:
                stage(f"{cell.label}: estimating the effect")
                if (
                    key := (cell.dataset.identity, cell.generator.identity, cell.seed)
                ) not in concluded:
                    generator = cell.generator.build(seed=cell.seed)
                    concluded[key] = analysis.conclude(generator), getattr(generator, "curves_", {})
                stage(f"{cell.label}: fitting the dose-response curve")
                result = Result(
                    **vars(analysis.finish(concluded[key][0], cell.backbone.build(seed=cell.seed)))
                )
        except Exception as error:
            failed, record.error = True, traceback.format_exc()
            terminal.say(f"{cell.label} FAILED: {error}")
        else:
            folder = _write(result, cell, options.folder)
            _describe(record, result, folder, cell.dataset.settings["upload"])
            record.curves = concluded[key][1] | result.response.backbone.curves_
            terminal.say(
                f"{result.summary()}\n\nWritten to {folder}: "
                f"{', '.join(sorted(file.name for file in folder.iterdir()))}\n"
            )
            rows.append(
                (
                    cell.generator.name,
                    cell.backbone.name,
                    cell.seed,
                    result.verdict,
                    result.effect,
                    *result.interval,
                )
            )
        store.log(cell, record)
    if len(rows) > 1:
        terminal.show_table(
            pd.DataFrame(
                rows, columns=["generator", "backbone", "seed", "verdict", "effect", "low", "high"]
            )
        )
    terminal.point_to_ui(options)
    if failed:
        sys.exit(1)


def _write(result: Result, cell: Cell, output: Path) -> Path:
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
        "rows_used": result.rows_used,
        "rows_dropped": result.rows_dropped,
        "fit_seconds": time.time() - record.started,
    }
    record.metrics = {name: value for name, value in values.items() if np.isfinite(value)}
    record.tags = {"verdict": result.verdict, "method": result.method, "folder": str(folder)}
    record.files = {"summary.txt": result.summary().encode()}
    if upload:
        record.files |= {file.name: file.read_bytes() for file in folder.iterdir()}
