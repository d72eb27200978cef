"""Every coefficient of a linear equation, under the user's names and in the user's units."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from viv.stats.linear import Equation
from viv.tables.encoding import Encoder
from viv.tables.problem import Problem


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
    covariance = model.sampling.covariance
    mixture = (equation.influence, mix[:count]), (model.control_basis, mix[count:])
    variances = covariance.mixed_variances(mixture, equation.residual)
    errors = np.sqrt(covariance.correction(len(slopes)) * variances)
    units = target.scale_[0] / scales
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        p_values = 2 * stdtr(equation.freedom, -np.abs(slopes / errors))
    columns = {"estimate": slopes * units, "error": errors * units, "p_value": p_values}
    return pd.DataFrame({"equation": name, "term": terms} | columns)
