"""Simulated designs with known answers, for calibrating and testing the generators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from viv.data.benchmark import Benchmark, Simulation
from viv.data.demands import Demands, Rows
from viv.data.sample import Array

Rng = np.random.Generator


def _spread(x: Array) -> Array:
    return np.exp(0.5 * x[:, 0])


def _one(x: Array) -> Array:
    return np.ones(len(x))


def _linear(t: Array, x: Array) -> Array:
    return -t + x[:, 0] + 0.5 * x[:, 1]


def _normal(rng: Rng, n: int) -> Array:
    return rng.normal(size=n)


@dataclass(frozen=True)
class Design:
    """T = link(mean(X) + spread(X) Z + weight(X) H) and Y = g(T, X) + H + noise_spread(X) e.

    X and the confounder H are standard normal. Z is drawn by `instrument` and e by `noise`.
    `kind` says what a method without Z can hope for: `broken` designs violate an assumption
    of the structural model in a way that shows in the data.
    """

    kind: Literal["identified", "unidentified", "broken"]
    rows: int
    covariates: int = 3
    g: Callable[[Array, Array], Array] = _linear
    mean: Callable[[Array], Array] = lambda x: 0.5 * x[:, 0] - 0.5 * x[:, 1]
    spread: Callable[[Array], Array] = _spread
    weight: Callable[[Array], Array] = lambda x: 0.8 * _one(x)
    noise_spread: Callable[[Array], Array] = lambda x: 0.7 * _one(x)
    instrument: Callable[[Rng, int], Array] = _normal
    noise: Callable[[Rng, int], Array] = _normal
    link: Callable[[Array], Array] = lambda t: t

    def simulate(self, rng: Rng) -> Simulation:
        x, hidden = rng.normal(size=(self.rows, self.covariates)), rng.normal(size=self.rows)
        z = self.instrument(rng, self.rows)
        t = self.link(self.mean(x) + self.spread(x) * z + self.weight(x) * hidden)
        u = hidden + self.noise_spread(x) * self.noise(rng, self.rows)
        return Simulation(t=t, x=x, z=z[:, None], u=u, g=self.g)


@dataclass(frozen=True)
class DemandsDesign(Design):
    rho: float = 0.5

    def simulate(self, rng: Rng) -> Simulation:
        return Demands(n=self.rows, rho=self.rho).simulate(rng).standardized()


DESIGNS = {
    "varying spread": Design("identified", 5_000),
    "varying spread, 1,000 rows": Design("identified", 1_000),
    "varying spread, 500 rows": Design("identified", 500),
    "20 covariates": Design(
        "identified",
        5_000,
        20,
        g=lambda t, x: 0.5 * t + 0.3 * x[:, :10].sum(axis=1),
        weight=lambda x: -0.8 * _one(x),
    ),
    "no confounding": Design("identified", 5_000, weight=lambda x: 0 * _one(x)),
    "sine effect": Design("identified", 5_000, g=lambda t, x: 2 * np.sin(t) + x[:, 0]),
    "effect varies with X": Design(
        "identified", 5_000, g=lambda t, x: (1 + 0.5 * x[:, 1]) * t + x[:, 0]
    ),
    "nonlinear covariates": Design(
        "identified",
        5_000,
        5,
        g=lambda t, x: 2 * t + x[:, 0] ** 2 + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3],
        mean=lambda x: np.sin(2 * x[:, 1]) + 0.5 * x[:, 0] ** 2,
        spread=lambda x: 0.4 + np.abs(x[:, 2]),
    ),
    "skewed treatment": Design(
        "identified", 5_000, spread=_one, instrument=lambda rng, n: rng.exponential(1.2, n)
    ),
    "two regimes": Design(
        "identified", 5_000, spread=_one, instrument=lambda rng, n: 3.0 * (rng.random(n) < 0.4)
    ),
    "Demands": DemandsDesign("identified", 10_000, 2),
    "normal, constant spread": Design("unidentified", 5_000, spread=_one),
    "normal, constant spread, 500 rows": Design("unidentified", 500, spread=_one),
    "binary treatment": Design("unidentified", 2_000, link=lambda t: (t > 0).astype(float)),
    "confounding scales with spread": Design(
        "unidentified", 5_000, weight=lambda x: 0.8 * _spread(x)
    ),
    "log-normal treatment": Design(
        "unidentified", 5_000, spread=_one, link=lambda t: np.exp(0.4 * t)
    ),
    "noise varies with X": Design("broken", 5_000, noise_spread=lambda x: np.exp(-0.6 * x[:, 0])),
    "heavy-tailed noise": Design("broken", 5_000, noise=lambda rng, n: rng.standard_t(3, n)),
    "noise and effect vary with X": Design(
        "broken",
        5_000,
        g=lambda t, x: (1 + 0.5 * x[:, 0]) * t,
        noise_spread=lambda x: np.exp(0.6 * x[:, 1]),
    ),
}


@dataclass(kw_only=True, eq=False)
class Spread(Benchmark):
    """The first design as a benchmark of any size: a linear effect, and a treatment whose
    spread follows the first covariate."""

    n: Rows = 5_000
    covariates: Annotated[int, Field(ge=2, le=2_000)] = 10

    def simulate(self, rng: Rng) -> Simulation:
        return Design("identified", self.n, self.covariates).simulate(rng)
