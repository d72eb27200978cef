"""One 2SLS fit with two fixed effects and clusters, as a user's script would make it.

Usage: bench_panel.py viv|pyfixest ROWS UNITS OTHERS. The last two are the effects' levels.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

COVARIATES = ["x1", "x2", "x3"]
Fit = Callable[[pd.DataFrame], float]


def simulate(rows: int, units: int, others: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.normal(size=rows) for name in ["z", *COVARIATES]})
    unit, other = rng.integers(units, size=rows), rng.integers(others, size=rows)
    u = rng.normal(size=rows) + np.sin(unit)
    t = table["z"] + table["x1"] + np.cos(other) + u
    y = 2 * t + table["x2"] + np.sin(other) + u + rng.normal(size=rows)
    return table.assign(y=y, t=t, unit=unit, other=other)


def ours() -> Fit:
    from viv import estimate

    return lambda table: (
        estimate(
            table,
            outcome="y",
            treatment="t",
            covariates=COVARIATES,
            instruments=["z"],
            absorb=["unit", "other"],
            cluster="unit",
        ).effect
    )


def theirs() -> Fit:
    from pyfixest import feols

    formula = f"y ~ {' + '.join(COVARIATES)} + [t ~ z] | unit + other"
    return lambda table: feols(formula, table, vcov={"CRV1": "unit"}).coef()["t"]


if __name__ == "__main__":
    fit, data = {"viv": ours, "pyfixest": theirs}[sys.argv[1]](), simulate(*map(int, sys.argv[2:]))
    start = time.process_time()
    effect, end = fit(data), time.process_time()
    # Unlike getrusage's, this peak does not start at that of the parent process.
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    print(json.dumps({"effect": effect, "cpu": end - start, "script": end, "mb": peak}))
