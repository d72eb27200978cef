"""Runs a peer library on saved columns, in the peers' own environment, and prints one number.

Usage: calibration_peers.py doubleml|pynpiv columns.npz
"""

import sys
from typing import Any

import numpy as np


def doubleml(columns: Any) -> float:
    """The partially linear IV estimate, with boosted trees."""
    from doubleml import DoubleMLData, DoubleMLPLIV
    from sklearn.ensemble import HistGradientBoostingRegressor

    data = DoubleMLData.from_arrays(columns["x"], columns["y"], columns["t"], columns["z"])
    trees = HistGradientBoostingRegressor(early_stopping=True, random_state=0)
    np.random.seed(0)  # noqa: NPY002  (its folds come from the global generator)
    return float(DoubleMLPLIV(data, trees, trees, trees).fit().coef[0])


def pynpiv(columns: Any) -> float:
    """The mean width of its data-driven uniform band."""
    from npiv import npiv

    y, t, z, grid = (columns[name][:, None] for name in ("y", "t", "z", "grid"))
    np.random.seed(0)  # noqa: NPY002  (and so does its bootstrap)
    fit = npiv(y, t, z, X_eval=grid, progress=False, ucb_deriv=False)
    return float(np.mean(fit["h_upper"] - fit["h_lower"]))


if __name__ == "__main__":
    print({"doubleml": doubleml, "pynpiv": pynpiv}[sys.argv[1]](np.load(sys.argv[2])))
