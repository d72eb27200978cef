"""Times one fit of a peer on saved columns, in the peers' own environment.

Usage: bench_others.py doubleml|statspai columns.npz
"""

import sys
import time
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from calibration_peers import doubleml


def statspai(columns: Any) -> None:
    x = pd.DataFrame(columns["x"]).add_prefix("x")
    table = x.assign(y=columns["y"], t=columns["t"], z=columns["z"])
    import_module("statspai").DeepIV(table, "y", "t", ["z"], list(x)).fit()


if __name__ == "__main__":
    library, path = sys.argv[1:]
    for name in (library, "sklearn.ensemble", "torch._dynamo"):
        import_module(name)
    start = time.process_time()
    {"doubleml": doubleml, "statspai": statspai}[library](np.load(path))
    print(time.process_time() - start)
