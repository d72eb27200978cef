"""From MLflow's runs to a table of results, and to the report."""

import json
from pathlib import Path

import pandas as pd
from filelock import FileLock
from mlflow.entities import Run

from viv.pipeline.store import Store
from viv.reporting.benchmarks import write_report

PARAMS = ["dataset", "generator", "backbone", "seed", "preset"]
METRICS = [
    "mse_in",
    "mse_out",
    "mse_do",
    "effect_rmse",
    "effect_mean",
    "effect_true",
    "instrument_corr_u",
    "fit_seconds",
    "bias_removed",
]
REFERENCES = ["true_mse_in", "true_mse_out", "flat_mse_in", "flat_mse_out"]
TAGS = [
    "cell",
    "variant",
    "dataset_id",
    "generator_id",
    "backbone_id",
    "reads",
    "assumes",
    "verdict",
    "error",
    "inapplicable",
    "source",
]


def results_table(runs: list[Run]) -> pd.DataFrame:
    """One row for each benchmark run that has ended, in the order given."""
    rows = [
        run.data.params
        | run.data.metrics
        | run.data.tags
        | {"status": run.info.status, "run_id": run.info.run_id}
        for run in runs
        if "cell" in run.data.tags and run.info.status in ("FINISHED", "FAILED")
    ]
    table = pd.DataFrame(rows, columns=[*PARAMS, *METRICS, *REFERENCES, *TAGS, "status", "run_id"])
    return table.astype({"seed": int} | dict.fromkeys(METRICS + REFERENCES, float))


def current(results: pd.DataFrame) -> pd.DataFrame:
    """Keep the newest run of each cell, and only the newest version of each data set and
    method, so that one table never mixes settings or code. `results` is newest first."""
    section = ["dataset", "preset", "variant"]
    for role in ("dataset", "generator", "backbone"):
        newest = results.groupby(list({*section, role}))[f"{role}_id"].transform("first")
        results = results[results[f"{role}_id"] == newest]
    return results.drop_duplicates([*PARAMS, "variant"])


def build_report(store: Store, runs: list[Run]) -> Path:
    with FileLock(store.folder / "cache" / "report.lock"):
        return write_report(
            current(results_table(runs)),
            lambda run_id: json.loads(store.read(run_id, "curves.json")),
            store.folder / "report",
        )
