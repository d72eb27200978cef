"""Three reference points that generate nothing."""

from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array, Sample
from viv.generators.base import Generator


@dataclass(kw_only=True, eq=False)
class NoneIV(Generator, tag="generator/noneiv"):
    """A column of zeros."""

    reads = "nothing"
    assumes = "Identifies nothing: the instrument is constant."

    def _transform(self, sample: Sample) -> Array:
        return np.zeros((len(sample), 1))


@dataclass(kw_only=True, eq=False)
class Naive(Generator, tag="generator/naive"):
    """The treatment as its own instrument, which turns any backbone into plain regression."""

    reads = "T"
    assumes = "There is no hidden confounder."

    def _transform(self, sample: Sample) -> Array:
        return sample.t[:, None]


@dataclass(kw_only=True, eq=False)
class TrueIV(Generator, tag="generator/trueiv"):
    """The real instrument, passed through. No other generator is handed it."""

    reads = "the real Z"
    assumes = "The given instrument is valid."
    needs_instrument = True
    accepts_instruments = True

    def _transform(self, sample: Sample) -> Array:
        return sample.z
