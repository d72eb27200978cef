"""The contract for a generator that also answers the question."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from viv.data.sample import Array
from viv.errors import InputError
from viv.estimators.base import Check, Estimate
from viv.estimators.verdict import decide
from viv.generators.base import Generator
from viv.stats.sampling import Sampling
from viv.tables.problem import Problem, pose


@dataclass(kw_only=True, eq=False)
class IdentifiedGenerator(Generator, ABC):
    """A generator whose assumptions identify the effect.

    After `fit`, `answer_` holds the effect in the user's units, an interval that allows for
    generating the instrument, and the checks. `estimates_` has one such for each method tried.
    """

    stored = "estimates_"

    @abstractmethod
    def _solve(self, problem: Problem) -> list[Estimate]: ...

    def fit(self, y: Any, t: Any, *, x: Any = None, z: Any = None, clusters: Any = None) -> Self:
        """`clusters` labels groups of rows that depend on one another."""
        sample = self._checked_sample(y, t, x, z)
        sampling = Sampling(len(sample), clusters=_cluster_codes(clusters, len(sample)))
        with self._isolated():
            return self.solve(pose(sample, sampling, self._encoders))

    def solve(self, problem: Problem) -> Self:
        """Fit to a problem that is prepared already."""
        self.require_covariates(problem.sample.x.shape[1])
        self._adopt(problem.encoders)
        with self._fitting():
            self.estimates_ = self._solve(problem)
        return self

    def instrument(self, problem: Problem) -> Array:
        """The instruments of the problem that was solved."""
        with self._isolated():
            return self._require_finite(self._transform(problem.net))

    @property
    def answer_(self) -> Estimate:
        return decide(self.estimates_)[1]

    @property
    def attempts_(self) -> dict[str, list[Check]]:
        return {estimate.method: estimate.checks for estimate in self.estimates_}


def _cluster_codes(labels: Any, rows: int) -> tuple[Array, ...]:
    if labels is None:
        return ()
    if len(labels) != rows:
        raise InputError(f"There are {len(labels):,} cluster labels for {rows:,} rows.")
    codes, levels = pd.factorize(np.ravel(labels))
    if (codes < 0).any() or len(levels) < 2:
        raise InputError("Every row needs a cluster label, and there must be at least 2 clusters.")
    return (codes,)
