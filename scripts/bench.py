"""Speed and memory. Runs the named suites, or all, and writes each to outputs/bench/SUITE.csv.

Exits with 1 if a target is missed. Linux only. Work runs on one thread, so CPU seconds are
comparable between machines with different numbers of cores.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
os.environ |= {"RAYON_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path

import bench_probes as probe
import numpy as np
import pandas as pd
import yaml
from bench_peer import REPEATS, other, panel, peer, slowdown
from bench_probes import RUN, Measured, command, forked

from viv.data import Demands, Spread
from viv.data.curves import Curved
from viv.data.designs import DESIGNS
from viv.data.instrumented import INSTRUMENTED
from viv.pipeline.store import Store
from viv.reporting.tables import BACKBONES, PAPER_GENERATORS

ROOT = Path(__file__).parents[1]
SIZES = list(product((1_000, 10_000, 100_000), (2, 50)))
GENERATORS = [
    "NoneIV",
    "Naive",
    "TrueIV",
    "UAS",
    "WAS",
    "ModeIV",
    "AutoIV",
    "GIV",
    "VIV",
    "Lewbel",
    "Structural",
]
# CPU seconds of the VIV authors' code on Demands, on a core where mliv's DeepGMM takes 64.
AUTHORS = {
    "NN2SLS": 422,
    "DeepIV": 26,
    "OneSIV": 116,
    "DFIV": 77,
    "DeepGMM": 105,
    "AGMM": 103,
    "VIV": 33,
}
# Their estimated CPU seconds for one seed of Table 1, on that core.
AUTHORS_SEED = 7770
# Rows, and the levels of each fixed effect.
PANELS = [(3_000, 100, 10), (1_000_000, 50_000, 20), (1_000_000, 20_000, 2_000)]
ANSWER_DESIGNS = ["normal, constant spread", "two regimes", "varying spread", "noise varies with X"]
MODELS = ["Linear2SLS", "Poly2SLS", "KernelIV", "DualIV", *list(AUTHORS)[:-1]]
Rows = Iterator[Measured]


def startup(scratch: Path) -> Rows:
    shown = command(RUN, "--help")
    yield {"what": "viv --help", "met": shown["wall"] < 1} | shown
    yield {"what": "import viv"} | command("-c", "import viv")
    yield {"what": "import a backbone"} | command("-c", "from viv.backbones import DeepIV")
    demo = RUN, "-m", "generator=viv,autoiv", "backbone=deepiv", f"output_dir={scratch}"
    first = command(*demo)
    yield {"what": "make demo", "met": first["wall"] < 60} | first
    yield {"what": "make demo again"} | command(*demo)


def demands(scratch: Path) -> Rows:
    """Ours beside mliv on the same rows, and beside the authors' times carried to this machine."""
    for rows, name in product((1_000, 10_000), [*MODELS[1:], "VIV", "Structural"]):
        row: Measured = {"method": name, "rows": rows} | forked(probe.method, name, Demands(n=rows))
        if name in AUTHORS and rows == 10_000:
            row["speedup"] = AUTHORS[name] * slowdown() / row["cpu"]
            row["met"] = row["speedup"] >= (5 if name == "VIV" else 20)
        elif name == "Structural":
            row["met"] = row["cpu"] <= 10  # with its rehearsals and other seeds
        yield row | (peer(name, rows) if name in MODELS else {})


def viv(scratch: Path) -> Rows:
    """The default VIV against the preset. Losses compare only on the same scaling."""
    preset = yaml.safe_load((ROOT / "conf" / "preset" / "authors.yaml").read_text())
    authors = preset["shared"] | preset["generator"]["viv"]
    for standardize, seed in product((True, False), range(3)):
        ours, theirs = (
            forked(probe.viv_loss, each | {"standardize": standardize}, Demands(), seed)
            for each in (dict[str, object](), authors)
        )
        met = ours["validation_loss"] <= theirs["validation_loss"]
        yield (
            {"standardize": standardize, "seed": seed, "met": met}
            | ours
            | {f"preset_{k}": v for k, v in theirs.items()}
        )


def methods(scratch: Path) -> Rows:
    for name, (rows, covariates) in product(GENERATORS + MODELS, SIZES):
        yield {"method": name, "rows": rows, "covariates": covariates} | forked(
            probe.method, name, Spread(n=rows, covariates=covariates)
        )


def sweeps(scratch: Path) -> Rows:
    """The same methods through the command line. Overhead is all that is not fitting."""
    for rows, covariates in SIZES:
        grids = {"generators": (GENERATORS, ["poly2sls"]), "backbones": (["trueiv"], MODELS)}
        for what, (made, fitted) in grids.items():
            folder = scratch / f"{what}{rows}_{covariates}"
            grid = f"generator={','.join(made).lower()}", f"backbone={','.join(fitted).lower()}"
            cost = command(
                RUN,
                "-m",
                "dataset=spread",
                f"dataset.n={rows}",
                f"dataset.covariates={covariates}",
                *grid,
                "workers=1",
                f"output_dir={folder}",
            )
            yield (
                {"what": what, "rows": rows, "covariates": covariates}
                | cost
                | _overhead(cost, folder)
            )


def tables(scratch: Path) -> Rows:
    """Without an instrument, from a file."""
    for rows, count in SIZES:
        table, size = probe.table(rows, count), {"rows": rows, "covariates": count}
        covariates = list(table.columns[:count])
        writers = {"csv": table.to_csv, "parquet": table.to_parquet, "dta": table.to_stata}
        for suffix, write in (
            writers | ({"xlsx": table.to_excel} if table.size < 1e6 else {})
        ).items():
            write(path := scratch / f"table.{suffix}")
            yield {"what": f"read {suffix}"} | size | forked(probe.reading, path, covariates)
        called = forked(probe.estimate, scratch / "table.csv", covariates)
        yield {"what": "viv.estimate"} | size | called


def answers(scratch: Path) -> Rows:
    """10,000 rows and 10 covariates without an instrument."""
    covariates, path = [f"x{index}" for index in range(10)], scratch / "table.csv"
    for name in ANSWER_DESIGNS:
        design = replace(DESIGNS[name], rows=10_000, covariates=10)
        Curved(design.simulate(np.random.default_rng(0))).table()[0].to_csv(path)
        calls = [forked(probe.estimate, path, covariates) for _ in range(REPEATS)]
        called, whole = min(calls, key=lambda call: call["cpu"]), _processes(path, covariates)
        met = called["cpu"] <= (10 if called["verdict"] == "supported" else 3)
        met = met and whole["command"] - whole["script"] <= 4
        yield {"design": name, "met": met} | called | whole


def instruments(scratch: Path) -> Rows:
    """With an instrument, from a file. Only the files need the backbone, and so torch."""
    for rows in (3_000, 100_000):
        table, roles = Curved(Spread(n=rows, covariates=10).draw(0)).table()
        table.to_csv(path := scratch / "table.csv")
        whole = _processes(path, roles["covariates"], instruments=roles["instruments"])
        yield {"rows": rows, "met": whole["command"] - whole["with_files"] <= 4} | whole


def _processes(path: Path, covariates: list[str], **others: list[str]) -> Measured:
    """CPU seconds of `viv.estimate` as a whole script, as one that also writes the command's
    files, and as the command. The first command also builds MLflow's database."""
    roles = {"outcome": "y", "treatment": "t", "covariates": covariates} | others
    call = f"import viv; result = viv.estimate({str(path)!r}, **{roles})"
    files = f"result.report({f'{path}.html'!r}); result.save({f'{path}.viv'!r})"
    settings = [f"dataset.{key}={value}" for key, value in (roles | {"path": path}).items()]
    output = f"output_dir={tempfile.mkdtemp(dir=path.parent)}"
    rounds = pd.DataFrame(
        {
            "script": command("-c", call)["cpu"],
            "with_files": command("-c", f"{call}; {files}")["cpu"],
            "command": command(RUN, "dataset=table", *settings, output)["cpu"],
        }
        for _ in range(REPEATS)
    )
    return rounds.min().to_dict() | {"first_command": rounds["command"][0]}


def linear(scratch: Path) -> Rows:
    """2SLS with two fixed effects and clusters, beside pyfixest. `cpu` is for the call, and
    `script` for the whole process."""
    for case in PANELS:
        ours, theirs = (panel(library, *case) for library in ("viv", "pyfixest"))
        if case[0] < 1_000_000:
            met = ours["script"] <= theirs["script"]
        else:
            met = ours["cpu"] <= theirs["cpu"] / 2 and ours["mb"] <= theirs["mb"]
        yield (
            dict(zip(("rows", "units", "others"), case, strict=True))
            | {"met": met and np.isclose(ours["effect"], theirs["effect"])}
            | ours
            | {f"pyfixest_{key}": value for key, value in theirs.items()}
        )


def nonlinear(scratch: Path) -> Rows:
    """The flexible estimate beside DoubleML's, and DeepIV beside statspai's."""
    designs = {name: each for name, each in INSTRUMENTED.items() if each.kind == "nonlinear"}
    for name, copies in product(designs, (1, 20)):
        draws = [designs[name].draw(np.random.default_rng(seed)) for seed in range(copies)]
        table, roles = pd.concat([each for each, _ in draws], ignore_index=True), draws[0][1]
        ours = forked(probe.instrumented, table, roles)
        theirs = other("doubleml", table, roles["covariates"])
        met = ours["cpu"] <= theirs["peer_cpu"]
        yield {"what": name, "rows": len(table), "met": met} | ours | theirs
    for rows in (1_000, 10_000):
        table, roles = Curved(Demands(n=rows).draw(0)).table()
        ours = forked(probe.method, "DeepIV", Demands(n=rows))
        theirs = other("statspai", table, roles["covariates"])
        met = ours["cpu"] <= theirs["peer_cpu"]
        yield {"what": "DeepIV", "rows": rows, "met": met} | ours | theirs


def scale(scratch: Path) -> Rows:
    """Times below 0.1 s count as 0.1 s: their ratio shows the size of the CPU's cache."""
    for name in GENERATORS + MODELS:
        small, large = (forked(probe.method, name, Spread(n=rows)) for rows in (100_000, 1_000_000))
        met = large["cpu"] <= 12.5 * max(small["cpu"], 0.1) and large["mb"] < min(
            4096, 12 * small["mb"]
        )
        met = met and large["error"] <= 1.1 * small["error"] + 0.001
        yield (
            {"method": name, "met": met}
            | {f"{key}_100k": small[key] for key in ("cpu", "mb", "error")}
            | {f"{key}_1m": large[key] for key in ("cpu", "mb", "error")}
        )


def table1(scratch: Path) -> Rows:
    grid = (
        f"generator={','.join(PAPER_GENERATORS)}",
        f"backbone={','.join(BACKBONES)}",
        "seed=range(10)",
    )
    cost = command(RUN, "-m", *grid, f"output_dir={scratch}")
    speedup = 10 * AUTHORS_SEED * slowdown() / cost["cpu"]
    yield (
        {"what": "720 cells", "met": speedup >= 150, "speedup": speedup, "slowdown": slowdown()}
        | cost
    )
    yield {"what": "report"} | command(RUN, "task=report", f"output_dir={scratch}")


def _overhead(cost: Measured, folder: Path) -> Measured:
    runs = [run.data for run in Store(folder).runs()]
    fitting = sum(run.metrics["fit_seconds"] for run in runs)
    fitting += sum(
        {run.tags["instrument"]: run.metrics["generator_seconds"] for run in runs}.values()
    )
    return {"cells": len(runs), "fitting": fitting, "overhead": cost["cpu"] - fitting}


def _rows(suite: Callable[[Path], Rows]) -> list[Measured]:
    with tempfile.TemporaryDirectory() as directory:
        return list(suite(Path(directory)))


if __name__ == "__main__":
    for slow in ("viv.generators.auto", "sklearn.ensemble"):
        import_module(slow)  # so that no probe is timed with these imports, as no peer is
    suites = {
        suite.__name__: suite
        for suite in (
            startup,
            demands,
            viv,
            methods,
            sweeps,
            tables,
            answers,
            instruments,
            linear,
            nonlinear,
            scale,
            table1,
        )
    }
    (results := ROOT / "outputs" / "bench").mkdir(parents=True, exist_ok=True)
    missed = []
    for chosen in sys.argv[1:] or suites:
        print(f"\n== {chosen}, which may take several minutes", flush=True)
        # In a process of its own, or the memory that one suite leaves would count in the next.
        measured = pd.DataFrame(forked(_rows, suites[chosen]))
        measured.to_csv(results / f"{chosen}.csv", index=False)
        print(measured.to_string(index=False, na_rep="", float_format="{:.4g}".format), flush=True)
        missed += [chosen] * ("met" in measured and not measured["met"].dropna().all())
    sys.exit(f"Targets missed in: {', '.join(missed)}" if missed else 0)
