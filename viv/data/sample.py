"""The numbers that a method sees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
MAX_DISCRETE_LEVELS = 10


@dataclass(frozen=True)
class Sample:
    """Outcome and treatment of shape (n,), covariates (n, d) and instruments (n, k).

    `d` and `k` may be 0. The arrays are read-only views.
    """

    y: Array
    t: Array
    x: Array
    z: Array

    def __post_init__(self) -> None:
        for name, array in vars(self).items():
            view = array.view()
            view.flags.writeable = False
            object.__setattr__(self, name, view)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array | slice) -> Sample:
        return Sample(self.y[rows], self.t[rows], self.x[rows], self.z[rows])

    @property
    def tx(self) -> Array:
        """The arguments of the structural function, treatment first."""
        return np.column_stack([self.t, self.x])

    @property
    def zx(self) -> Array:
        """Everything exogenous, instruments first."""
        return np.column_stack([self.z, self.x])

    def subset(self, limit: int | None, seed: int) -> Array | slice:
        """Random rows in their original order, or all if there are no more than `limit`."""
        if limit is None or len(self) <= limit:
            return slice(None)
        return np.sort(np.random.default_rng(seed).choice(len(self), limit, replace=False))


def doses(t: Array, points: int) -> Array:
    """A discrete treatment's levels, or evenly spaced points from the 2.5th to the 97.5th
    percentile."""
    if len(levels := np.unique(t)) <= MAX_DISCRETE_LEVELS:
        return levels.astype(float)
    low, high = np.percentile(t, [2.5, 97.5])
    return np.linspace(low, high, points)


def zscore(values: Array) -> Array:
    """Centre and scale along the first axis. A constant column becomes zeros."""
    sd = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(sd > 1e-12, sd, np.inf)
