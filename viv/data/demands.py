"""Demands: airline ticket sales (Hartford et al. 2017), Eq. 12 of the VIV paper."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from viv.data.benchmark import Simulation, Standardized
from viv.data.sample import Array

Correlation = Annotated[float, Field(ge=-1, le=1)]
Rows = Annotated[int, Field(ge=100, le=10_000_000)]


@dataclass(kw_only=True, eq=False)
class Demands(Standardized):
    """`n` rows a split; `rho` is the correlation between the price shock V and U."""

    rho: Correlation = 0.5
    n: Rows = 10_000

    def simulate(self, rng: np.random.Generator) -> Simulation:
        customer = rng.choice(np.arange(1, 8), self.n)
        time = rng.uniform(0, 10, self.n)
        fuel = rng.normal(size=self.n)
        return market(customer, time, fuel, self.rho, rng)


def market(a: Array, c: Array, z: Array, rho: float, rng: np.random.Generator) -> Simulation:
    """Prices and sales, given customer type A, time of year C and fuel cost Z."""
    v = rng.normal(size=len(z))
    u = rho * v + rng.normal(0, np.sqrt(1 - rho**2), len(z))
    price = 25 + (z + 3) * _season(c) + v
    return Simulation(t=price, x=np.column_stack([c, a]), z=z[:, None], u=u, g=_sales)


def _season(c: Array) -> Array:
    square = (c - 5) ** 2
    return 2 * (square**2 / 600 + np.exp(-4 * square) + c / 10 - 2)


def _sales(t: Array, x: Array) -> Array:
    return 100 + (10 + t) * x[:, 1] * _season(x[:, 0]) - 2 * t
