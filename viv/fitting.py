"""The bases of everything that is fitted: seeding, input checks and scaling."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from viv.data.sample import Array, Sample
from viv.errors import FitError, InputError
from viv.settings import Configurable, Seed
from viv.storage import Storable
from viv.tables.encoding import Encoders

Curves = dict[str, list[tuple[int, float]]]
Listener = Callable[[str, int, float], None]
_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


@dataclass(kw_only=True, eq=False)
class Seeded(Configurable, Storable):
    """The same seed gives the same fit. Fitted attributes end in an underscore.

    After `fit`, `curves_` maps the name of each training curve to its (step, value) pairs.
    """

    stored = "fitted_ curves_"

    seed: Seed = 0

    @classmethod
    def required_fields(cls, state: dict[str, Any]) -> list[str]:
        fitted = state.get("fitted_", False)
        return [name for name in cls.declared_fields() if fitted or not name.endswith("_")]

    def _require_fitted(self) -> None:
        if not getattr(self, "fitted_", False):
            raise InputError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        self.fitted_ = False
        self.curves_: Curves = {}
        with self._isolated(on_gpu=getattr(self, "accelerator", "cpu") == "cuda"):
            yield
        self.fitted_ = True

    @contextmanager
    def _isolated(self, on_gpu: bool = False) -> Iterator[None]:
        """Seeded and on one thread. A method that has not loaded torch is not made to.

        The matrices are too small to gain from more threads, which stall for minutes when the
        cores are busy. One thread also makes a result independent of the number of cores.
        """
        uses_torch = "torch" in sys.modules
        with _seeded_torch(self.seed, on_gpu) if uses_torch else nullcontext(), one_blas_thread():
            yield


@dataclass(kw_only=True, eq=False)
class Method(Seeded):
    """A generator or a backbone. It takes arrays or pandas objects in the user's units, and
    hands its mathematics a scaled `Sample`."""

    stored = "y_ t_ x_ z_"

    standardize: bool = True

    def _encode_training(self, y: Any, t: Any, x: Any, z: Any) -> Sample:
        self.fitted_ = False
        require_aligned(y, t, x, z)
        encoders = Encoders.new(self.standardize)
        sample = encoders.fit_transform(y, t, x, z)
        self._adopt(encoders)
        return sample

    def _adopt(self, encoders: Encoders) -> None:
        self.y_, self.t_, self.x_, self.z_ = encoders.y, encoders.t, encoders.x, encoders.z

    @property
    def _encoders(self) -> Encoders:
        return Encoders(self.y_, self.t_, self.x_, self.z_)

    def _require_finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise FitError(f"{type(self).__name__} produced values that are not finite.")
        return values


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Hand each point of a training curve to `listener`, as it is recorded."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


def report_point(curve: str, step: int, value: float) -> None:
    if listener := _LISTENER.get():
        listener(curve, step, value)


@contextmanager
def _seeded_torch(seed: int, on_gpu: bool) -> Iterator[None]:
    """Leaves torch's random state and thread count as found."""
    torch = sys.modules["torch"]
    threads, state = torch.get_num_threads(), int(np.random.SeedSequence(seed).generate_state(1)[0])
    with torch.random.fork_rng(devices=[0] if on_gpu else []), torch.enable_grad():
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(state)
        if on_gpu:
            torch.cuda.default_generators[0].manual_seed(state)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def one_blas_thread() -> Any:
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, found only once it is loaded)

    return ThreadpoolController()


def require_aligned(*inputs: Any) -> None:
    """Rows are matched by position, which is wrong if pandas inputs are ordered differently."""
    first, *others = [
        each.index for each in inputs if isinstance(each, pd.Series | pd.DataFrame)
    ] or [None]
    for index in others:
        if not index.equals(first) and index.sort_values().equals(first.sort_values()):
            raise InputError(
                "The inputs hold the same rows in different orders. Align their indexes first."
            )
