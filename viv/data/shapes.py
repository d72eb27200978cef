"""Four effect shapes without covariates, after Bennett, Kallus and Schnabel (2019)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from viv.data.benchmark import Simulation, Standardized
from viv.data.demands import Rows
from viv.data.sample import Array

SHAPES: dict[str, Callable[[Array], Array]] = {
    "sin": np.sin,
    "step": lambda t: (t >= 0).astype(float),
    "abs": np.abs,
    "linear": lambda t: t,
}


@dataclass(kw_only=True, eq=False)
class Shapes(Standardized):
    """T = Z1 + e + noise and Y = shape(T) + e + noise, with Z uniform on [-3, 3]^2.

    The confounder e is standard normal and each noise has sd 0.1. Z2 is irrelevant.
    """

    shape: Literal["sin", "step", "abs", "linear"] = "sin"
    n: Rows = 5_000

    def simulate(self, rng: np.random.Generator) -> Simulation:
        z = rng.uniform(-3, 3, (self.n, 2))
        confounder = rng.normal(size=self.n)
        t = z[:, 0] + confounder + rng.normal(0, 0.1, self.n)
        u = confounder + rng.normal(0, 0.1, self.n)
        return Simulation(t=t, x=z[:, :0], z=z, u=u, g=lambda t, _: SHAPES[self.shape](t))
