"""The paper's tables, generator by backbone, from a frame with one row for each run."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

PAPER_GENERATORS = ["noneiv", "uas", "was", "modeiv", "autoiv", "giv", "viv", "trueiv"]
BACKBONES = [
    "poly2sls",
    "nn2sls",
    "kerneliv",
    "dualiv",
    "deepiv",
    "onesiv",
    "dfiv",
    "deepgmm",
    "agmm",
]
SIMULATED_METRICS = ["mse_in", "mse_out", "effect_rmse", "effect_mean"]
PLANTED_METRICS = ["bias_removed"]
TITLES = {
    "mse_in": "The paper's MSE, in-sample",
    "mse_out": "The paper's MSE, out-of-sample",
    "effect_rmse": "Error of the slope in T",
    "effect_mean": "Average slope in T",
    "bias_removed": "Share of the naive bias removed, median (interquartile range) over the tables",
}


@dataclass(frozen=True)
class Entry:
    """One table cell. `note` tells of seeds that failed, are missing or do not apply."""

    mean: float
    sd: float
    note: str = ""
    paper: str = ""
    bold: bool = False

    @property
    def text(self) -> str:
        if np.isnan(self.mean):
            return self.note
        spread = "" if np.isnan(self.sd) else f" ({_number(self.sd)})"
        return f"{_number(self.mean)}{spread} {self.note}".strip()


@dataclass(frozen=True)
class Table:
    """`rows` has the paper's generators first; `first_added` names the first of the others."""

    metric: str
    columns: list[str]
    rows: dict[str, list[Entry]]
    references: dict[str, float]

    @property
    def title(self) -> str:
        return TITLES[self.metric]

    @property
    def first_added(self) -> str | None:
        return next((name for name in self.rows if name not in PAPER_GENERATORS), None)

    def frame(self) -> pd.DataFrame:
        cells = [
            {"generator": name, "backbone": column} | vars(entry)
            for name, entries in self.rows.items()
            for column, entry in zip(self.columns, entries, strict=True)
        ]
        references = [{"generator": name, "mean": value} for name, value in self.references.items()]
        return pd.DataFrame(cells + references)


def tabulate(runs: pd.DataFrame, metric: str, paper_dataset: str | None) -> Table:
    """Mean and sd over seeds. The Average column has the mean and sd of a row's means."""
    printed = paper_figures(paper_dataset, metric)
    whole = paper_dataset is not None
    generators = ordered(runs["generator"], PAPER_GENERATORS, whole)
    backbones = ordered(runs["backbone"], BACKBONES, whole)
    seeds = runs["seed"].nunique()
    stats = _statistics(runs, metric)
    cells = {}
    for generator in generators:
        row = [_cell(stats.get((generator, backbone)), seeds) for backbone in backbones]
        means = pd.Series([mean for mean, _, _ in row])
        count = means.count()
        note = "" if count == len(row) else f"[{count} of {len(row)}]"
        if not count:
            note = "not applicable" if row[0][2] == "not applicable" else "not run"
        cells[generator] = [*row, (means.mean(), means.std(), note)]
    aim = {"effect_mean": runs["effect_true"].mean(), "bias_removed": 1.0}.get(metric, 0.0)
    ranks = (
        (pd.DataFrame({name: [mean for mean, _, _ in row] for name, row in cells.items()}) - aim)
        .abs()
        .rank(axis=1, method="min")
    )
    columns = [*backbones, "Average"]
    rows = {
        name: [
            Entry(*cell, printed.get(name, {}).get(column, ""), bool(ranks[name][i] <= 2))
            for i, (column, cell) in enumerate(zip(columns, row, strict=True))
        ]
        for name, row in cells.items()
    }
    return Table(metric, columns, rows, _references(runs, metric))


def ordered(names: pd.Series, first: list[str], whole: bool = False) -> list[str]:
    """The names in `first` (all of them, if `whole`), then any others."""
    present = set(names)
    return [name for name in first if whole or name in present] + sorted(present - set(first))


def paper_figures(dataset: str | None, metric: str) -> dict[str, dict[str, str]]:
    """Tables 1 and 2 of Li and Yao (2024) as printed, by generator and backbone."""
    paper = _paper()
    chosen = paper[(paper["dataset"] == dataset) & (paper["metric"] == metric)]
    return chosen.drop(columns=["dataset", "metric"]).set_index("generator").to_dict("index")


@cache
def _paper() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("paper.csv"), dtype=str, keep_default_na=False)


def _statistics(runs: pd.DataFrame, metric: str) -> dict[tuple[str, str], dict[str, float]]:
    """A share of a bias is wild where that bias is tiny, so it gets its median and quartiles."""
    groups = runs.groupby(["generator", "backbone"])
    values = groups[metric]
    stats = values.agg(["mean", "std", "count", "size"])
    if metric == "bias_removed":
        spread = values.quantile(0.75) - values.quantile(0.25)
        stats = stats.assign(mean=values.median(), std=spread.where(stats["count"] > 1))
    return stats.assign(inapplicable=groups["inapplicable"].count()).to_dict("index")


def _cell(stats: dict[str, float] | None, seeds: int) -> tuple[float, float, str]:
    if stats is None:
        return np.nan, np.nan, "not run"
    failed = stats["size"] - stats["count"] - stats["inapplicable"]
    if not stats["count"]:
        return np.nan, np.nan, "failed" if failed else "not applicable"
    gaps = {
        "failed": failed,
        "not applicable": stats["inapplicable"],
        "missing": seeds - stats["size"],
    }
    note = ", ".join(f"{count:.0f} {kind}" for kind, count in gaps.items() if count)
    return stats["mean"], stats["std"], f"[{note}]" if note else ""


def _references(runs: pd.DataFrame, metric: str) -> dict[str, float]:
    if metric in ("effect_rmse", "bias_removed"):
        return {}
    per_seed = runs.dropna(subset=metric).drop_duplicates("seed")
    if metric == "effect_mean":
        return {"true function": per_seed["effect_true"].mean(), "model that ignores T": 0.0}
    return {
        "true function": per_seed[f"true_{metric}"].mean(),
        "model that ignores T": per_seed[f"flat_{metric}"].mean(),
    }


def _number(value: float) -> str:
    return ">1000" if value > 1000 else f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
