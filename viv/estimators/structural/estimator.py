"""Fits the structural model, and turns it into an estimate and an instrument."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from viv.data.sample import Array, Sample
from viv.estimators.base import Check
from viv.estimators.generating import GeneratingEstimator
from viv.estimators.structural import checks
from viv.estimators.structural.bases import Bases, Regressors
from viv.estimators.structural.likelihood import Likelihood, Solution
from viv.estimators.structural.posterior import Posterior, refined_posterior
from viv.estimators.structural.profile import Profile
from viv.estimators.structural.treatment import TreatmentModel
from viv.estimators.summaries import Summaries, Summarizing
from viv.estimators.trace import margins_moved, trace
from viv.settings import Count
from viv.stats.least_squares import residualize
from viv.stats.linear import hull
from viv.stats.sensitivity import CORRELATIONS, sensitivity_table
from viv.tables.problem import Problem

# Numerical: the step of the central difference in T, in sds of T's residual.
STEP = 0.1


@dataclass(kw_only=True, eq=False)
class StructuralSettings(Summarizing):
    components: Count = 5


@dataclass(kw_only=True, eq=False)
class StructuralEstimator(StructuralSettings, GeneratingEstimator, tag="estimator/structural"):
    """`viv.generators.Structural` describes the settings."""

    method = "structural"
    assumes = (
        "The hidden confounder is bell-shaped (normal), varies equally in all rows, and moves the "
        "treatment by the same amount in all. The rest of the treatment is not bell-shaped, or its "
        "spread varies with the covariates."
    )
    stored = "summarizer_ bases_ y_unit_ confounding_ confounding_interval_ g_ sd_u_"

    def requirements(self, problem: Problem) -> list[Check]:
        return [*checks.plain_sample(problem.sampling), checks.continuity(problem.sample.t)]

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        rows = problem.net.subset(self.max_rows, self.seed)
        sample = problem.net[rows]
        self.summarizer_, summaries = self._summarize(problem, sample, problem.sampling[rows])
        treatment, regressors = self._fit_bases(sample, summaries)

        self.y_unit_ = float(residualize(sample.y, regressors.outcome).std()) + 1e-9
        likelihood = Likelihood(sample.y / self.y_unit_, regressors, treatment.components)
        unconfounded = likelihood.maximize(0.0, likelihood.start(treatment.parameters))
        profile, slopes = Profile(likelihood, unconfounded), self._slopes(sample.t, summaries)
        posterior = refined_posterior(profile, regressors.blocks, slopes.mean(axis=0))
        solution = self._settle(profile, posterior, identified=treatment.information.passed)

        w = likelihood.errors(unconfounded.parameters, 0.0)[1]
        variation, suspect = checks.effect_variation(unconfounded, solution, regressors, w)
        errors = likelihood.errors(solution.parameters, solution.rho)
        figures = _figures(posterior, slopes @ self.g_, suspect)
        base = float(np.interp(0, posterior.rho, posterior.effect))
        found = [
            *self.requirements(problem),
            treatment.information,
            *checks.noise(*errors, regressors, summaries),
            checks.single_solution(posterior),
            variation,
            treatment.spread,
            trace(margins_moved(figures["effect"], figures["interval"], base), checks.MIN_TRACE),
        ]
        if treatment.components > 1 and all(check.passed for check in found):
            normal = Likelihood(likelihood.y, regressors, 1)
            profile = Profile(
                normal, normal.maximize(0.0, normal.start(treatment.normal_parameters))
            )
            by_spread = refined_posterior(profile, regressors.blocks, slopes.mean(axis=0))
            found.append(checks.spread_alone(self.confounding_, by_spread.rho_interval()))
        return figures | {"checks": found}

    def _instrument(self, sample: Sample) -> Array:
        """Eq. 17."""
        regressors = self.bases_(sample.t, self.summarizer_.predict(sample.x))
        u = (sample.y / self.y_unit_ - regressors.outcome @ self.g_) / self.sd_u_
        return (regressors.residual - self.confounding_ * u)[:, None]

    def _fit_bases(self, sample: Sample, summaries: Summaries) -> tuple[TreatmentModel, Regressors]:
        """Choose the size of W's mixture, and then how much the effect may bend."""
        self.bases_ = Bases(sample.t, summaries)
        # On a discrete treatment, components would collapse onto its levels.
        most = self.components if checks.continuity(sample.t).passed else 1
        treatment = TreatmentModel(sample.y, self.bases_(sample.t, summaries), most)
        self.bases_.allow_curve(sample.y, sample.t, treatment.controls())
        return treatment, self.bases_(sample.t, summaries)

    def _slopes(self, t: Array, summaries: Summaries) -> Array:
        """The matrix that turns g's coefficients into the slope in T at each row."""
        step = STEP * self.bases_.t_unit
        above, below = (self.bases_(t + shift, summaries).outcome for shift in (step, -step))
        return (above - below) * (self.y_unit_ / (2 * step))

    def _settle(self, profile: Profile, posterior: Posterior, identified: bool) -> Solution:
        """Fix the strength of confounding, and with it the instrument."""
        self.confounding_ = posterior.best_rho() if identified else 0.0
        self.confounding_interval_ = hull(
            posterior.rho_interval(), (self.confounding_, self.confounding_)
        )
        solution, size = profile.solve(self.confounding_), profile.likelihood.cuts[0]
        self.g_, self.sd_u_ = solution.parameters[:size], float(np.exp(solution.parameters[size]))
        return solution


def _figures(posterior: Posterior, slopes: Array, suspect: Array | None) -> dict[str, Any]:
    effect, row_error = slopes.mean(), slopes.std() / len(slopes) ** 0.5
    masses = [posterior.mass] + ([] if suspect is None else [posterior.where_zero(suspect)])
    intervals = [posterior.effect_interval(mass, row_error) for mass in masses]
    effects, errors = (
        np.interp(CORRELATIONS, posterior.rho, each) for each in (posterior.effect, posterior.error)
    )
    return {
        "effect": effect,
        "interval": hull((effect, effect), *intervals),
        "sensitivity": sensitivity_table(effects, errors),
    }
