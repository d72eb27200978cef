"""Time one backbone of the PyPI package mliv. `make bench` runs this in mliv's own environment.

Usage: python bench_mliv.py NAME FOLDER. FOLDER holds train.csv, valid.csv, test.csv and grid.csv.
"""

import contextlib
import io
import json
import resource
import sys
import time

import pandas as pd
from mliv import inference
from mliv.utils import CausalDataset

# The VIV authors' row caps. Without them these two build n x n matrices, one in Python loops.
ROW_CAPS = {"KernelIV": 1000, "DualIV": 100}

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    data, grid = CausalDataset(f"{folder}/"), pd.read_csv(f"{folder}/grid.csv")
    model = getattr(inference, name)()
    model.config |= {"device": "cpu", "num": ROW_CAPS.get(name, -1)}
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        model.fit(data)
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        grid = grid[:: 10 if name == "DualIV" else 1]
        predicted = model.predict(data.train, grid[["t"]].to_numpy(), grid[["x1", "x2"]].to_numpy())
    error = float(((predicted.ravel() - grid["target"].to_numpy()) ** 2).mean())
    print(json.dumps({"cpu": seconds, "mb": peak, "mse_in": error}))
