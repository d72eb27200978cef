"""The base of every generator and backbone: input checks, scaling and seeding."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import ThreadpoolController

from viv.data.encoding import Encoder
from viv.data.sample import Array, Sample
from viv.errors import FitError, InputError
from viv.settings import Configurable, Seed
from viv.storage import Storable

MIN_ROWS = 30
Curves = dict[str, list[tuple[int, float]]]


@dataclass(kw_only=True, eq=False)
class Estimator(Configurable, Storable):
    """Takes arrays or pandas objects in the user's units, and hands a method a scaled `Sample`.

    After `fit`, `curves_` maps the name of each training curve to its (step, value) pairs.
    """

    seed: Seed = 0
    standardize: bool = True

    def _encode_training(self, y: Any, t: Any, x: Any, z: Any) -> Sample:
        self.fitted_ = False
        require_aligned(y, t, x, z)
        self.curves_: Curves = {}
        self.y_ = Encoder("outcome", self.standardize, numeric=True)
        self.t_ = Encoder("treatment", self.standardize, numeric=True)
        self.x_ = Encoder("covariates", self.standardize)
        self.z_ = Encoder("instruments", self.standardize)
        outcome = self.y_.fit_transform(y)[:, 0]
        if (rows := len(outcome)) < MIN_ROWS:
            raise InputError(f"Too few rows: {rows} given, and at least {MIN_ROWS} are needed.")
        treatment = self.t_.fit_transform(t, rows)[:, 0]
        for encoder, values in ((self.y_, outcome), (self.t_, treatment)):
            if np.ptp(values) == 0:
                raise InputError(
                    f"Column {encoder.names[0]!r} is constant, but the {encoder.role} must vary."
                )
        return Sample(
            outcome, treatment, self.x_.fit_transform(x, rows), self.z_.fit_transform(z, rows)
        )

    @property
    def _unit(self) -> float:
        """Turns a slope in scaled units into one in the user's."""
        return float(self.y_.scale_[0] / self.t_.scale_[0])

    def _require_fitted(self) -> None:
        if not getattr(self, "fitted_", False):
            raise InputError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _require_finite(self, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise FitError(f"{type(self).__name__} produced values that are not finite.")
        return values

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        with self._isolated(on_gpu=getattr(self, "accelerator", "cpu") == "cuda"):
            yield
        self.fitted_ = True

    @contextmanager
    def _isolated(self, on_gpu: bool = False) -> Iterator[None]:
        """Seeded and on one thread, leaving torch's random state and thread count as found.

        The matrices are too small to gain from more threads, which stall for minutes when the
        cores are busy. One thread also makes a result independent of the number of cores.
        """
        threads = torch.get_num_threads()
        seed = int(np.random.SeedSequence(self.seed).generate_state(1)[0])
        with (
            torch.random.fork_rng(devices=[0] if on_gpu else []),
            torch.enable_grad(),
            one_blas_thread(),
        ):
            torch.set_num_threads(1)
            torch.default_generator.manual_seed(seed)
            if on_gpu:
                torch.cuda.default_generators[0].manual_seed(seed)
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
