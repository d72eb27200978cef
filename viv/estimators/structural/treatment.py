"""The distribution of the treatment given the covariates, before confounding is allowed for."""

import numpy as np

from viv.data.sample import Array
from viv.estimators.structural import checks
from viv.estimators.structural.bases import Regressors
from viv.estimators.structural.likelihood import Likelihood, Solution


class TreatmentModel:
    """Adds mixture components, up to `most`, while BIC improves.

    `parameters` start the joint fit, and `normal_parameters` one with a single component.
    `information` checks whether T is far enough from a normal of constant spread to identify
    anything, and `spread` whether its spread has a part in that.
    """

    def __init__(self, y: Array, regressors: Regressors, most: int) -> None:
        normal = Likelihood(y, regressors, 1)
        simplest = normal.maximize(0.0, normal.start())
        w = normal.errors(simplest.parameters, 0.0)[1]
        self.likelihood, self.solution = normal, simplest
        for components in range(2, most + 1):
            richer = Likelihood(y, regressors, components)
            starts = richer.mixture_starts(simplest.parameters, w)
            best = max(
                (richer.maximize(0.0, start) for start in starts), key=lambda fit: fit.loglik
            )
            fit = richer.maximize(0.0, best.parameters)
            if _bic(fit, len(y)) < _bic(self.solution, len(y)):
                self.likelihood, self.solution = richer, fit
            elif self.likelihood is normal or components > self.likelihood.components + 1:
                break
        self.components = self.likelihood.components
        self.parameters = self.solution.parameters[self.likelihood.cuts[1] :]
        self.normal_parameters = simplest.parameters[normal.cuts[1] :]

        spread_gain = simplest.loglik + normal.objective(normal.start(), 0.0)[0]
        shape_gain = self.solution.loglik - simplest.loglik
        added = len(self.solution.parameters) - len(simplest.parameters)
        count = 2 * (regressors.modifiers.shape[1] - 1)
        self.information = checks.information(len(y), spread_gain, shape_gain, count + added)
        self.spread = checks.varying_spread(len(y), spread_gain, count)

    def controls(self) -> Array:
        """All that a straight effect and confounding can explain of Y."""
        return np.column_stack(
            [self.likelihood.designs["g"], self.likelihood.pull(self.solution.parameters)]
        )


def _bic(solution: Solution, rows: int) -> float:
    return len(solution.parameters) * np.log(rows) - 2 * solution.loglik
