"""How the rows of a sample were drawn."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.stats.absorbing import absorbed_parameters, demean
from viv.stats.covariance import Classical, Clustered, Covariance, Robust

Errors = Literal["robust", "classical"]


@dataclass(frozen=True)
class Sampling:
    """weights: positive, with mean 1.
    clusters: up to two groupings of dependent rows. They take precedence over `errors`.
    groups: the groupings whose fixed effects are absorbed.
    """

    rows: int
    weights: Array | None = None
    clusters: tuple[Array, ...] = ()
    groups: tuple[Array, ...] = ()
    errors: Errors = "robust"

    def __getitem__(self, rows: Array | slice) -> "Sampling":
        def recoded(groupings: tuple[Array, ...]) -> tuple[Array, ...]:
            return tuple(pd.factorize(each[rows])[0] for each in groupings)

        return replace(
            self,
            rows=len(np.arange(self.rows)[rows]),
            weights=None
            if self.weights is None
            else self.weights[rows] / self.weights[rows].mean(),
            clusters=recoded(self.clusters),
            groups=recoded(self.groups),
        )

    @cached_property
    def covariance(self) -> Covariance:
        absorbed = absorbed_parameters(self.groups, self.clusters)
        if self.clusters:
            return Clustered(self.rows, absorbed, self.clusters)
        return (Robust if self.errors == "robust" else Classical)(self.rows, absorbed)

    def mean(self, values: Array) -> Array:
        return np.average(values, axis=0, weights=self.weights)

    def weighted(self, columns: Array) -> Array:
        """Columns on which plain least squares is weighted least squares."""
        return columns if self.weights is None else columns * np.sqrt(self.weights)[:, None]

    def within(self, columns: Array) -> Array:
        """The columns less their fixed effects."""
        return demean(columns, self.groups, self.weights) if self.groups else columns

    def between(self, columns: Array) -> Array:
        """The columns' fixed effects at each row, with mean zero."""
        if not self.groups:
            return np.zeros_like(columns)
        return columns - self.within(columns) - self.mean(columns)
