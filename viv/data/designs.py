"""Simulated designs with known answers, for calibrating and testing the generators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from viv.data.benchmark import Simulation, Standardized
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

    X and Z are drawn by `covariate` and `instrument`, the confounder H by `hidden` and e by
    `noise`. With `clusters`, the rows are dealt to that many in turn, and those in one share
    a fifth of the variance of Z and of H.

    `kind` says what a method without Z can hope for:
    identified: T's spread reveals real confounding, so there should be an answer.
    shape: only T's shape does, which gives an estimate but never earns `supported`.
    unconfounded: there is no trace to find, so there is no answer.
    unidentified: nothing reveals the confounding, or the effect varies in a way that hides it.
    invisible: an assumption is violated in a way that the data need not show.
    """

    kind: Literal["identified", "shape", "unconfounded", "unidentified", "invisible"]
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
    covariate: Callable[[Rng, int], Array] = _normal
    hidden: Callable[[Rng, int], Array] = _normal
    clusters: int | None = None

    @property
    def cluster_labels(self) -> Array | None:
        return None if self.clusters is None else np.arange(self.rows) % self.clusters

    def simulate(self, rng: Rng) -> Simulation:
        x = self.covariate(rng, self.rows * self.covariates).reshape(self.rows, -1)
        hidden, z = self.hidden(rng, self.rows), self.instrument(rng, self.rows)
        if self.clusters:
            shared = rng.normal(size=(2, self.clusters))[:, self.cluster_labels]
            hidden, z = 0.8**0.5 * np.array([hidden, z]) + 0.2**0.5 * shared
        t = self.link(self.mean(x) + self.spread(x) * z + self.weight(x) * hidden)
        u = hidden + self.noise_spread(x) * self.noise(rng, self.rows)
        return Simulation(t=t, x=x, z=z[:, None], u=u, g=self.g)


@dataclass(frozen=True)
class DemandsDesign(Design):
    rho: float = 0.5

    def simulate(self, rng: Rng) -> Simulation:
        return Demands(n=self.rows, rho=self.rho).simulate(rng).standardized()


@dataclass(frozen=True)
class SalesDesign(Design):
    """The example of docs/your-data.md."""

    def simulate(self, rng: Rng) -> Simulation:
        month, trade = rng.integers(1, 13, self.rows), rng.integers(0, 2, self.rows)
        cost, demand, noise = rng.normal(size=(3, self.rows))
        return Simulation(
            t=20 + (0.3 + month / 5) * cost + demand,
            x=np.column_stack([month, trade]).astype(float),
            z=cost[:, None],
            u=3 * demand + noise,
            g=lambda t, x: 100 - 2 * t + x[:, 0] + 5 * x[:, 1],
        )


def _mirrored(t: Array, x: Array) -> Array:
    """An effect that adds twice the opposite of what the default confounding does to the slope."""
    variance = _spread(x) ** 2 + 0.8**2
    return (-1 - 2 * 0.8 / variance) * t + x[:, 0]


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
    "no confounding": Design("unconfounded", 5_000, weight=lambda x: 0 * _one(x)),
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
        "shape", 5_000, spread=_one, instrument=lambda rng, n: rng.exponential(1.2, n)
    ),
    "two regimes": Design(
        "shape", 5_000, spread=_one, instrument=lambda rng, n: 3.0 * (rng.random(n) < 0.4)
    ),
    "Demands": DemandsDesign("identified", 10_000, 2),
    "the manual's sales table": SalesDesign("identified", 3_000, 2),
    "uniform covariates, two of which move the spread": Design(
        "identified",
        5_000,
        covariate=lambda rng, n: rng.uniform(-1.7, 1.7, n),
        spread=lambda x: np.exp(0.4 * x[:, 0] + 0.3 * x[:, 2]),
    ),
    "100 clusters": Design("identified", 5_000, clusters=100),
    "15 clusters": Design("identified", 5_000, clusters=15),
    "normal, constant spread": Design("unidentified", 5_000, spread=_one),
    "normal, constant spread, 500 rows": Design("unidentified", 500, spread=_one),
    "binary treatment": Design("unidentified", 2_000, link=lambda t: (t > 0).astype(float)),
    "confounding scales with spread": Design(
        "unidentified", 5_000, weight=lambda x: 0.8 * _spread(x)
    ),
    "log-normal treatment": Design(
        "unidentified", 5_000, spread=_one, link=lambda t: np.exp(0.4 * t)
    ),
    "noise varies with X": Design(
        "identified", 5_000, noise_spread=lambda x: np.exp(-0.6 * x[:, 0])
    ),
    "heavy-tailed noise": Design("identified", 5_000, noise=lambda rng, n: rng.standard_t(3, n)),
    "noise and effect vary with X": Design(
        "unidentified",
        5_000,
        g=lambda t, x: (1 + 0.5 * x[:, 0]) * t,
        noise_spread=lambda x: np.exp(0.6 * x[:, 1]),
    ),
    "15 clusters, effect follows the spread": Design(
        "unidentified", 10_000, g=lambda t, x: (1 + x[:, 0]) * t, clusters=15
    ),
    "skewed confounder, constant spread": Design(
        "invisible",
        5_000,
        spread=_one,
        hidden=lambda rng, n: (rng.gamma(20, size=n) - 20) / 20**0.5,
    ),
    "confounding scales partly with spread": Design(
        "invisible", 5_000, weight=lambda x: 0.8 * _spread(x) ** 0.5
    ),
    "confounding varies with another covariate": Design(
        "invisible", 5_000, weight=lambda x: 0.8 + 0.4 * np.tanh(x[:, 1])
    ),
    "effect mirrors the confounding": Design("invisible", 5_000, g=_mirrored),
}


@dataclass(kw_only=True, eq=False)
class Spread(Standardized):
    """The first design as a benchmark of any size: a linear effect, and a treatment whose
    spread follows the first covariate."""

    n: Rows = 5_000
    covariates: Annotated[int, Field(ge=2, le=2_000)] = 10

    def simulate(self, rng: Rng) -> Simulation:
        return Design("identified", self.n, self.covariates).simulate(rng)
