"""Simulated tables with an instrument and a known g, for the calibration of bands."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from viv.data.benchmark import Simulation
from viv.data.demands import Demands
from viv.data.designs import DESIGNS
from viv.data.sample import Array

Rng = np.random.Generator
Function = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Curved:
    """`by` is the covariate that groups the rows. `columns` holds any `cluster` and `weights`.
    Without `instrumented`, the instrument is withheld and must be generated."""

    data: Simulation
    by: int | None = 0
    columns: dict[str, Array] = field(default_factory=dict)
    instrumented: bool = True

    def table(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        """With the arguments of `viv.estimate` that describe it."""
        x, z = pd.DataFrame(self.data.x).add_prefix("x"), pd.DataFrame(self.data.z).add_prefix("z")
        roles = {"outcome": "y", "treatment": "t", "covariates": list(x)}
        roles |= {"instruments": list(z) * self.instrumented} | {
            name: name for name in self.columns
        }
        return pd.concat([x, z], axis=1).assign(y=self.data.y, t=self.data.t, **self.columns), roles


def _alone(rng: Rng, shape: Callable[[Array], Array], rows: int = 3000) -> Curved:
    z, u = rng.uniform(-3, 3, (rows, 1)), rng.normal(size=rows)
    t = z[:, 0] + u + rng.normal(0, 0.3, rows)
    return Curved(
        Simulation(t, z[:, :0], z, u + rng.normal(0, 0.5, rows), lambda t, _: shape(t)), None
    )


def _covariates(rng: Rng, rows: int, count: int) -> Array:
    """The first is a category of three levels."""
    return np.column_stack([rng.integers(3, size=rows), rng.normal(size=(rows, count - 1))])


def _many(rng: Rng, g: Function, count: int, instruments: int = 1, rows: int = 5000) -> Curved:
    x, z, u = (
        _covariates(rng, rows, count),
        rng.normal(size=(rows, instruments)),
        rng.normal(size=rows),
    )
    t = (
        1.2 * z.sum(axis=1) / instruments**0.5
        + 0.4 * x[:, 1:5].sum(axis=1)
        + u
        + rng.normal(0, 0.5, rows)
    )
    noise = np.exp(0.25 * x[:, 1]) * rng.normal(size=rows)
    return Curved(Simulation(t, x, z, 1.5 * u + noise, g))


def _rich(t: Array, x: Array) -> Array:
    level = np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + 0.5 * x[:, 4:10].sum(axis=1)
    return (1 + 0.5 * x[:, 0] + 0.3 * x[:, 1]) * t + np.sin(t) + level


def _quadratic(t: Array, x: Array) -> Array:
    return 0.25 * t**2 - (1 + x[:, 0]) * t + x[:, 1] ** 2


def _binary_treatment(rng: Rng) -> Curved:
    x, z, u = (
        _covariates(rng, 4000, 3),
        rng.integers(2, size=(4000, 1)) * 1.0,
        rng.normal(size=4000),
    )
    t = 1.0 * ((1.5 + 0.5 * x[:, 0]) * z[:, 0] - 1 + 0.5 * x[:, 1] + u > 0)

    def g(t: Array, x: Array) -> Array:
        return (1 + x[:, 0] + 0.5 * x[:, 1]) * t + x[:, 2] ** 2

    return Curved(Simulation(t, x, z, u + rng.normal(size=4000), g))


def _binary_instrument(rng: Rng) -> Curved:
    x, z, u = (
        _covariates(rng, 4000, 3),
        rng.integers(2, size=(4000, 1)) * 1.0,
        rng.normal(size=4000),
    )
    t = 1.5 * z[:, 0] + 0.3 * x[:, 1] + u + rng.normal(0, 0.5, 4000)
    return Curved(Simulation(t, x, z, u + rng.normal(size=4000), _quadratic))


def _survey(rng: Rng) -> Curved:
    cluster, x = np.arange(3000) % 60, _covariates(rng, 3000, 3)
    z, u = (rng.normal(size=(2, 60))[:, cluster] + rng.normal(size=(2, 3000))) / 2**0.5
    t = 1.5 * z + 0.5 * x[:, 1] + u
    data = Simulation(t, x, z[:, None], u + rng.normal(size=3000), _quadratic)
    return Curved(data, columns={"cluster": cluster, "weights": 0.5 + x[:, 0]})


def _multiplicative(rng: Rng) -> Curved:
    """No control function fits: the confounder's weight in T grows with the instrument."""
    x, z, u = _covariates(rng, 4000, 2), rng.uniform(-2, 2, (4000, 1)), rng.normal(size=4000)
    t = np.exp(0.5 * z[:, 0] + 0.25 * u + 0.1 * x[:, 1])
    return Curved(
        Simulation(
            t, x, z, u + rng.normal(0, 0.5, 4000), lambda t, x: 2 * np.sqrt(t.clip(0)) + x[:, 1]
        )
    )


def _circle(rng: Rng) -> Curved:
    """The instrument is valid only given a jump in the covariates that the outcome shares."""

    def inside(x: Array) -> Array:
        return 1.0 * (x[:, 1] ** 2 + x[:, 2] ** 2 < 1.4)

    x, u = _covariates(rng, 3000, 4), rng.normal(size=3000)
    z = inside(x) + rng.normal(size=3000)
    t = z + u + rng.normal(0, 0.5, 3000)

    def g(t: Array, x: Array) -> Array:
        return np.sin(t) - t + 2 * inside(x)

    return Curved(Simulation(t, x, z[:, None], u + rng.normal(size=3000), g))


def _demands(rng: Rng) -> Curved:
    return Curved(Demands().simulate(rng).standardized(), by=1)


def _generated(rng: Rng, design: str) -> Curved:
    return Curved(DESIGNS[design].simulate(rng), instrumented=False)


CURVED: dict[str, Callable[[Rng], Curved]] = {
    "sine, no covariates": partial(_alone, shape=np.sin),
    "absolute value, no covariates": partial(_alone, shape=np.abs),
    "line, no covariates, 500 rows": partial(_alone, shape=lambda t: -t, rows=500),
    "Demands": _demands,
    "20 covariates": partial(_many, g=_rich, count=20),
    "three instruments": partial(_many, g=_quadratic, count=5, instruments=3, rows=2000),
    "binary treatment": _binary_treatment,
    "binary instrument": _binary_instrument,
    "60 clusters and weights": _survey,
    "log-normal treatment": _multiplicative,
    "a jump along a circle": _circle,
    "generated instrument, sine": partial(_generated, design="sine effect"),
    "generated instrument, varying effect": partial(_generated, design="effect varies with X"),
    "generated instrument, Demands": lambda rng: replace(_demands(rng), instrumented=False),
}
