"""Runs the peers, each in a process of its own. All but pyfixest have their own environment."""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viv.data import Demands

SCRIPTS = Path(__file__).parent
PYTHON = os.environ.get("PEER_PYTHON", str(SCRIPTS.parent / ".peer" / "bin" / "python"))
LIMIT = 100
REFERENCE_SECONDS = 64
# Where a target is within the noise of one timing, the quickest of so many counts.
REPEATS = 3


@cache
def peer(name: str, rows: int) -> dict[str, Any]:
    """mliv's cost and error, or a note if it fails or runs too long. DeepGMM is the yardstick,
    so it has no time limit."""
    with tempfile.TemporaryDirectory() as folder:
        _write_rows(Demands(n=rows), Path(folder))
        command = [PYTHON, str(SCRIPTS / "bench_mliv.py"), name, folder]
        limit = None if name == "DeepGMM" else LIMIT
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=limit, check=False
            )
        except subprocess.TimeoutExpired:
            return {"mliv_note": f"over {LIMIT} s"}
    if done.returncode:
        return {"mliv_note": done.stderr.strip().splitlines()[-1][:80]}
    return {f"mliv_{key}": value for key, value in json.loads(done.stdout.splitlines()[-1]).items()}


def other(library: str, table: pd.DataFrame, covariates: list[str]) -> dict[str, Any]:
    """The CPU seconds of a fit by DoubleML or statspai, without its imports."""
    columns = {"y": table["y"], "t": table["t"], "z": table["z0"], "x": table[covariates]}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "columns.npz"), allow_pickle=False, **columns)
        found = _last_line(PYTHON, SCRIPTS / "bench_others.py", library, path)
    return {"peer": library, "peer_cpu": found}


def panel(library: str, rows: int, units: int, others: int) -> dict[str, Any]:
    """The quickest of several runs."""
    command = sys.executable, SCRIPTS / "bench_panel.py", library, rows, units, others
    return min((_last_line(*command) for _ in range(REPEATS)), key=lambda run: run["cpu"])


def _last_line(*command: Any) -> Any:
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def slowdown() -> float:
    """How much slower this machine is than the one on which the authors' code was timed."""
    return peer("DeepGMM", 10_000)["mliv_cpu"] / REFERENCE_SECONDS


def _write_rows(benchmark: Demands, folder: Path) -> None:
    split = benchmark.replication(0).train
    sample, truth = split.sample, split.truth
    x = {"x1": sample.x[:, 0], "x2": sample.x[:, 1]}
    frame = pd.DataFrame(
        x
        | {
            "z1": truth.z[:, 0],
            "t1": sample.t,
            "y1": sample.y,
            "g1": sample.y - truth.u,
            "u1": truth.u,
        }
    )
    for name in ("train", "valid", "test"):
        frame.to_csv(folder / f"{name}.csv", index=False)
    pd.DataFrame(x | {"t": truth.paper_grid, "target": truth.paper_target}).to_csv(
        folder / "grid.csv", index=False
    )
