"""Follows an `output_dir` that has moved.

MLflow stores the absolute path of each run's artifacts, and has no call that changes it. So the
runs are copied into a new experiment, one at a time, and an interrupted move goes on later.
"""

import shutil
import sys
from typing import TYPE_CHECKING

from mlflow.entities import Experiment, Param, Run

if TYPE_CHECKING:
    from viv.pipeline.store import Store

SET_ASIDE = "viv before its folder moved"


def set_aside(store: Store, experiment: Experiment) -> None:
    identifier = experiment.experiment_id
    store.client.rename_experiment(identifier, f"{SET_ASIDE} ({identifier})")


def bring_over(store: Store) -> None:
    for experiment in store.client.search_experiments(filter_string=f"name LIKE '{SET_ASIDE} %'"):
        runs = store.runs(experiment=experiment.experiment_id)
        print(f"output_dir has moved: updating its {len(runs)} runs.", file=sys.stderr, flush=True)
        copies = {run.data.tags.get("copy_of"): run for run in store.runs()}
        for run in runs:
            _copy(store, run, copies.get(run.info.run_id))
            store.client.delete_run(run.info.run_id)
            shutil.rmtree(store.folder / "artifacts" / run.info.run_id, ignore_errors=True)
        store.client.delete_experiment(experiment.experiment_id)


def _copy(store: Store, run: Run, begun: Run | None) -> None:
    client, info = store.client, run.info
    tags = run.data.tags | {"copy_of": info.run_id}
    copy = (begun or client.create_run(store.experiment, info.start_time, tags)).info.run_id
    points = [
        each for key in run.data.metrics for each in client.get_metric_history(info.run_id, key)
    ]
    client.log_batch(copy, points, [Param(*pair) for pair in run.data.params.items()])
    if (files := store.folder / "artifacts" / info.run_id / "artifacts").is_dir():
        client.log_artifacts(copy, str(files))
    client.set_terminated(
        copy, "KILLED" if info.status == "RUNNING" else info.status, info.end_time
    )
