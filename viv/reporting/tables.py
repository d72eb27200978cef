"""The paper's tables, generator by backbone, from a frame with one row for each run."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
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
NOT_RUN = "not run"
TITLES = {
    "mse_in": "The paper's MSE, in-sample",
    "mse_out": "The paper's MSE, out-of-sample",
    "effect_rmse": "Error of the slope in the treatment",
    "effect_mean": "Average slope in the treatment",
    "bias_removed": "Share of the naive bias removed, median (interquartile range) over the tables",
}


@dataclass(frozen=True)
class Entry:
    """One table cell. `note` tells of seeds that failed, are missing or older, or do not apply.
    `bold` marks the best two of a column, and `best` the first of them."""

    mean: float
    sd: float
    note: str = ""
    paper: str = ""
    bold: bool = False
    best: bool = False

    @property
    def text(self) -> str:
        if np.isnan(self.mean):
            return self.note
        spread = "" if np.isnan(self.sd) else f" ({_number(self.sd)})"
        return f"{_number(self.mean)}{spread} {self.note}".strip()


@dataclass(frozen=True)
class Table:
    """`first_added` names the first row that is not in the paper. `averaged` has the backbones
    and the seeds behind the Average column."""

    metric: str
    columns: list[str]
    rows: dict[str, list[Entry]]
    references: dict[str, float]
    first_added: str | None
    averaged: str

    @property
    def title(self) -> str:
        return TITLES[self.metric]

    def as_run(self) -> Table:
        """Without the rows and columns in which nothing was run, or an Average of one column."""
        rows = {name: row for name, row in self.rows.items() if any(e.note != NOT_RUN for e in row)}
        kept = [
            any(each.note != NOT_RUN for each in column)
            for column in zip(*rows.values(), strict=True)
        ]
        if self.columns[-1] == "Average" and sum(kept) <= 2:
            kept[-1] = False
        rows = {name: list(compress(row, kept)) for name, row in rows.items()}
        return replace(self, columns=list(compress(self.columns, kept)), rows=rows)

    def frame(self) -> pd.DataFrame:
        cells = [
            {"generator": name, "backbone": column} | vars(entry)
            for name, entries in self.rows.items()
            for column, entry in zip(self.columns, entries, strict=True)
        ]
        references = [{"generator": name, "mean": value} for name, value in self.references.items()]
        frame = pd.DataFrame(cells + references)
        frame.insert(0, "metric", self.metric)
        return frame


def tabulate(runs: pd.DataFrame, metric: str, paper: str | None, averaged: list[str]) -> Table:
    """Mean and sd over seeds, for each `row` and `column` of the runs, in their order.

    paper: the data set whose printed figures go beside ours, and whose whole grid is shown.
    averaged: the columns that Average may use. It has the mean and sd of a row's means.
    """
    names = list(dict.fromkeys([*(PAPER_GENERATORS if paper else []), *runs["row"]]))
    backbones = ordered(runs["backbone"], BACKBONES, whole=bool(paper))
    labels = runs.groupby("backbone")["column"].unique()
    columns = [label for name in backbones for label in labels.get(name, [name])]
    stats, seeds = _statistics(runs, metric), runs["seed"].nunique()
    entries = {
        (name, column): _cell(stats.get((name, column)), seeds)
        for name in names
        for column in columns
    }
    scored = runs.dropna(subset=metric)
    best: dict[tuple[str, str], float] = {}
    for column, each in scored.groupby("column"):
        best |= {(name, column): rank for name, rank in _best_two(comparable(each), metric).items()}
    basis = comparable(scored[scored["column"].isin(averaged)])
    if averaged:
        columns.append("Average")
        best |= {(name, "Average"): rank for name, rank in _best_two(basis, metric).items()}
        for name in names:
            entries[name, "Average"] = _average(runs, basis[basis["row"] == name], name, metric)
    printed = paper_figures(paper, metric)
    rows = {
        name: [
            replace(
                entries[name, column],
                paper=printed.get(name, {}).get(column, ""),
                bold=(name, column) in best,
                best=best.get((name, column)) == 1,
            )
            for column in columns
        ]
        for name in names
    }
    added = runs["row"][~runs["generator"].isin(PAPER_GENERATORS)]
    used = [column for column in columns if column in set(basis["column"])]
    return Table(
        metric,
        columns,
        rows,
        _references(runs, metric) if runs["data"].nunique() == 1 else {},
        added.iloc[0] if len(added) else None,
        f"{'; '.join(used)}, on {basis['seed'].nunique()} of the seeds" if used else "",
    )


def ordered(names: pd.Series, first: list[str], whole: bool = False) -> list[str]:
    """The names in `first` (all of them, if `whole`), then any others."""
    present = set(names)
    return [name for name in first if whole or name in present] + sorted(present - set(first))


def paper_figures(dataset: str | None, metric: str) -> dict[str, dict[str, str]]:
    """Tables 1 and 2 of Li and Yao (2024) as printed, by generator and backbone."""
    paper = _paper()
    chosen = paper[(paper["dataset"] == dataset) & (paper["metric"] == metric)]
    return chosen.drop(columns=["dataset", "metric"]).set_index("generator").to_dict("index")


def printed_figures(text: str) -> tuple[float, float]:
    """Mean and sd from a cell such as `0.45 (0.05)`. A cell such as `>1000` has neither."""
    mean, _, sd = text.partition(" (")
    return (float(mean), float(sd.rstrip(")"))) if sd else (np.nan, np.nan)


@cache
def _paper() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("paper.csv"), dtype=str, keep_default_na=False)


def comparable(runs: pd.DataFrame) -> pd.DataFrame:
    """The most runs on which rows can be held against one another: for each data set, one set
    of columns and seeds, and the rows that have all of it."""
    kept = [runs[:0]]
    for _, part in runs.groupby("data"):
        pairs = list(zip(part["column"], part["seed"], strict=True))
        held: dict[str, set[tuple[str, int]]] = {}
        for name, pair in zip(part["row"], pairs, strict=True):
            held.setdefault(name, set()).add(pair)
        options = [
            (basis, [name for name in held if basis <= held[name]])
            for basis in (*held.values(), set.intersection(*held.values()))
            if basis
        ]
        basis, names = max(
            options, key=lambda each: (len(each[1]) > 1, len(each[0]) * len(each[1]))
        )
        kept.append(part[part["row"].isin(names) & np.array([pair in basis for pair in pairs])])
    return pd.concat(kept)


def _centres(runs: pd.DataFrame, metric: str, by: list[str]) -> pd.Series:
    """A share of a bias is wild where that bias is tiny, so it gets its median."""
    return runs.groupby(by)[metric].agg("median" if metric == "bias_removed" else "mean")


def _best_two(runs: pd.DataFrame, metric: str) -> dict[str, float]:
    """The rank of each."""
    best: dict[str, float] = {}
    for _, part in runs.groupby("data"):
        aim = {"effect_mean": part["effect_true"].mean(), "bias_removed": 1.0}.get(metric, 0.0)
        distance = (_centres(part, metric, ["row", "column"]).groupby("row").mean() - aim).abs()
        ranks = distance.rank(method="min")
        best |= ranks[ranks <= 2].to_dict() if len(ranks) > 1 else {}
    return best


def _average(runs: pd.DataFrame, basis: pd.DataFrame, name: str, metric: str) -> Entry:
    if len(basis):
        means = _centres(basis, metric, ["column"])
        return Entry(means.mean(), means.std())
    own = runs[runs["row"] == name]
    if own[metric].notna().any():
        return Entry(np.nan, np.nan, "not comparable")
    return Entry(np.nan, np.nan, "not applicable" if own["inapplicable"].notna().any() else NOT_RUN)


def _statistics(runs: pd.DataFrame, metric: str) -> dict[tuple[str, str], dict[str, float]]:
    groups = runs.groupby(["row", "column"])
    values = groups[metric]
    stats = values.agg(["std", "count", "size"])
    if metric == "bias_removed":
        stats["std"] = (values.quantile(0.75) - values.quantile(0.25)).where(stats["count"] > 1)
    return stats.assign(
        centre=_centres(runs, metric, ["row", "column"]),
        inapplicable=groups["inapplicable"].count(),
        older=groups["older"].sum(),
    ).to_dict("index")


def _cell(stats: dict[str, float] | None, seeds: int) -> Entry:
    if stats is None:
        return Entry(np.nan, np.nan, NOT_RUN)
    failed = stats["size"] - stats["count"] - stats["inapplicable"]
    if not stats["count"]:
        return Entry(np.nan, np.nan, "failed" if failed else "not applicable")
    gaps = {
        "failed": failed,
        "not applicable": stats["inapplicable"],
        "missing": seeds - stats["size"],
        "older": stats["older"],
    }
    note = ", ".join(f"{count:.0f} {kind}" for kind, count in gaps.items() if count)
    return Entry(stats["centre"], stats["std"], f"[{note}]" if note else "")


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
