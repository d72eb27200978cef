"""One call of `viv.estimate` on data whose answer is known, and what came of it."""

from typing import Any

import numpy as np
import pandas as pd

import viv
from viv.data import Benchmark, Simulation
from viv.data.designs import DESIGNS
from viv.evaluation.metrics import instrument_corr_u
from viv.evaluation.planting import Case, plant, public_table
from viv.evaluation.studies import Study
from viv.generators import Structural
from viv.stats.slopes import slopes

Row = dict[str, Any]


def planted(case: Case, seed: int) -> Row:
    """The effect is constant on even seeds, and varies on odd ones."""
    rng = np.random.default_rng([seed, *case.name.encode()])
    data = plant(public_table(case.table), case, seed % 2 == 1, rng)
    row = _against(_estimate(data, seed), slopes(data.g, data.t, data.x).mean())
    return row | {"table": case.table, "held_out": case.held_out}


def simulated(name: str, seed: int) -> Row:
    design = DESIGNS[name]
    data = design.simulate(np.random.default_rng(seed))
    result = _estimate(data, seed, design.cluster_labels)
    row = _against(result, slopes(data.g, data.t, data.x).mean())
    if result.instrument is not None:
        row["corr_u"] = instrument_corr_u(result.instrument, data.split())
    return row | {"name": name, "kind": design.kind, "rows": design.rows}


def real(study: Study, seed: int) -> Row:
    """A placebo's truth is zero. A study's is only known to lie in its instruments' interval."""
    table = public_table(study.table)
    result = viv.estimate(table, **study.roles, seed=seed, progress=False)
    row = _against(result, 0.0)
    if not study.is_placebo:
        known = viv.estimate(table, **study.roles, instruments=study.instruments, progress=False)
        apart = result.interval[0] > known.interval[1] or result.interval[1] < known.interval[0]
        row |= {"wrong": row["supported"] and apart, "iv": known.effect}
        row |= {"iv_low": known.interval[0], "iv_high": known.interval[1]}
    name = f"{study.table}: {study.outcome} on {study.treatment}"
    return row | {"name": name, "placebo": study.is_placebo, "held_out": study.held_out}


def instrument(benchmark: Benchmark, seed: int) -> Row:
    split = benchmark.replication(seed).train
    sample = split.sample
    generator = Structural(seed=seed).fit(sample.y, sample.t, x=sample.x)
    return {
        "before": instrument_corr_u(sample.t, split),
        "after": instrument_corr_u(generator.transform(sample.y, sample.t, x=sample.x), split),
        "supported": generator.answer_.verdict == "supported",
    }


def _estimate(data: Simulation, seed: int, clusters: Any = None) -> viv.Result:
    x = pd.DataFrame(data.x).add_prefix("x")
    return viv.estimate(
        x.assign(y=data.y, t=data.t, cluster=clusters),
        outcome="y",
        treatment="t",
        covariates=list(x),
        cluster=None if clusters is None else "cluster",
        seed=seed,
        progress=False,
    )


def _against(result: viv.Result, truth: float) -> Row:
    (low, high), supported = result.interval, result.verdict == "supported"
    row = {
        "supported": supported,
        "wrong": supported and not low <= truth <= high,
        "by_lewbel": result.method == "lewbel",
        "width": high - low if supported else np.nan,
        "naive": result.naive_effect,
        "naive_error": abs(result.naive_effect - truth),
    }
    for each in result.estimates.itertuples():
        row |= {
            each.method: each.effect,
            f"{each.method}_covers": float(each.low <= truth <= each.high),
        }
    return row
