"""Time one backbone of the PyPI package mliv. `make bench` runs this in mliv's own environment.

Usage: python bench_mliv.py NAME FOLDER. FOLDER holds train.csv, valid.csv, test.csv and grid.csv.
"""

import contextlib
import io
import json
import os
import sys
import time

import pandas as pd
import torch
from mliv import inference
from mliv.utils import CausalDataset

# The VIV authors' row caps. Without them these two build n x n matrices, one in Python loops.
ROW_CAPS = {"KernelIV": 1000, "DualIV": 100}
PREDICT_FROM_TENSORS = {"NN2SLS", "OneSIV", "DFIV"}

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # AGMM reloads networks that it pickled
    data, grid = CausalDataset(f"{folder}/"), pd.read_csv(f"{folder}/grid.csv")
    model = getattr(inference, name)()
    model.config |= {"device": "cpu", "num": ROW_CAPS.get(name, -1)}
    with contextlib.redirect_stdout(io.StringIO()):
        start = time.process_time()
        model.fit(data)
        seconds = time.process_time() - start
        grid = grid[:: 10 if name == "DualIV" else 1]
        inputs = [grid[columns].to_numpy() for columns in (["t"], ["x1", "x2"])]
        if name in PREDICT_FROM_TENSORS:
            inputs = [torch.tensor(each, dtype=torch.float32) for each in inputs]
        predicted = model.predict(data.train, *inputs)
    error = float(((predicted.ravel() - grid["target"].to_numpy()) ** 2).mean())
    print(json.dumps({"cpu": seconds, "mse_in": error}))
