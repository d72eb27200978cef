"""What a command does: plan the cells, run those not finished, and show the results."""

import math
import sys
import time
from collections import defaultdict
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import ExitStack

from mlflow.entities import Run

from viv.errors import FitError, InputError, unknown
from viv.pipeline import terminal, ui
from viv.pipeline.cells import Keyed
from viv.pipeline.cluster import Cluster
from viv.pipeline.execute import is_done, open_store, run_batch, sharing
from viv.pipeline.faults import machine_fault
from viv.pipeline.fingerprints import digest
from viv.pipeline.jobs import Job
from viv.pipeline.planning import Options, Plan, keyed, plan
from viv.pipeline.results import build_report, results_table
from viv.pipeline.table import run_tables
from viv.pipeline.watchdog import watched
from viv.pipeline.workers import pool

# The metrics of each cell, or None if it did not finish.
Outcomes = list[dict[str, float] | None]


def run_single(job: Job, searching: bool) -> float | None:
    """Returns the objective. A sweeper that is `searching` learns of a failure by an exception."""
    found = plan([job])
    outcomes, objective = _run(found, None, report=False), found.options.objective
    if not searching:
        _exit_on_failure(outcomes)
        return next((each.get(objective) for each in outcomes if each), None)
    if not outcomes or not (metrics := outcomes[0]):
        raise FitError(f"{found.cells[0].label} gave no {objective}.")
    if objective not in metrics:
        raise unknown("objective", objective, metrics)
    return metrics[objective]


def run_sweep(jobs: list[Job], cluster: Cluster | None) -> None:
    _exit_on_failure(_run(plan(jobs), cluster, report=True))


def _exit_on_failure(outcomes: Outcomes) -> None:
    if None in outcomes:
        sys.exit(1)


def _run(found: Plan, cluster: Cluster | None, report: bool) -> Outcomes:
    try:
        return _dispatch(found, cluster, report)
    except Exception as error:
        if fault := machine_fault(error):
            raise InputError(fault) from error
        raise


def _dispatch(found: Plan, cluster: Cluster | None, report: bool) -> Outcomes:
    options, cells = found.options, found.cells
    if options.task == "ui":
        ui.serve(open_store(options.folder))
        return []
    if options.task == "report":
        store = open_store(options.folder)
        terminal.say(f"Report: {build_report(store, store.runs())}")
        return []
    if len({cell.is_benchmark for cell in cells}) > 1:
        raise InputError("dataset=table cannot share a sweep with benchmarks.")
    wanted = keyed(found) if cells[0].is_benchmark else []
    for note in found.notes:
        terminal.say(note)
    with watched(options.folder):
        if wanted:
            return _run_benchmarks(wanted, options, cluster, report)
        return run_tables(cells, options)


def _run_benchmarks(
    wanted: list[Keyed], options: Options, cluster: Cluster | None, report: bool
) -> Outcomes:
    scope = "" if report else sharing(wanted[0].instrument)
    # It marks when a redo of these cells began, until that has ended.
    redoing = options.folder / "cache" / f"redo-{digest(sorted(each.key for each in wanted))}"
    with ExitStack() as afterwards, pool(1 if cluster else options.workers, len(wanted)) as workers:
        (executor, size), store = workers, open_store(options.folder)
        afterwards.callback(store.close_orphans)  # by then the pool has killed what was running
        if options.redo and not redoing.exists():
            redoing.write_text(str(time.time()))
        redo_before = float(redoing.read_text()) if options.redo else 0.0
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
    redoing.unlink(missing_ok=True)
    if pending:
        runs = store.runs(scope)
    results = results_table(runs).drop_duplicates("cell")
    results = results[results["cell"].isin([each.key for each in wanted])]
    terminal.show_results(results)
    if report:
        terminal.say(f"Report: {build_report(store, runs)}")
    terminal.point_to_ui(options)
    finished = results.query("status == 'FINISHED'").set_index("cell")["run_id"]
    metrics = {run.info.run_id: run.data.metrics for run in runs}
    return [metrics.get(finished.get(each.key)) for each in wanted]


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
