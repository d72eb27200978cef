"""Linear2SLS: the textbook estimator."""

from dataclasses import dataclass

import numpy as np

from viv.backbones.base import Backbone
from viv.data.sample import Array, Sample
from viv.learning.iv import LinearIV
from viv.learning.linear import least_squares, require_full_rank, with_intercept


@dataclass(kw_only=True, eq=False)
class Linear2SLS(Backbone):
    """Two-stage least squares with an intercept, through linearmodels.

    After `fit`, `effect_` is the coefficient of the treatment and `standard_error_` its robust
    error, both in the user's units. That error takes the instrument as given, so it is too
    small for a generated one.
    """

    def _fit(self, sample: Sample) -> None:
        require_full_rank(np.column_stack([sample.x, sample.t]), self.x_.names + self.t_.names)
        require_full_rank(np.column_stack([sample.x, sample.z]), self.x_.names + self.z_.names)
        estimate = LinearIV(sample).two_stage()
        rest = least_squares(with_intercept(sample.x), sample.y - estimate.effect * sample.t)
        self.intercept_, self.slopes_ = float(rest[0]), np.r_[estimate.effect, rest[1:]]
        self.effect_, self.standard_error_ = (
            estimate.effect * self._unit,
            estimate.error * self._unit,
        )

    def _predict(self, tx: Array) -> Array:
        return self.intercept_ + tx @ self.slopes_
