"""Draws with an instrument: intervals, bands and the ensemble, against the truth and the peers."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory

import viv
from viv import backbones
from viv.data import Benchmark
from viv.data.curves import CURVED, Curved
from viv.data.instrumented import EFFECT, INSTRUMENTED
from viv.data.sample import Array, doses
from viv.evaluation import planting
from viv.evaluation.metrics import score
from viv.evaluation.planting import Case, plant, public_table
from viv.generators import Structural
from viv.results.groups import grouped
from viv.results.response import CURVE_POINTS
from viv.stats.instruments import InstrumentTests
from viv.stats.linear import hull
from viv.stats.slopes import slopes
from viv.tables.preparing import prepare
from viv.tables.reading import Reading
from viv.tables.roles import Roles

Row = dict[str, Any]
ROOT = Path(__file__).parents[1]
PEER, PEER_SCRIPT = ROOT / ".peer" / "bin" / "python", ROOT / "scripts" / "calibration_peers.py"
SINGLES = [name for name in backbones.__all__ if name not in ("Backbone", "Ensemble")]


def interval(name: str, seed: int) -> Row:
    """`plain` is the Anderson-Rubin interval without any correction, joined to the usual one if
    there are several instruments."""
    table, roles = INSTRUMENTED[name].draw(np.random.default_rng(seed))
    result = viv.estimate(table, **roles, progress=False)
    problem = prepare(table, Roles(**roles), Reading()).problem
    row = {
        "name": name,
        "kind": INSTRUMENTED[name].kind,
        "covers": result.interval[0] <= EFFECT <= result.interval[1],
        "bounded": bool(np.isfinite(result.interval).all()),
        "supported": result.verdict == "supported",
        "method": result.method,
    }
    low, high = np.multiply(problem.linear.two_stage.interval, problem.encoders.unit)
    row["usual_covers"] = low <= EFFECT <= high
    if row["kind"] == "ordinary":
        tests = InstrumentTests(problem.linear)
        plain = hull(*tests.robust_set(), *[problem.linear.two_stage.interval] * (tests.count > 1))
        row["wider"] = np.ptp(result.interval) / (np.ptp(plain) * problem.encoders.unit)
    return row


def real_interval(case: Case, seed: int) -> Row:
    rng = np.random.default_rng([seed, *case.name.encode()])
    data = planting.with_targeted_instrument(plant(public_table(case.table), case, False, rng), rng)
    table, roles = Curved(data).table()
    result = viv.estimate(table, **roles, seed=seed, progress=False)
    usual = result.coefficients.query("equation == '2sls'").iloc[0]
    return {
        "held_out": case.held_out,
        "flexible": result.method == "flexible",
        "supported": result.verdict == "supported",
        "covers": result.interval[0] <= planting.EFFECT <= result.interval[1],
        "usual_covers": abs(usual["estimate"] - planting.EFFECT) <= 1.96 * usual["error"],
    }


def flexible(name: str, seed: int) -> Row:
    table, roles = INSTRUMENTED[name].draw(np.random.default_rng(seed))
    ours = viv.estimate(table, **roles, progress=False).effect
    columns = {"y": table["y"], "t": table["t"], "z": table["z0"], "x": table[roles["covariates"]]}
    theirs = _peer("doubleml", **columns)
    return {"name": name, "ours": (ours - EFFECT) ** 2, "theirs": (theirs - EFFECT) ** 2}


def band(name: str, seed: int) -> Row:
    return {"name": name} | _band(CURVED[name](np.random.default_rng(seed)), seed)


def real_band(case: Case, seed: int) -> Row:
    """The effect is constant on even seeds. On odd ones it varies with X and bends."""
    rng, bent = np.random.default_rng([seed, *case.name.encode()]), seed % 2 == 1
    data = planting.with_instrument(plant(public_table(case.table), case, bent, rng), bent, rng)
    kind = {"held_out": case.held_out, "bent": bent, "coin": len(np.unique(data.z)) == 2}
    return kind | _band(Curved(data), seed)


def _band(design: Curved, seed: int) -> Row:
    """The band before it is widened to hold a backbone's curve, which can only add coverage."""
    (table, roles), data, weights = design.table(), design.data, design.columns.get("weights")
    result = viv.estimate(table, **roles, seed=seed, progress=False)
    if not (uncertainty := result.response.uncertainty):
        return {"supported": False}
    grid = doses(data.t, CURVE_POINTS)
    truth = [np.average(data.g(np.full(len(table), t), data.x), weights=weights) for t in grid]
    low, high = uncertainty.band(grid)
    row = {"supported": True, "width": np.mean(high - low)}
    effect = np.average(slopes(data.g, data.t, data.x), weights=weights)
    row["interval"] = float(result.interval[0] <= effect <= result.interval[1])
    row["covers"] = float(np.all((low <= truth) & (truth <= high)))
    if design.by is not None:
        effects, members = result.effects(f"x{design.by}"), grouped(table[f"x{design.by}"])[1].T
        members = members if weights is None else members * weights
        truth = members @ slopes(data.g, data.t, data.x) / members.sum(axis=1)
        row["groups"] = np.mean((effects["low"] <= truth) & (truth <= effects["high"]))
    return row


def band_width(name: str, seed: int) -> Row:
    """Of the band that a user gets, with the default backbone."""
    table, roles = CURVED[name](np.random.default_rng(seed)).table()
    curve = viv.estimate(table, **roles, seed=seed, progress=False).dose_response
    theirs = _peer("pynpiv", y=table["y"], t=table["t"], z=table["z0"], grid=curve["treatment"])
    return {"name": name, "ours": (curve["high"] - curve["low"]).mean(), "theirs": theirs}


def band_time(benchmark: Benchmark, seed: int) -> Row:
    """From the table to the curve, with torch already imported."""
    data = benchmark.draw(seed)
    table, roles = Curved(data).table()
    backbones.DeepIV()
    start = time.process_time()
    viv.estimate(table, **roles, progress=False).dose_response  # noqa: B018
    return {
        "rows": len(table),
        "covariates": data.x.shape[1],
        "seconds": time.process_time() - start,
    }


def ensemble(case: tuple[str, Benchmark, bool], seed: int) -> Row:
    name, benchmark, generated = case
    data = benchmark.replication(seed)
    y, t, x = data.train.sample.y, data.train.sample.t, data.train.sample.x
    z = (
        Structural(seed=seed).fit(y, t, x=x).transform(y, t, x=x)
        if generated
        else data.train.truth.z
    )

    def scores(backbone: str) -> dict[str, float]:
        model = getattr(backbones, backbone)(seed=seed).fit(y, t, z=z, x=x)
        return score(lambda t, x: model.predict(t, x=x), data)

    singles = {} if generated else {each: scores(each)["mse_do"] for each in SINGLES}
    return {"name": name} | scores("Ensemble") | singles


def _peer(library: str, **columns: Any) -> float:
    arrays = {name: np.array(values, order="C") for name, values in columns.items()}
    return _run_peer(library, PEER_SCRIPT.read_text(), arrays)


@Memory(ROOT / "outputs" / "calibration", verbose=0).cache
def _run_peer(library: str, script: str, columns: dict[str, Array]) -> float:
    """A peer's answer is kept for as long as its script and its data stay the same."""
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "columns.npz"), allow_pickle=False, **columns)
        command = [str(PEER), "-c", script, library, str(path)]
        output = subprocess.run(command, capture_output=True, check=True).stdout
    return float(json.loads(output.splitlines()[-1]))
