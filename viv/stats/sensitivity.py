"""What the effect would be under a given amount of hidden confounding."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from viv.data.sample import Array
from viv.stats.linear import LinearModel

CORRELATIONS = np.arange(-18, 19) / 20


def sensitivity_table(effect: Array, error: Array) -> pd.DataFrame:
    """The effect and its 95% bounds at each of `CORRELATIONS` of T's residual with U."""
    margin = ndtri(0.975) * error
    bounds = {"low": effect - margin, "high": effect + margin}
    return pd.DataFrame({"correlation": CORRELATIONS, "effect": effect} | bounds)


def ols_sensitivity(model: LinearModel) -> pd.DataFrame:
    """OLS less the bias that each correlation implies (Kiviet 2020)."""
    ols, rho = model.ols, CORRELATIONS
    ratio = np.linalg.norm(ols.residual) / np.linalg.norm(model.t.left)
    stretch = 1 / np.sqrt(1 - rho**2)
    return sensitivity_table(ols.effect - rho * stretch * ratio, ols.error * stretch)
