"""The likelihood maximised at each strength of confounding rho: Eq. 8."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline, make_interp_spline

from viv.data.sample import Array
from viv.estimators.structural.likelihood import Likelihood, Solution

# Numerical choices: the first nodes on each side, and the points between two nodes.
NODES = np.arange(1, 10) / 10
POINTS = 20


@dataclass(frozen=True)
class Grid:
    """The profile at many values of rho, with g's coefficients and their covariance."""

    rho: Array
    loglik: Array
    g: Array
    covariance: Array

    @property
    def log_widths(self) -> Array:
        return np.log(np.gradient(self.rho))


class Profile:
    """Exact maxima at a few values of rho, the nodes."""

    def __init__(self, likelihood: Likelihood, unconfounded: Solution) -> None:
        self.likelihood = likelihood
        above = self._walk(unconfounded, unconfounded, NODES)
        below = self._walk(above[0], unconfounded, -NODES)
        self.solutions = [*below[::-1], unconfounded, *above]

    @property
    def nodes(self) -> Array:
        return np.array([each.rho for each in self.solutions])

    def solve(self, rho: float) -> Solution:
        nearest = self.solutions[np.abs(self.nodes - rho).argmin()]
        return self.likelihood.maximize(float(rho), nearest.parameters, nearest.covariance)

    def add_nodes(self, values: Array) -> None:
        added = [self.solve(rho) for rho in values]
        self.solutions = sorted(self.solutions + added, key=lambda solution: solution.rho)

    def interpolate(self) -> Grid:
        """The log-likelihood's spline also matches its exact slope at each node."""
        nodes, solutions, size = self.nodes, self.solutions, self.likelihood.cuts[0]
        steps = np.arange(POINTS * (len(nodes) - 1) + 1) / POINTS
        rho = np.interp(steps, np.arange(len(nodes)), nodes)
        values, slopes = np.transpose([(each.loglik, each.slope) for each in solutions])
        covariances = [each.covariance[:size, :size] for each in solutions]
        return Grid(
            rho=rho,
            loglik=CubicHermiteSpline(nodes, values, slopes)(rho),
            g=CubicSpline(nodes, [each.parameters[:size] for each in solutions])(rho),
            covariance=make_interp_spline(nodes, covariances, k=1)(rho),
        )

    def _walk(self, before: Solution, last: Solution, values: Array) -> list[Solution]:
        """Start each fit from the trend of the last two, or from the last if that fits better."""
        path, objective = [before, last], self.likelihood.objective
        for rho in values:
            start = 2 * path[-1].parameters - path[-2].parameters
            if objective(start, rho)[0] > objective(path[-1].parameters, rho)[0]:
                start = path[-1].parameters
            path.append(self.likelihood.maximize(float(rho), start, path[-1].covariance))
        return path[2:]
