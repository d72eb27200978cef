"""How often viv answers, and how often it is right.

Writes docs/calibration.md, and exits with 1 if a target is missed. Finished draws are kept
under outputs/ until the code changes, so an interrupted run goes on where it stopped.
"""

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from typing import Any

import calibration_draws as draws
import calibration_instruments as given
import pandas as pd
from joblib import Parallel, delayed

from viv.data import Benchmark, Demands, Shapes, Spread, Twins
from viv.data.curves import CURVED
from viv.data.designs import DESIGNS
from viv.data.instrumented import INSTRUMENTED
from viv.data.shapes import SHAPES
from viv.errors import InputError
from viv.evaluation.planting import cases
from viv.evaluation.studies import studies
from viv.pipeline.fingerprints import code_digest, digest
from viv.reporting.pages import render
from viv.storage import replacing

ROOT = Path(__file__).parents[1]
Draw = Callable[[Any, int], draws.Row]
SOURCES = "viv.api.estimate", "viv.generators.Auto", "viv.backbones.Ensemble"
Tables = dict[str, Any]
Targets = dict[str, bool]
GROUPS = {False: "used for tuning", True: "kept out of tuning"}


def run(draw: Draw, sources: Iterable[Any], seeds: range, jobs: int) -> pd.DataFrame:
    code = digest(list(map(code_digest, [f"{draw.__module__}.{draw.__name__}", *SOURCES])))
    tasks = [delayed(kept)(code, draw, *pair) for pair in product(sources, seeds)]
    print(f"{draw.__name__}: {len(tasks)} draws", flush=True)
    return pd.DataFrame(Parallel(jobs)(tasks))


def kept(code: str, draw: Draw, source: Any, seed: int) -> draws.Row:
    path = ROOT / "outputs" / "calibration" / f"{digest(code, draw.__name__, source, seed)}.json"
    if not path.exists():
        with replacing(path) as draft:
            draft.write_text(json.dumps(draw(source, seed), default=lambda value: value.item()))
    return json.loads(path.read_text())


def planted_table(rows: pd.DataFrame) -> pd.DataFrame:
    both = pd.concat([rows.assign(group=rows["held_out"].map(GROUPS)), rows.assign(group="all")])
    return both.groupby("group", sort=False).agg(
        tables=("table", "nunique"),
        draws=("table", "size"),
        supported=("supported", "sum"),
        wrong=("wrong", "sum"),
        ols=("ols_covers", "mean"),
        lewbel=("lewbel_covers", "mean"),
        structural=("structural_covers", "mean"),
    )


def real_table(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby("name", sort=False)
    figures = groups[["naive", "lewbel", "structural", "iv", "iv_low", "iv_high"]].median()
    return figures.join(groups[["placebo", "held_out"]].first()).join(
        groups[["supported", "wrong"]].sum()
    )


def simulated_table(rows: pd.DataFrame) -> pd.DataFrame:
    table = rows.groupby(["kind", "name"], sort=False).mean().reset_index()
    kinds = {kind: index for index, kind in enumerate(table["kind"].unique())}
    table = table.sort_values("kind", key=lambda column: column.map(kinds), kind="stable")
    return table.assign(covers=1 - table["wrong"] / table["supported"])


def benchmarks() -> dict[str, Benchmark]:
    found: dict[str, Benchmark] = {
        f"Demands, rho {rho}": Demands(rho=rho) for rho in (-0.9, -0.5, 0, 0.5, 0.9)
    }
    try:
        Twins().load()
    except InputError as error:
        print(f"Twins is left out. {error}")
        return found
    return found | {"Twins": Twins()}


def without_instruments(seeds: range, jobs: int) -> tuple[Tables, Targets]:
    planted = planted_table(run(draws.planted, cases(), seeds[:2], jobs))
    real = real_table(run(draws.real, studies(), seeds[:10], jobs))
    simulated = simulated_table(run(draws.simulated, DESIGNS, seeds[:20], jobs))
    instruments = {
        name: run(draws.instrument, [benchmark], seeds[:10], jobs).mean()
        for name, benchmark in benchmarks().items()
    }
    due = simulated.query("kind == 'identified' and rows >= 3000")
    pooled = {
        "supported": due["supported"].mean(),
        "covers": 1 - due["wrong"].sum() / due["supported"].sum(),
        "shape": simulated.query("kind == 'shape'")["structural_covers"].mean(),
    }
    tables = {"planted": planted, "real": real, "simulated": simulated, "instruments": instruments}
    return tables | {"pooled": pooled}, {
        "at most 1% of planted draws supported and wrong": planted.eval(
            "wrong <= 0.01 * draws"
        ).all(),
        "no placebo supported away from 0": not real.query("placebo")["wrong"].any(),
        "80% of identified designs supported": pooled["supported"] >= 0.8,
        "95% of those covering": pooled["covers"] >= 0.95,
        "90% covering where the shape identifies": pooled["shape"] >= 0.9,
    }


def with_instruments(seeds: range, jobs: int) -> tuple[Tables, Targets]:
    def means(draw: Draw, sources: Iterable[Any], count: int) -> pd.DataFrame:
        return run(draw, sources, seeds[:count], jobs).groupby("name", sort=False).mean()

    drawn = run(given.interval, INSTRUMENTED, seeds[:200], jobs).groupby("name", sort=False)
    intervals = drawn.mean(numeric_only=True).join(drawn[["kind", "method"]].agg(_commonest))
    targeted = run(given.real_interval, cases(), seeds[:2], jobs).groupby("held_out")
    real_intervals = targeted.mean().assign(draws=targeted.size()).rename(index=GROUPS)
    flexible = means(given.flexible, intervals.query("kind == 'nonlinear'").index, 50) ** 0.5
    generated = [name for name in CURVED if "generated" in name]
    bands = pd.concat(
        [
            means(given.band, [name for name in CURVED if name not in generated], 100),
            means(given.band, generated, 40),
        ]
    )
    widths = means(given.band_width, [name for name in CURVED if "no covariates" in name], 30)
    real = run(given.real_band, cases(), seeds[:2], jobs)
    real_bands = pd.concat(
        [
            _band_table(real, ["bent", "coin"]),
            _band_table(real[real["held_out"]], ["held_out"]),
        ]
    )
    sizes = [Demands(), Spread(n=10_000, covariates=20), Demands(n=100_000)]
    times = run(given.band_time, sizes, seeds[:1], jobs)
    contests: list[tuple[str, Benchmark, bool]] = [
        ("Demands", Demands(), False),
        ("Demands, `structural`", Demands(), True),
    ]
    contests += [(name, each, False) for name, each in benchmarks().items() if name == "Twins"]
    contests += [(name, Shapes.checked({"shape": name}), False) for name in SHAPES]
    ensemble = means(given.ensemble, [*contests, ("spread", Spread(), False)], 10)
    singles = ensemble[given.SINGLES].dropna()
    ensemble = ensemble.assign(best=singles.idxmin(axis=1), best_mse=singles.min(axis=1))
    tables = {"intervals": intervals, "flexible": flexible, "bands": bands, "widths": widths}
    tables |= {"real_intervals": real_intervals, "real_bands": real_bands}
    return tables | {"times": times, "ensemble": ensemble}, {
        "92% of intervals covering": pd.concat([intervals, real_intervals])["covers"].min() >= 0.92,
        "ordinary intervals at most 10% wider": intervals["wider"].max() <= 1.1,
        "90% of bands covering": pd.concat([bands, real_bands])["covers"].min() >= 0.9,
        "92% of group intervals covering": pd.concat([bands, real_bands])["groups"].min() >= 0.92,
        "bands at most 1.3 times pynpiv's": widths.eval("ours <= 1.3 * theirs").all(),
        "the ensemble at 0.035 on Demands": ensemble["mse_in"].iloc[:2].max() <= 0.035,
        "the ensemble within 10% of the best": not ensemble.eval("mse_do > 1.1 * best_mse").any(),
    }


def _band_table(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    means = {name: (name, "mean") for name in ("supported", "interval", "covers", "groups")}
    figures = rows.groupby(by).agg(draws=("bent", "size"), width=("width", "median"), **means)
    return figures.reset_index()


def _commonest(values: pd.Series) -> Any:
    return values.mode()[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200, help="the most for any one design")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "calibration.md")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.draws)

    tables: Tables = {}
    targets: Targets = {}
    for part in (with_instruments, without_instruments):
        found, met = part(seeds, options.jobs)
        tables, targets = tables | found, targets | met
    options.page.write_text(render("calibration.md", **tables, seeds=seeds), "utf-8")
    print(f"Wrote {options.page}")
    if missed := [name for name, met in targets.items() if not met]:
        sys.exit(f"Missed: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
