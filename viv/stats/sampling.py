"""How the rows of a sample were drawn."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.stats.absorbing import Absorber, absorbed_parameters, indicators, levels
from viv.stats.covariance import Classical, Clustered, Covariance, Robust

Errors = Literal["robust", "classical"]
# A subset takes whole groups if they would otherwise keep fewer rows than this.
WHOLE_BELOW = 20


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

    def __getitem__(self, rows: Array | slice) -> Sampling:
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

    @cached_property
    def absorber(self) -> Absorber:
        return Absorber(self.groups, self.weights)

    @cached_property
    def units(self) -> Array:
        """The grouping into independent units: the fewer clusters, or else single rows."""
        return min(self.clusters, key=levels) if self.clusters else np.arange(self.rows)

    @property
    def unit_count(self) -> int:
        return levels(self.units)

    def totals(self, values: Array) -> Array:
        """The sum over each unit's rows."""
        return self._members @ values if self.clusters else values

    @cached_property
    def _members(self) -> Any:
        return indicators(self.units).T

    def subset(self, limit: int) -> Array | slice:
        """About `limit` rows, the same each time. Small fixed-effect groups stay whole."""
        if self.rows <= limit:
            return slice(None)
        finest = max(self.groups, key=levels, default=np.arange(self.rows))
        if levels(finest) * WHOLE_BELOW < limit:
            finest = np.arange(self.rows)
        taken = np.random.default_rng(0).random(levels(finest)) < limit / self.rows
        return np.flatnonzero(taken[finest])

    def mean(self, values: Array) -> Array:
        return values.mean(axis=0) if self.weights is None else self.weights @ values / self.rows

    def weighted(self, columns: Array) -> Array:
        """Columns on which plain least squares is weighted least squares."""
        return columns if self.weights is None else columns * np.sqrt(self.weights)[:, None]

    def within(self, columns: Array) -> Array:
        """The columns less their fixed effects."""
        return self.absorber.within(columns) if self.groups else columns

    def between(self, columns: Array) -> Array:
        """The columns' fixed effects at each row, with mean zero."""
        if not self.groups:
            return np.zeros_like(columns)
        return columns - self.within(columns) - self.mean(columns)
