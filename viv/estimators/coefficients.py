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

    # Undoing the scaling is a linear map of the coefficients, so it applies to their influence.
    slopes = np.r_[equation.slopes, equation.control_slopes]
    influence = np.hstack([equation.influence, model.control_influence(equation)])
    if model.intercepts:
        intercept = len(equation.slopes)
        slopes[intercept] += target.mean_[0] / target.scale_[0] - slopes @ (means / scales)
        influence[:, intercept] -= influence @ (means / scales)
    errors = model.sampling.covariance.errors(influence, equation.residual, len(slopes))
    units = target.scale_[0] / scales
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        p_values = 2 * stdtr(equation.freedom, -np.abs(slopes / errors))
    columns = {"estimate": slopes * units, "error": errors * units, "p_value": p_values}
    return pd.DataFrame({"equation": name, "term": terms} | columns)
