"""Linear2SLS: the textbook estimator."""

from dataclasses import dataclass

import numpy as np

from viv.backbones.base import Backbone
from viv.data.sample import Array, Sample
from viv.errors import InputError, NotApplicable
from viv.stats.linear import LinearModel
from viv.tables.redundancy import redundant_columns, require_treatment_variation


@dataclass(kw_only=True, eq=False)
class Linear2SLS(Backbone, tag="backbone/linear2sls"):
    """Two-stage least squares with an intercept.

    After `fit`, `effect_` is the coefficient of the treatment and `standard_error_` its robust
    error, both in the user's units. That error takes the instrument as given, so it is too
    small for a generated one.
    """

    stored = "intercept_ slopes_ effect_ standard_error_"

    def _fit(self, sample: Sample) -> None:
        model, encoders = LinearModel(sample), self._encoders
        if redundant := redundant_columns(model, encoders):
            name, reason = next(iter(redundant.items()))
            error = InputError if model.kept_z.any() else NotApplicable
            raise error(f"Column {name!r} is {reason}. Leave it out.")
        require_treatment_variation(model, encoders)
        equation = model.two_stage
        self.intercept_ = float(equation.control_slopes[0])
        self.slopes_ = np.r_[equation.effect, equation.control_slopes[1:]]
        self.effect_ = equation.effect * encoders.unit
        self.standard_error_ = equation.error * encoders.unit

    def _predict(self, tx: Array) -> Array:
        return self.intercept_ + tx @ self.slopes_
