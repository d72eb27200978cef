"""What a command does: plan the cells, run those not finished, and show the results."""

import math
import os
import sys
import time
from collections import defaultdict
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from typing import Any

from hydra.conf import HydraConf
from mlflow.entities import Run
from omegaconf import DictConfig, OmegaConf

from viv.errors import InputError
from viv.pipeline import terminal
from viv.pipeline.cells import Cell, Keyed
from viv.pipeline.cluster import Cluster
from viv.pipeline.execute import is_done, open_store, run_batch
from viv.pipeline.planning import Job, Options, keyed, plan
from viv.pipeline.results import build_report, results_table
from viv.pipeline.table import run_tables
from viv.pipeline.workers import pool


def run_single(config: DictConfig, hydra: HydraConf) -> None:
    plain: Any = OmegaConf.to_container(config)
    _run([(plain, dict(hydra.runtime.choices), list(hydra.overrides.task))], None, report=False)


def run_sweep(jobs: list[Job], cluster: Cluster | None) -> None:
    _run(jobs, cluster, report=True)


def _run(jobs: list[Job], cluster: Cluster | None, report: bool) -> None:
    options, cells = plan(jobs)
    if options.task == "ui":
        _open_ui(options)
    elif options.task == "report":
        store = open_store(options.folder)
        terminal.say(f"Report: {build_report(store, store.runs())}")
    elif all(cell.is_benchmark for cell in cells):
        _run_benchmarks(cells, options, cluster, report)
    elif any(cell.is_benchmark for cell in cells):
        raise InputError("dataset=table cannot share a sweep with benchmarks.")
    else:
        run_tables(cells, options)


def _run_benchmarks(
    cells: list[Cell], options: Options, cluster: Cluster | None, report: bool
) -> None:
    wanted = keyed(cells)
    scope = None if report else wanted[0].instrument
    redo_before = time.time() if options.redo else 0.0
    with pool(1 if cluster else options.workers, len(wanted)) as (executor, size):
        store = open_store(options.folder)
        runs = store.runs(scope)
        pending = _pending(wanted, runs, redo_before)
        terminal.say(
            f"{len(wanted)} cells: {len(wanted) - len(pending)} already finished, {len(pending)} "
            "to run."
        )
        if pending and cluster:
            cluster.run(_batches(pending, 1), options.folder, redo_before)
        elif pending:
            _run_locally(_batches(pending, size), executor, options, redo_before)
    if pending:
        runs = store.runs(scope)
    results = results_table(runs).drop_duplicates("cell")
    results = results[results["cell"].isin([each.key for each in wanted])]
    terminal.show_results(results)
    if report:
        terminal.say(f"Report: {build_report(store, runs)}")
    terminal.point_to_ui(options)
    if (results["status"] == "FINISHED").sum() < len(wanted):
        sys.exit(1)


def _pending(wanted: list[Keyed], runs: list[Run], redo_before: float) -> list[Keyed]:
    """The cells that have anything but exactly one finished run."""
    done = defaultdict(list)
    for run in runs:
        done[run.data.tags.get("cell")].append(is_done(run, redo_before))
    return [each for each in wanted if done[each.key] != [True]]


def _batches(pending: list[Keyed], workers: int) -> list[list[Keyed]]:
    """Cells that share an instrument stay together, unless that would leave a worker idle."""
    groups = defaultdict(list)
    for each in pending:
        groups[each.instrument].append(each)
    pieces = math.ceil(2 * workers / len(groups)) if workers > 1 else 1
    return [
        group[start::pieces]
        for start in range(pieces)
        for group in groups.values()
        if group[start:]
    ]


def _run_locally(
    batches: list[list[Keyed]],
    executor: ProcessPoolExecutor | None,
    options: Options,
    redo_before: float,
) -> None:
    with terminal.progress(sum(map(len, batches))) as advance:
        if executor is None:
            for batch in batches:
                run_batch(batch, options.folder, redo_before)
                advance(batch)
            return
        futures = {
            executor.submit(run_batch, batch, options.folder, redo_before): batch
            for batch in batches
        }
        try:
            for future in as_completed(futures):
                future.result()
                advance(futures[future])
        except BrokenExecutor:
            sys.exit(
                "A worker was killed, perhaps for lack of memory. Run the same command to go on, "
                "with fewer workers if need be."
            )


def _open_ui(options: Options) -> None:
    """Become the MLflow UI, on loopback. MLFLOW_PORT changes its port."""
    store = open_store(options.folder)
    if store.artifacts is None:
        terminal.say(f"The runs are on the server at {store.uri}.")
        return
    port = os.environ.get("MLFLOW_PORT", "5000")
    terminal.say(f"MLflow UI: http://127.0.0.1:{port}/#/experiments/{store.experiment}/runs")
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
    lean["PYTHONWARNINGS"] = "ignore"
    command = ["-m", "mlflow", "server", "--host", "127.0.0.1", "--workers", "1"]
    command += ["--backend-store-uri", store.uri, "--artifacts-destination", store.artifacts]
    command += ["--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, [sys.executable, *command], os.environ | lean)
