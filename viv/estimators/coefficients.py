"""Every coefficient of a linear equation, under the user's names and in the user's units."""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtr

from viv.stats.linear import Equation
from viv.tables.encoding import Encoder
from viv.tables.problem import Problem

# Influences are formed so many numbers at a time, which bounds the memory.
CELLS = 1_000_000


def coefficient_table(
    name: str, problem: Problem, equation: Equation, target: Encoder, regressors: Encoder
) -> pd.DataFrame:
    model, covariates = problem.linear, problem.encoders.x
    ones = np.ones(model.intercepts)
    terms = regressors.names + ["Intercept"] * model.intercepts + covariates.names
    means = np.r_[regressors.mean_, 0 * ones, covariates.mean_]
    scales = np.r_[regressors.scale_, ones, covariates.scale_]

    # Each coefficient's influence is a mix of the slopes' influences and of the controls' basis,
    # and undoing the scaling mixes them further.
    slopes, count = np.r_[equation.slopes, equation.control_slopes], len(equation.slopes)
    inverse, on_controls = np.linalg.inv(model.control_factor), equation.regressors.on_controls
    mix = np.block([[np.eye(count), -on_controls.T], [0 * on_controls, inverse.T]])
    if model.intercepts:
        slopes[count] += target.mean_[0] / target.scale_[0] - slopes @ (means / scales)
        mix[:, count] -= mix @ (means / scales)
    blocks = np.array_split(mix, math.ceil(len(slopes) / max(1, CELLS // model.sampling.rows)), 1)
    influences = (  # `dot` is several times faster than `@` on a single column
        equation.influence.dot(each[:count]) + model.control_basis.dot(each[count:])
        for each in blocks
    )
    errors = np.concatenate(
        [
            model.sampling.covariance.errors(each, equation.residual, len(slopes))
            for each in influences
        ]
    )
    units = target.scale_[0] / scales
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        p_values = 2 * stdtr(equation.freedom, -np.abs(slopes / errors))
    columns = {"estimate": slopes * units, "error": errors * units, "p_value": p_values}
    return pd.DataFrame({"equation": name, "term": terms} | columns)
