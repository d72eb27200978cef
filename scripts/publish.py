"""Write docs/results.csv, docs/results.md and their figures from the runs in MLflow.

Usage: python scripts/publish.py [output_dir ...], with the runs of `make reproduce` in the first.
"""

import json
import sys
from pathlib import Path

import pandas as pd

from viv.pipeline.results import METRICS, PARAMS, current, results_table
from viv.pipeline.store import Store
from viv.reporting import figures
from viv.reporting.claims import claims, headlines
from viv.reporting.pages import render
from viv.reporting.reproduction import compared_with_paper
from viv.reporting.sections import sections

DOCS = Path(__file__).parents[1] / "docs"


def publish(stores: list[Store]) -> None:
    results = pd.concat([current(results_table(each.runs())) for each in stores], ignore_index=True)
    results = results[~results["changes"].map(bool)]
    planted = results.query("dataset == 'planted' and preset == 'default' and seed < 50")
    results = results.query("dataset in ('demands', 'twins') and seed < 10").sort_values(
        ["preset", *PARAMS], ascending=[False, *[True] * len(PARAMS)]
    )
    published = results[PARAMS + METRICS].drop(columns="bias_removed")
    published.to_csv(DOCS / "results.csv", index=False, float_format="%.5g")

    default = results.query("preset == 'default'")
    demands, twins = sections(default)
    page = render(
        "results.md",
        sections=[demands, twins, *sections(planted)[2:]],
        headlines=headlines(default),
        claims=claims(default),
        authors=compared_with_paper(results.query("preset == 'authors'")),
    )
    (DOCS / "results.md").write_text(page, "utf-8")

    panels = demands.panels(lambda run_id: json.loads(stores[0].read(run_id, "curves.json")))
    (DOCS / "figure3.png").write_bytes(figures.png(figures.comparison(panels)))
    three = {name: panels["deepiv"][name] for name in ("viv", "structural", "trueiv")}
    curves = figures.comparison({"Demands, DeepIV, seed 0": three}, ranked=False)
    (DOCS / "curves.png").write_bytes(figures.png(curves))


if __name__ == "__main__":
    publish([Store(Path(folder).resolve()) for folder in sys.argv[1:] or ["outputs"]])
