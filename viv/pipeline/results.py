"""From MLflow's runs to a table of results, and to the report."""

import json
import re
from pathlib import Path

import pandas as pd
from filelock import FileLock
from mlflow.entities import Run

from viv.pipeline.defaults import CONF, ROLES
from viv.pipeline.store import Store
from viv.pipeline.terminal import say
from viv.reporting.benchmarks import write_report
from viv.reporting.figures import Series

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
    """One row for each benchmark run that has ended, in the order given. `settings` has all its
    params, and `changes` those that differ from the preset's."""
    rows = [
        run.data.params
        | run.data.metrics
        | run.data.tags
        | {"status": run.info.status, "run_id": run.info.run_id}
        | {"settings": run.data.params, "changes": _changes(run.data.tags)}
        for run in runs
        if "cell" in run.data.tags and run.info.status in ("FINISHED", "FAILED")
    ]
    others = ["status", "run_id", "settings", "changes"]
    table = pd.DataFrame(rows, columns=[*PARAMS, *METRICS, *REFERENCES, *TAGS, *others])
    return table.astype({"seed": int} | dict.fromkeys(METRICS + REFERENCES, float))


def current(results: pd.DataFrame) -> pd.DataFrame:
    """Each cell's newest finished run, or else its newest. `results` is newest first.

    A run is `older` if its data set or a method has since been run with other code or libraries.
    """
    results = results.sort_values("status", key=lambda status: status != "FINISHED", kind="stable")
    results = results[
        ~results.assign(changes=results["changes"].map(str)).duplicated([*PARAMS, "changes"])
    ]
    older = pd.Series(False, results.index)
    for role in ROLES:
        others = tuple(f"{each}." for each in ROLES if each != role)
        own = [
            str({key: value for key, value in changes.items() if not key.startswith(others)})
            for changes in results["changes"]
        ]
        same = results.assign(own=own).groupby(list({"dataset", "preset", role, "own"}))
        older |= results[f"{role}_id"] != same[f"{role}_id"].transform("first")
    return _with_users_configs(results.assign(older=older))


def build_report(store: Store, runs: list[Run]) -> Path:
    gone = []

    def curves(run_id: str) -> Series | None:
        if not any(each.path == "curves.json" for each in store.client.list_artifacts(run_id)):
            gone.append(run_id)
            return None
        return json.loads(store.read(run_id, "curves.json"))

    with FileLock(store.folder / "cache" / "report.lock"):
        page = write_report(current(results_table(runs)), curves, store.folder / "report")
    if gone:
        say(f"The figures lack {len(gone)} runs whose artifacts are gone. Use redo=true.")
    return page


def _changes(tags: dict[str, str]) -> dict[str, str]:
    """A run of version 1 has only the overrides of its command line, as `variant`."""
    if "changes" in tags:
        return json.loads(tags["changes"])
    return dict(re.findall(r"([\w./]+)=(.*?)(?= ~?[\w./]+=|$)", tags.get("variant", "")))


def _with_users_configs(results: pd.DataFrame) -> pd.DataFrame:
    """A user's own name stands for the changes that all its runs share. They move to `fixed`."""
    shared: dict[tuple[str, str, str], dict[str, str]] = {}
    for role in ROLES:
        for (name, preset), runs in results.groupby([role, "preset"])["changes"]:
            if not (CONF / role / f"{name}.yaml").is_file():
                common = set.intersection(*(set(changes.items()) for changes in runs))
                shared[role, name, preset] = {
                    key: value for key, value in sorted(common) if key.startswith(f"{role}.")
                }
    fixed, changes = [], []
    for run in results.itertuples():
        named = [shared.get((role, getattr(run, role), run.preset), {}) for role in ROLES]
        fixed.append({key: value for each in named for key, value in each.items()})
        changes.append({key: value for key, value in run.changes.items() if key not in fixed[-1]})
    return results.assign(fixed=fixed, changes=changes)
