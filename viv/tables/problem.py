"""The one input of every effect estimator."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from viv.data.sample import Array, Sample
from viv.errors import InputError
from viv.stats.linear import LinearModel
from viv.stats.sampling import Sampling
from viv.tables.encoding import Encoders
from viv.tables.redundancy import redundant_columns, require_noise, require_treatment_variation


@dataclass(frozen=True, eq=False)
class Problem:
    """sample: y, t, x and z, scaled, with no redundant column.
    sampling: the rows' weights, clusters and absorbed groups.
    encoders: the names and units of the sample's columns.
    covariates: the user's covariates in the user's order, absorbed ones included.
    redundant: why each column that was left out adds nothing.
    linear: the linear model of all this.
    row_numbers: each row's place among the user's data rows, from 1.
    """

    sample: Sample
    sampling: Sampling
    encoders: Encoders
    covariates: tuple[str, ...]
    redundant: dict[str, str]
    linear: LinearModel
    row_numbers: Array
    _memory: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def remember[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Costly work on this problem that several estimators need, done once."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    @cached_property
    def net(self) -> Sample:
        """The sample with the fixed effects taken out of Y and T, for methods that cannot
        absorb them. X stays as it is, since these methods look for nonlinear functions of it."""
        sample, linear = self.sample, self.linear
        if not self.sampling.groups:
            return sample
        columns = np.column_stack([sample.y, sample.t])
        slopes = np.hstack([linear.y.on_controls, linear.t.on_controls])
        columns -= self.sampling.between(columns - sample.x @ slopes)
        return replace(sample, y=columns[:, 0], t=columns[:, 1])


def pose(
    sample: Sample,
    sampling: Sampling,
    encoders: Encoders,
    covariates: tuple[str, ...] | None = None,
    positions: Array | None = None,
) -> Problem:
    """Leave out what is redundant, here and in the encoders, and refuse what has no answer."""
    linear = LinearModel(sample, sampling)
    require_treatment_variation(linear, encoders)
    require_noise(linear, encoders)
    redundant = redundant_columns(linear, encoders)
    if encoders.z.columns_ and not linear.kept_z.any():
        name = next(iter(encoders.z.names), encoders.z.columns_[0].name)
        raise InputError(f"No instrument is left: column {name!r} is {redundant[name]}.")
    if redundant:
        sample = replace(sample, x=sample.x[:, linear.kept_x], z=sample.z[:, linear.kept_z])
        encoders.x.drop(~linear.kept_x)
        encoders.z.drop(~linear.kept_z)
    names = tuple(encoders.x.spans) if covariates is None else covariates
    numbers = 1 + (np.arange(len(sample)) if positions is None else positions)
    return Problem(sample, sampling, encoders, names, redundant, linear, numbers)
