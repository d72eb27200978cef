"""NN2SLS: two-stage least squares with a network in each stage."""

from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeInt

from viv.backbones.network import NetworkBackbone
from viv.backbones.screening import Bends
from viv.data.sample import Sample
from viv.errors import InputError
from viv.learning.training import Regression
from viv.settings import Count, Positive


@dataclass(kw_only=True, eq=False)
class NN2SLS(NetworkBackbone, tag="backbone/nn2sls"):
    """Regress T on (Z, X), then Y on (predicted T, X), as in Angrist and Imbens (1995).

    Plugging in the predicted T is what defines the method. It is consistent for an effect
    that is linear in T, and smooths one that is not.

    first_stage: length of the first stage's training, relative to the second's.
    batch_norm: layers, from 0, whose output is normalised.
    """

    steps: Count = 700
    first_stage: Positive = 0.6
    batch_norm: tuple[NonNegativeInt, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.batch_norm, default=0) > len(self.widths):
            raise InputError(
                f"NN2SLS cannot use batch_norm={self.batch_norm}: there is no such layer."
            )

    def _fit(self, sample: Sample) -> None:
        zx, bends = sample.zx, Bends.of(sample, self)
        first = self._exogenous(sample, bent=bends.zx, batch_norm=self.batch_norm)
        Regression(self, first).fit(zx, sample.t[:, None], name="stage1", length=self.first_stage)
        predicted = np.hstack([first.predict(zx), sample.x])
        second = self._new_response(sample, bent=bends.tx, batch_norm=self.batch_norm)
        Regression(self, second).fit(predicted, sample.y[:, None], name="stage2")
