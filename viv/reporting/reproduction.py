"""The runs under `preset=authors`, held against the paper's in-sample cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from viv.reporting.tables import BACKBONES, PAPER_GENERATORS, Entry, paper_figures, printed_figures

# A cell reproduces within so many of the paper's sds, or this share of its mean.
SDS, SHARE = 2, 0.25


@dataclass(frozen=True)
class Reproduction:
    """In `tables`, the cells that miss are bold. `close` of the paper's `finite` cells do not."""

    tables: dict[str, dict[str, list[Entry]]]
    backbones: list[str]
    finite: int
    close: int


def compared_with_paper(runs: pd.DataFrame) -> Reproduction:
    means = runs.groupby(["dataset", "generator", "backbone"])["mse_in"].mean()
    tables: dict[str, dict[str, list[Entry]]] = {}
    finite = close = 0
    for dataset in ("demands", "twins"):
        paper = paper_figures(dataset, "mse_in")
        tables[dataset] = {generator: [] for generator in PAPER_GENERATORS}
        for generator, row in tables[dataset].items():
            for backbone in BACKBONES:
                ours = means.get((dataset, generator, backbone), np.nan)
                mean, sd = printed_figures(text := paper[generator][backbone])
                printed, near = np.isfinite(mean), abs(ours - mean) <= max(SDS * sd, SHARE * mean)
                finite, close = finite + printed, close + near
                note = "not run" if np.isnan(ours) else ""
                row.append(Entry(ours, np.nan, note, text, bold=printed and not near))
    return Reproduction(tables, BACKBONES, finite, close)
