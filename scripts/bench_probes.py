"""Measures the CPU time and peak memory of one piece of work, in a process of its own."""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import viv
from viv import backbones, generators
from viv.data import Benchmark, Spread
from viv.evaluation.metrics import instrument_corr_u, score
from viv.tables.reading import Reading
from viv.tables.roles import Roles

Measured = dict[str, Any]
RUN = str(Path(__file__).parents[1] / "run.py")


def forked[Found](work: Callable[..., Found], *arguments: Any) -> Found:
    """Imports are done by now: they count towards memory but not towards time."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(work, *arguments).result()


def timed(work: Callable[[], Any]) -> tuple[Any, Measured]:
    start = time.process_time()
    result = work()
    return result, {
        "cpu": time.process_time() - start,
        "mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def command(*arguments: str) -> Measured:
    """Python with these arguments. CPU time includes its workers. Memory is that of its largest
    process, but never less than this one's, which it starts out as a copy of.
    """
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: python {' '.join(arguments)}")
    return {
        "cpu": usage.ru_utime + usage.ru_stime,
        "wall": time.perf_counter() - start,
        "mb": usage.ru_maxrss / 1024,
    }


def method(name: str, benchmark: Benchmark) -> Measured:
    """The error is a backbone's with the real instrument, or a generator's correlation with U."""
    data = benchmark.replication(0)
    sample, real = data.train.sample, data.train.truth.z
    y, t, x = sample.y, sample.t, sample.x
    if hasattr(backbones, name):
        model, cost = timed(lambda: getattr(backbones, name)().fit(y, t, z=real, x=x))
        scores = score(lambda t, x: model.predict(t, x=x), data)
        return cost | {"error": scores["mse_do"], "mse_in": scores["mse_in"]}
    generator = getattr(generators, name)()
    inputs = {"x": x, "z": real if generator.needs_instrument else None}
    z, cost = timed(lambda: generator.fit(y, t, **inputs).transform(y, t, **inputs))
    return cost | {"error": instrument_corr_u(z, data.train)}


def viv_loss(settings: dict[str, Any], benchmark: Benchmark, seed: int) -> Measured:
    sample = benchmark.replication(seed).train.sample
    model, cost = timed(
        lambda: generators.VIV(**settings, seed=seed).fit(sample.y, sample.t, x=sample.x)
    )
    # Without the adversarial term, which the paper and the authors' code measure differently.
    total, game = (
        np.array(model.curves_[f"viv/val_{key}"])[:, 1] for key in ("loss", "adversarial")
    )
    return cost | {"validation_loss": float(np.min(total - model.adversarial_weight * game))}


def table(rows: int, covariates: int) -> pd.DataFrame:
    sample = Spread(n=rows, covariates=covariates).replication(0).train.sample
    return pd.DataFrame(sample.x).add_prefix("x").assign(y=sample.y, t=sample.t)


def reading(path: Path, covariates: list[str]) -> Measured:
    return timed(
        lambda: Reading().read(
            path, Roles(outcome="y", treatment="t", covariates=tuple(covariates))
        )
    )[1]


def estimate(path: Path, covariates: list[str]) -> Measured:
    result, cost = timed(
        lambda: viv.estimate(
            path, outcome="y", treatment="t", covariates=covariates, progress=False
        )
    )
    report = timed(lambda: result.report(path.with_suffix(".html")))[1]
    return cost | {"verdict": result.verdict, "report_cpu": report["cpu"]}


def instrumented(table: pd.DataFrame, roles: dict[str, Any]) -> Measured:
    return timed(lambda: viv.estimate(table, **roles, progress=False))[1]
