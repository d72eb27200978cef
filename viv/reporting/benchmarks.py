"""The report of a benchmark sweep: tables in three formats, Figure 3 and one page."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from viv.reporting import figures
from viv.reporting.pages import render
from viv.reporting.tables import (
    PAPER_GENERATORS,
    PLANTED_METRICS,
    SIMULATED_METRICS,
    Table,
    ordered,
    tabulate,
)

PAPER_TABLES = {"demands": ("table1", "Table 1: Demands"), "twins": ("table2", "Table 2: Twins")}
FIGURE_BACKBONES = ["deepiv", "dfiv"]


@dataclass(frozen=True)
class Section:
    """Runs of one data set with one preset and one set of overrides."""

    dataset: str
    preset: str
    variant: str
    runs: pd.DataFrame

    @property
    def is_paper(self) -> bool:
        return self.dataset in PAPER_TABLES and not self.variant

    @property
    def is_planted(self) -> bool:
        return bool(self.runs["source"].notna().any())

    @property
    def name(self) -> str:
        """A file name. Overrides may hold any character, so a hash stands for them."""
        base = PAPER_TABLES[self.dataset][0] if self.is_paper else self.dataset
        variant = self.variant and hashlib.sha256(self.variant.encode()).hexdigest()[:8]
        return re.sub(
            r"\W",
            "_",
            "_".join(
                filter(None, [base, self.preset if self.preset != "default" else "", variant])
            ),
        )

    @property
    def title(self) -> str:
        base = PAPER_TABLES[self.dataset][1] if self.is_paper else self.dataset
        return ", ".join(
            filter(
                None,
                [base, f"preset={self.preset}" if self.preset != "default" else "", self.variant],
            )
        )

    @property
    def seeds(self) -> str:
        seeds = sorted(self.runs["seed"].unique().tolist())
        if len(seeds) > 10 and seeds[-1] - seeds[0] < len(seeds):
            return f"{seeds[0]} to {seeds[-1]}"
        return ", ".join(map(str, seeds))

    def tables(self) -> list[Table]:
        paper = self.dataset if self.is_paper else None
        metrics = PLANTED_METRICS if self.is_planted else SIMULATED_METRICS
        return [tabulate(self.runs, metric, paper) for metric in metrics] if len(self.runs) else []

    def generators(self) -> list[dict[str, str]]:
        """What each generator declares, and how much of U its instrument still holds."""
        once = self.runs.dropna(subset="mse_in").drop_duplicates(["generator", "seed"])
        rows = []
        for name in ordered(once["generator"], PAPER_GENERATORS):
            runs = once[once["generator"] == name]
            passed = (
                f"{(runs['verdict'] == 'supported').sum()} of {len(runs)}"
                if runs["verdict"].notna().any()
                else ""
            )
            declared = runs.iloc[0][["reads", "assumes"]].to_dict()
            rows.append(
                {"name": name, "corr": f"{runs['instrument_corr_u'].mean():.3f}", "passed": passed}
                | declared
            )
        return rows

    def panels(
        self, read_curves: Callable[[str], figures.Series]
    ) -> dict[str, dict[str, figures.Series]]:
        """The curves of the lowest seed, for two backbones."""
        runs = self.runs.dropna(subset="mse_in")
        runs = runs[runs["seed"] == runs["seed"].min()]
        ids = runs.set_index(["backbone", "generator"])["run_id"]
        return {
            backbone: {
                name: read_curves(ids[backbone][name])
                for name in ordered(ids[backbone].index, PAPER_GENERATORS)
            }
            for backbone in ordered(runs["backbone"], FIGURE_BACKBONES)[:2]
        }


def sections(results: pd.DataFrame) -> list[Section]:
    """The paper's two tables first, even if they were not run."""
    found = {(name, "default", ""): results[:0] for name in PAPER_TABLES}
    found |= dict(iter(results.groupby(["dataset", "preset", "variant"])))
    return [Section(*key, runs.sort_values("seed")) for key, runs in found.items()]


def write_report(
    results: pd.DataFrame, read_curves: Callable[[str], figures.Series], folder: Path
) -> Path:
    """Write everything into `folder`, and return the page."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = []
    for section in sections(results):
        tables, figure = section.tables(), None
        (folder / f"{section.name}.md").write_text(
            render("tables.md", section=section, tables=tables), "utf-8"
        )
        (folder / f"{section.name}.tex").write_text(
            render("tables.tex", section=section, tables=tables), "utf-8"
        )
        frames = {table.metric: table.frame() for table in tables} or {
            "not run": pd.DataFrame({"generator": [""]})
        }
        pd.concat(frames, names=["metric"]).droplevel(1).to_csv(folder / f"{section.name}.csv")
        if panels := section.panels(read_curves):
            figure = figures.png(figures.comparison(panels))
            (
                folder / ("figure3.png" if section.name == "table1" else f"{section.name}.png")
            ).write_bytes(figure)
        parts.append((section, tables, figure))
    page = folder / "index.html"
    page.write_text(render("benchmarks.html", parts=parts), "utf-8")
    return page
