"""The contract for a generator: it makes instruments from (Y, T, X)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from viv.data.sample import Array, Sample
from viv.errors import InputError, NotApplicable
from viv.fitting import Method, require_aligned


@dataclass(kw_only=True, eq=False)
class Generator(Method, ABC):
    """A subclass writes `_transform`, and `_fit` if it learns anything, both on scaled arrays.

    It declares in `reads` what its instrument is made of, and in `assumes` when that
    instrument is valid. Reports show both.
    """

    reads: ClassVar[str] = "not declared"
    assumes: ClassVar[str] = "not declared"
    needs_covariates: ClassVar[bool] = False
    needs_instrument: ClassVar[bool] = False
    # Whether it steps aside for 2SLS on a table that has instruments.
    accepts_instruments: ClassVar[bool] = False

    def _fit(self, sample: Sample) -> None:
        return None

    @abstractmethod
    def _transform(self, sample: Sample) -> Array:
        """The instruments, of shape (n, k)."""

    @classmethod
    def require_covariates(cls, count: int) -> None:
        if cls.needs_covariates and not count:
            raise NotApplicable(
                f"{cls.__name__} builds its instrument from covariates, but has none."
            )

    def fit(self, y: Any, t: Any, *, x: Any = None, z: Any = None) -> Self:
        sample = self._checked_sample(y, t, x, z)
        with self._fitting():
            self._fit(sample)
        return self

    def transform(self, y: Any, t: Any, *, x: Any = None, z: Any = None) -> Array:
        """The instruments for these rows, which need not be the training rows. Shape (n, k)."""
        sample = self._new_sample(y, t, x, z)
        with self._isolated():
            return self._require_finite(self._transform(sample).astype(float))

    def _new_sample(self, y: Any, t: Any, x: Any, z: Any) -> Sample:
        """Coded and scaled as the training rows were."""
        self._require_fitted()
        require_aligned(y, t, x, z)
        outcome = self.y_.transform(y)[:, 0]
        rows = len(outcome)
        return Sample(
            outcome,
            self.t_.transform(t, rows)[:, 0],
            self.x_.transform(x, rows),
            self.z_.transform(z, rows),
        )

    def _checked_sample(self, y: Any, t: Any, x: Any, z: Any) -> Sample:
        name = type(self).__name__
        if (z is not None) != self.needs_instrument:
            raise InputError(
                f"{name} {'needs the real' if z is None else 'takes no'} instrument z."
            )
        sample = self._encode_training(y, t, x, z)
        self.require_covariates(int(sample.x.any(axis=0).sum()))
        return sample
