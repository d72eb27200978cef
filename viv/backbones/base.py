"""The contract for a backbone: an estimator of g in Y = g(T, X) + U, given instruments."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from viv.data.sample import Array, Sample
from viv.errors import InputError
from viv.fitting import Method

CHUNK = 65_536


@dataclass(kw_only=True, eq=False)
class Backbone(Method, ABC):
    """A subclass writes `_fit` and `_predict`, both on scaled arrays."""

    @abstractmethod
    def _fit(self, sample: Sample) -> None: ...

    @abstractmethod
    def _predict(self, tx: Array) -> Array:
        """g at each row of `tx`, whose first column is the treatment. Shape (n,)."""

    def fit(self, y: Any, t: Any, *, z: Any, x: Any = None) -> Self:
        sample = self._encode_training(y, t, x, z)
        if not sample.z.shape[1]:
            raise InputError("A backbone needs an instrument z. A generator can make one.")
        with self._fitting():
            self._fit(sample)
        return self

    def predict(self, t: Any, *, x: Any = None) -> Array:
        """The expected outcome if the treatment were set to `t`, a number or one for each row."""
        self._require_fitted()
        if np.ndim(t) == 0:
            t = np.full(1 if x is None else len(x), t)
        treatment = self.t_.transform(t)
        tx = np.hstack([treatment, self.x_.transform(x, len(treatment))])
        with self._isolated():
            parts = [
                self._predict(tx[start : start + CHUNK]) for start in range(0, len(tx) or 1, CHUNK)
            ]
        return self._require_finite(np.concatenate(parts) * self.y_.scale_[0] + self.y_.mean_[0])

    def effect(self, *, t0: Any, t1: Any, x: Any = None) -> Array:
        """The change in the expected outcome when the treatment is moved from `t0` to `t1`."""
        return self.predict(t1, x=x) - self.predict(t0, x=x)
