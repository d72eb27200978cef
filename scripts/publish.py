"""Write docs/results.csv, docs/results.md and their figures from the runs in MLflow.

Usage: python scripts/publish.py [output_dir]
"""

import json
import sys
from pathlib import Path

from viv.pipeline.results import METRICS, PARAMS, current, results_table
from viv.pipeline.store import Store
from viv.reporting import figures
from viv.reporting.benchmarks import sections
from viv.reporting.claims import claims, headlines, preset_comparison
from viv.reporting.pages import render

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    store = Store(Path(sys.argv[1] if sys.argv[1:] else "outputs").resolve())
    results = current(results_table(store.runs()))
    results = results[results["variant"] == ""]
    planted = results[(results["dataset"] == "planted") & (results["preset"] == "default")]
    results = results[results["dataset"].isin(["demands", "twins"])]
    results = results[results["seed"] < 10].sort_values(
        ["preset", *PARAMS], ascending=[False, *[True] * len(PARAMS)]
    )
    default = results[results["preset"] == "default"]
    default[PARAMS + METRICS].drop(columns="bias_removed").to_csv(
        DOCS / "results.csv", index=False, float_format="%.5g"
    )
    demands, twins = sections(default)
    page = render(
        "results.md",
        sections=[demands, twins, *sections(planted)[2:]],
        headlines=headlines(default),
        claims=claims(default),
        authors=preset_comparison(
            results[(results["preset"] == "authors") & (results["dataset"] == "demands")]
        ),
    )
    (DOCS / "results.md").write_text(page, "utf-8")
    panels = demands.panels(lambda run_id: json.loads(store.read(run_id, "curves.json")))
    (DOCS / "figure3.png").write_bytes(figures.png(figures.comparison(panels)))
    three = {name: panels["deepiv"][name] for name in ("viv", "structural", "trueiv")}
    (DOCS / "curves.png").write_bytes(
        figures.png(figures.comparison({"Demands, DeepIV, seed 0": three}, ranked=False))
    )
