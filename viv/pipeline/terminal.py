"""What a person sees in the terminal."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd
from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from viv.pipeline.cells import Keyed
from viv.pipeline.planning import Options

SHOWN = ["mse_in", "mse_out", "effect_mean", "effect_true"]
MAX_LINES = 40


def say(text: str) -> None:
    print(text, flush=True)


@contextmanager
def progress(total: int) -> Iterator[Callable[[list[Keyed]], None]]:
    """A bar in a terminal, and a line for each batch in a log."""
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
    ) as bar:
        task = bar.add_task("Running", total=total)

        def advance(batch: list[Keyed]) -> None:
            bar.advance(task, len(batch))
            if not console.is_terminal:
                cell = batch[0].cell
                console.out(
                    f"[{bar.tasks[0].completed:.0f}/{total}] {cell.dataset.name}, "
                    f"{cell.generator.name}, seed {cell.seed}",
                    highlight=False,
                )

        yield advance


def show_results(results: pd.DataFrame) -> None:
    """Means over seeds, and over backbones too if the table would be long; then the failures."""
    finished = results[(results["status"] == "FINISHED") & results["inapplicable"].isna()]
    keys = [
        "dataset",
        "generator",
        "backbone",
        *(key for key in ("preset", "variant") if finished[key].nunique() > 1),
    ]
    if finished.groupby(keys).ngroups > MAX_LINES:
        keys.remove("backbone")
    if len(finished):
        groups = finished.groupby(keys)
        shown = groups[SHOWN].mean()
        if finished["source"].notna().any():
            shown["median bias_removed"] = groups["bias_removed"].median()
        show_table(shown.assign(runs=groups.size()).reset_index())
    skipped = results.groupby(["dataset", "generator", "inapplicable"]).size()
    for (dataset, generator, reason), count in skipped.head(MAX_LINES).items():
        say(f"Not applicable: {count} of the cells of {dataset}/{generator}. {reason}")
    failed = results[results["status"] == "FAILED"]
    if len(failed):
        say(
            f"{len(failed)} of {len(results)} cells FAILED. Each run holds its traceback, and the "
            "same command tries them again."
        )
    for row in failed.head(MAX_LINES).itertuples():
        say(f"  {row.dataset}/{row.generator}/{row.backbone}/seed{row.seed}: {row.error}")


def show_table(frame: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name, column in frame.items():
        table.add_column(str(name), justify="right" if column.dtype.kind in "fi" else "left")
    for row in frame.itertuples(index=False):
        table.add_row(
            *(f"{value:#.3g}" if isinstance(value, float) else str(value) for value in row)
        )
    Console(markup=False, emoji=False, width=200).print(table)


def point_to_ui(options: Options) -> None:
    if os.environ.get("MLFLOW_TRACKING_URI"):
        say("Runs, curves and plots are in the MLflow store that MLFLOW_TRACKING_URI names.")
    elif options.output_dir == "outputs":
        say("Runs, curves and plots: make ui (or viv task=ui)")
    else:
        say(f"Runs, curves and plots: viv task=ui output_dir={options.output_dir}")
