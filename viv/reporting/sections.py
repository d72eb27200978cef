"""Which runs go into which table. That follows from each run's `changes` to the preset's settings.

Runs without changes make a data set's plain table. A setting that was run at several values, all
else equal, gets a table of its own. The remaining changes share one more.
"""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from viv.reporting.figures import Series
from viv.reporting.tables import (
    BACKBONES,
    PAPER_GENERATORS,
    PLANTED_METRICS,
    SIMULATED_METRICS,
    Table,
    ordered,
    tabulate,
)

PAPER_TABLES = {"demands": ("table1", "Table 1: Demands"), "twins": ("table2", "Table 2: Twins")}
FIGURE_BACKBONES = ["deepiv", "dfiv"]
CHANGED = "changed settings"
Changes = dict[str, str]


@dataclass(frozen=True)
class Section:
    """`topic` is empty, `CHANGED`, or the setting that is swept.

    Each run has the label of its `row` and its `column`, and in `data` the changes to its data
    set. In a sweep it also has its `value`, or None for a baseline, and its `series`.
    `context` holds the changes that all the runs share.
    """

    dataset: str
    preset: str
    topic: str
    context: Changes
    runs: pd.DataFrame

    @property
    def is_paper(self) -> bool:
        return self.dataset in PAPER_TABLES and not self.topic

    @property
    def is_sweep(self) -> bool:
        return self.topic not in ("", CHANGED)

    @property
    def is_planted(self) -> bool:
        return bool(self.runs["source"].notna().any())

    @property
    def metrics(self) -> list[str]:
        return PLANTED_METRICS if self.is_planted else SIMULATED_METRICS

    @property
    def name(self) -> str:
        """A file name."""
        base = PAPER_TABLES[self.dataset][0] if self.is_paper else self.dataset
        parts = base, "" if self.preset == "default" else self.preset, self.topic
        return re.sub(r"\W", "_", "_".join(filter(None, parts)))

    @property
    def title(self) -> str:
        base = PAPER_TABLES[self.dataset][1] if self.is_paper else self.dataset
        preset = "" if self.preset == "default" else f"preset={self.preset}"
        topic = f"by {self.topic}" if self.is_sweep else self.topic
        return ", ".join(filter(None, [base, preset, topic, _listed(self.context)]))

    @property
    def seeds(self) -> str:
        seeds = sorted(self.runs["seed"].unique().tolist())
        if len(seeds) > 10 and seeds[-1] - seeds[0] < len(seeds):
            return f"{seeds[0]} to {seeds[-1]}"
        return ", ".join(map(str, seeds))

    def remarks(self) -> list[str]:
        fixed = {
            f"{getattr(run, key.partition('.')[0])} has {key}={value}."
            for run in self.runs.itertuples()
            for key, value in run.fixed.items()
        }
        older = "Runs marked older were made with earlier code or libraries than others here."
        return sorted(fixed) + [older] * bool(self.runs["older"].any())

    def tables(self) -> list[Table]:
        if self.runs.empty:
            return []
        paper = self.dataset if self.is_paper else None
        return [tabulate(self.runs, metric, paper, self._averaged()) for metric in self.metrics]

    def generators(self) -> list[dict[str, str]]:
        """What each generator declares, and how much of U its instrument still holds."""
        once = self.runs.dropna(subset="mse_in").drop_duplicates(["row", "seed"])
        rows = []
        for name, runs in once.groupby("row", sort=False):
            passed = f"{(runs['verdict'] == 'supported').sum()} of {len(runs)}"
            rows.append(
                {"name": name, "corr": f"{runs['instrument_corr_u'].mean():.3f}"}
                | {"passed": passed if runs["verdict"].notna().any() else ""}
                | runs.iloc[0][["reads", "assumes"]].to_dict()
            )
        return rows

    def panels(self, read_curves: Callable[[str], Series | None]) -> dict[str, dict[str, Series]]:
        """The curves of the lowest seed, for two backbones, if they have one truth."""
        runs = self.runs.dropna(subset="mse_in")
        runs = runs[runs["seed"] == runs["seed"].min()]
        columns = (
            ordered(runs["column"], FIGURE_BACKBONES)[:2] if runs["data"].nunique() == 1 else []
        )
        panels: dict[str, dict[str, Series]] = {column: {} for column in columns}
        for run in runs[runs["column"].isin(columns)].itertuples():
            if curves := read_curves(run.run_id):
                panels[run.column][run.row] = curves
        return {column: lines for column, lines in panels.items() if lines}

    def _averaged(self) -> list[str]:
        """The columns that Average may use: in the paper's tables only the paper's, and the
        default DualIV never beside KernelIV, whose predictions it repeats."""
        columns = [] if self.is_sweep else list(self.runs["column"].unique())
        if self.is_paper and set(columns) & set(BACKBONES):
            columns = [name for name in columns if name in BACKBONES]
        repeats = self.preset == "default" and "kerneliv" in columns
        return [name for name in columns if not (repeats and name == "dualiv")]


def sections(results: pd.DataFrame) -> list[Section]:
    """The paper's two tables first, even if they were not run."""
    found = [_section(name, "default", "", results[:0]) for name in PAPER_TABLES]
    for (dataset, preset), runs in results.groupby(["dataset", "preset"]):
        found += [_section(dataset, preset, *each) for each in _topics(runs)]
    return list({(each.dataset, each.preset, each.topic): each for each in found}.values())


def _topics(runs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    changed = runs["changes"].map(bool)
    if not changed.all():
        yield "", runs[~changed]
    keys = sorted({key for changes in runs["changes"] for key in changes})
    sweeps = {key: swept for key in keys if len(swept := _sweep(runs, key))}
    covered = [index for each in sweeps.values() for index in each.dropna(subset="value").index]
    placed = runs.index.isin([index for each in sweeps.values() for index in each.index])
    # Several sweeps, as in an ablation, are also shown side by side.
    rest = changed & (~placed | (len(sweeps) > 1 and runs.index.isin(covered)))
    if rest.any():
        yield CHANGED, runs[rest | _beside(runs, runs[rest])]
    yield from sweeps.items()


def _sweep(runs: pd.DataFrame, key: str) -> pd.DataFrame:
    """The series that have several values of this setting, and the other methods as baselines."""
    role = key.partition(".")[0]
    runs = runs.assign(
        value=[run.changes.get(key, run.settings.get(key, "default")) for run in runs.itertuples()],
        series=[_listed(changes, without=key) for changes in runs["changes"]],
    )
    values = runs.groupby(["generator", "backbone", "series"])["value"].transform("nunique")
    seeds = runs["seed"][(values > 1) & runs["changes"].map(lambda changes: key in changes)]
    runs = runs[runs["seed"].isin(seeds)]
    swept = runs[values[runs.index] > 1]
    if role not in ("generator", "backbone"):
        return swept
    other = "backbone" if role == "generator" else "generator"
    settings = {(run[other], _listed(run["changes"], without=role)) for run in swept.to_records()}
    alike = [(run[other], _listed(run["changes"])) in settings for run in runs.to_records()]
    baselines = runs[~runs[role].isin(swept[role]) & pd.Series(alike, runs.index, bool)]
    return pd.concat([swept, baselines.assign(value=None)])


def _beside(runs: pd.DataFrame, shown: pd.DataFrame) -> pd.Series:
    """The runs with unchanged methods, on the data, backbones and seeds of those shown."""
    data = {_listed(changes, only="dataset") for changes in shown["changes"]}
    return (
        runs["changes"].map(_listed).isin(data)
        & runs["backbone"].isin(shown["backbone"])
        & runs["seed"].isin(shown["seed"])
    )


def _section(dataset: str, preset: str, topic: str, runs: pd.DataFrame) -> Section:
    """Label the runs, and put them in the order of the table."""
    every = [set(changes.items()) for changes in runs["changes"]]
    context = dict(sorted(set.intersection(*every))) if every else {}
    values = runs["value"] if "value" in runs else [None] * len(runs)
    own: list[Changes] = [
        {key: value for key, value in changes.items() if key not in context}
        | ({} if pd.isna(value) else {topic: str(value)})
        for changes, value in zip(runs["changes"], values, strict=True)
    ]
    runs = runs.assign(
        row=list(map(_row, runs["generator"], own, strict=True)),
        column=list(map(_column, runs["backbone"], own, strict=True)),
        data=[_listed(changes, only="dataset") for changes in own],
        series=[_listed(changes, without=topic) for changes in own],
    )
    generators = ordered(runs["generator"], PAPER_GENERATORS)
    keys = [
        (
            generators.index(name),
            sorted((key, by_size(value)) for key, value in changes.items()),
            seed,
        )
        for name, changes, seed in zip(runs["generator"], own, runs["seed"], strict=True)
    ]
    order = sorted(range(len(runs)), key=keys.__getitem__)
    return Section(dataset, preset, topic, context, runs.iloc[order])


def by_size(value: str) -> tuple[float, str]:
    """A key that sorts numbers as numbers, and before any text."""
    try:
        return float(value), value
    except ValueError:
        return math.inf, value


def _row(generator: str, changes: Changes) -> str:
    return ", ".join(filter(None, [generator, _listed(changes, without="backbone")]))


def _column(backbone: str, changes: Changes) -> str:
    return ", ".join(filter(None, [backbone, _listed(changes, only="backbone")]))


def _listed(changes: Changes, only: str = "", without: str = "") -> str:
    """`only` and `without` each name a role or one setting."""
    return ", ".join(
        f"{key}={value}"
        for key, value in sorted(changes.items())
        if only in ("", key.partition(".")[0]) and without not in (key, key.partition(".")[0])
    )
