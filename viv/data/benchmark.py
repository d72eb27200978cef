"""The contract for a benchmark, and the paper's way of scaling one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from viv.data.sample import Array, Sample, doses, zscore
from viv.settings import Configurable

# The paper's. Methods hold out rows of their own, so its validation split (1111) is never drawn.
TEST_OFFSET = 2222


@dataclass(frozen=True)
class Simulation:
    """Simulated rows in their own units: Y = g(T, X) + U, with a valid instrument Z.

    `t` and `u` have shape (n,); `x` and `z` are (n, d) and (n, k). `rescaled` asks for the
    paper's way of scoring.
    """

    t: Array
    x: Array
    z: Array
    u: Array
    g: Callable[[Array, Array], Array]
    rescaled: bool = False

    @property
    def y(self) -> Array:
        return self.g(self.t, self.x) + self.u

    def standardized(self) -> Simulation:
        """The paper's scaling: T and g are z-scored, and U is added afterwards."""
        value = self.g(self.t, self.x)
        t_mean, t_sd, g_mean, g_sd = self.t.mean(), self.t.std(), value.mean(), value.std()

        def g(t: Array, x: Array) -> Array:
            return (self.g(t * t_sd + t_mean, x) - g_mean) / g_sd

        return Simulation(zscore(self.t), self.x, self.z, self.u, g, rescaled=True)

    def split(self, rows: slice = slice(None)) -> Split:
        """Separate what a method may see from the truth, for some of the rows.

        Row i is scored at the i-th of n evenly spaced treatments between the 2.5th and 97.5th
        percentile, or at each level of a discrete treatment in turn. The paper z-scores that
        grid and its truth anew.
        """
        grid = np.resize(doses(self.t, len(self.t)), len(self.t))
        scale = zscore if self.rescaled else np.asarray
        truth = Truth(
            g=self.g,
            u=self.u[rows],
            z=self.z[rows],
            grid=grid[rows],
            paper_grid=scale(grid)[rows],
            paper_target=scale(self.g(grid, self.x))[rows],
        )
        return Split(Sample(self.y, self.t, self.x, self.z[:, :0])[rows], truth)


@dataclass(frozen=True)
class Truth:
    """What only evaluation may see. `trueiv` alone is handed `z`."""

    g: Callable[[Array, Array], Array]
    u: Array
    z: Array
    grid: Array
    paper_grid: Array
    paper_target: Array


@dataclass(frozen=True)
class Split:
    sample: Sample
    truth: Truth


@dataclass(frozen=True)
class Replication:
    """`source` names the real table, if the rows come from one whose effect was planted.
    `private` rows are a user's own, so no model of them is uploaded."""

    train: Split
    test: Split
    source: str = ""
    private: bool = False


@dataclass(kw_only=True, eq=False)
class Benchmark(Configurable, ABC):
    """A simulated data set, scored as it is written. A subclass declares its settings and
    writes `simulate`."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> Simulation: ...

    def replication(self, seed: int) -> Replication:
        """The test rows have the training rows' g, even if `simulate` draws a new one."""
        train = self.draw(seed)
        return Replication(train.split(), replace(self.draw(seed, TEST_OFFSET), g=train.g).split())

    def draw(self, seed: int, offset: int = 0) -> Simulation:
        """With the paper's seeds."""
        return self.simulate(np.random.default_rng(2023 + 527 * seed + offset))


@dataclass(kw_only=True, eq=False)
class Standardized(Benchmark):
    """The paper's protocol, in which each split is scaled by its own moments."""

    def replication(self, seed: int) -> Replication:
        return Replication(self.draw(seed).split(), self.draw(seed, TEST_OFFSET).split())

    def draw(self, seed: int, offset: int = 0) -> Simulation:
        return super().draw(seed, offset).standardized()
