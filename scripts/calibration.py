"""How often `generator=auto` answers, and how often it is right, on simulated designs.

Writes docs/calibration.md, and exits with 1 if a target is missed. Finished designs are kept
under outputs/ until viv's code changes, so an interrupted run goes on where it stopped.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from viv.data import Benchmark, Demands, Twins
from viv.data.benchmark import Split
from viv.data.designs import DESIGNS
from viv.errors import InputError
from viv.evaluation.metrics import instrument_corr_u
from viv.generators import Auto, Structural
from viv.pipeline.fingerprints import digest, source_digest
from viv.reporting.pages import render
from viv.stats.slopes import slopes
from viv.storage import replacing

ROOT = Path(__file__).parents[1]


def answer(name: str, seed: int) -> dict[str, Any]:
    data = DESIGNS[name].simulate(np.random.default_rng(seed))
    auto = Auto(seed=seed).fit(data.y, data.t, x=data.x)
    found, truth = auto.answer_, slopes(data.g, data.t, data.x).mean()
    (low, high), supported = found.interval, found.verdict == "supported"
    return {
        "supported": supported,
        "lewbel": supported and "lewbel" in auto.attempts_,
        "covers": float(low <= truth <= high) if supported else np.nan,
        "wrong": supported and not low <= truth <= high,
        "width": high - low if supported else np.nan,
        "naive_error": abs(found.naive_effect - truth),
    }


def instrument(source: str | Benchmark, seed: int) -> dict[str, Any]:
    split: Split = (
        DESIGNS[source].simulate(np.random.default_rng(seed)).split()
        if isinstance(source, str)
        else source.replication(seed).train
    )
    sample = split.sample
    generator = Structural(seed=seed).fit(sample.y, sample.t, x=sample.x)
    return {
        "before": instrument_corr_u(sample.t, split),
        "after": instrument_corr_u(generator.transform(sample.y, sample.t, x=sample.x), split),
        "supported": generator.answer_.verdict == "supported",
    }


def means(
    task: Callable[[Any, int], dict[str, Any]], source: Any, seeds: range, jobs: int
) -> dict[str, float]:
    path = (
        ROOT
        / "outputs"
        / "calibration"
        / f"{digest(source_digest('viv'), task.__name__, source, seeds)}.csv"
    )
    if not path.exists():
        with replacing(path) as draft:
            pd.DataFrame(Parallel(jobs)(delayed(task)(source, seed) for seed in seeds)).to_csv(
                draft, index=False
            )
    result = pd.read_csv(path).mean()
    print(source, result.round(3).to_dict(), flush=True)
    return result.to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "calibration.md")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.draws)

    answers = pd.DataFrame(
        {"name": name, "kind": design.kind, "rows": design.rows}
        | means(answer, name, seeds, options.jobs)
        for name, design in DESIGNS.items()
    )
    large = answers.query("kind == 'identified' and rows >= 5000")
    supported = large["supported"].mean()
    pooled = {
        "supported": supported,
        "covers": 1 - large["wrong"].mean() / supported,
        "wrong": answers["wrong"].max(),
    }

    sources: dict[str, str | Benchmark] = {
        f"Demands, rho {rho}": Demands(rho=rho) for rho in (-0.9, -0.5, 0, 0.5, 0.9)
    }
    try:
        Twins().load()
        sources["Twins"] = Twins()
    except InputError as error:
        print(f"Twins is left out. {error}")
    sources |= {
        name: name
        for name, design in DESIGNS.items()
        if design.kind == "identified" and name != "Demands"
    }
    instruments = {
        name: means(instrument, source, seeds[:10], options.jobs)
        for name, source in sources.items()
    }

    page = render(
        "calibration.md",
        answers=answers.to_dict("records"),
        pooled=pooled,
        instruments=instruments,
        seeds=seeds,
    )
    options.page.write_text(page, "utf-8")
    print(f"Wrote {options.page}: {pooled}")
    if pooled["supported"] < 0.8 or pooled["covers"] < 0.9 or pooled["wrong"] > 0.1:
        sys.exit(
            "A target is missed: supported at least 80%, covers at least 90%, wrong at most 10%."
        )


if __name__ == "__main__":
    main()
