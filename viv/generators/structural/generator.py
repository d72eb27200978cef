"""Fits the structural model and turns it into an instrument."""

from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array, Sample
from viv.generators.base import IdentifiedGenerator
from viv.generators.structural import checks
from viv.generators.structural.design import Design
from viv.generators.structural.likelihood import Likelihood, Solution
from viv.generators.structural.posterior import Posterior
from viv.generators.structural.treatment import TreatmentModel
from viv.generators.summaries import Summaries, Summarizer, Summarizing
from viv.learning.answer import CORRELATIONS, Answer, Check, sensitivity_table
from viv.learning.iv import hull
from viv.learning.linear import residualize
from viv.settings import Count


@dataclass(kw_only=True, eq=False)
class Structural(Summarizing, IdentifiedGenerator):
    """The paper's graph, with U as the outcome's actual residual:

        Y = g(T, X) + U,   U normal and independent of X,
        T = W + gamma U,   W independent of U given X,
        g = a(X) + b(X) T + f(T).

    gamma is identified when the spread of T varies with X (Lewbel 2012; Klein and Vella
    2010) or when W is not normal (Ebbes et al. 2005). The instrument is W less its mean given
    X (as in Hausman, Newey and Taylor 1987). Only the combination is new.

    components: the most that W's normal mixture may have; BIC picks the number.

    After `fit`, `confounding_` is the correlation of T's residual with U and
    `confounding_interval_` its 95% interval; `answer_` has the effect and the checks.
    """

    reads = "X, T and Y"
    assumes = (
        "U is normal with constant variance and enters T with a constant weight; the rest of T "
        "is not normal, or its spread varies with X."
    )

    components: Count = 5

    def _fit(self, sample: Sample) -> None:
        sample = sample[sample.subset(self.max_rows, self.seed)]
        self.summarizer_ = Summarizer()
        summaries = self.summarizer_.fit(self, sample)
        self.design_ = Design(sample.t, summaries)
        continuity = checks.continuity(sample.t)
        # On a discrete treatment, components would collapse onto its levels.
        most = self.components if continuity.passed else 1
        treatment = TreatmentModel(sample.y, self.design_(sample.t, summaries), most)
        self.design_.allow_curve(sample.y, sample.t, treatment.controls())
        regressors = self.design_(sample.t, summaries)

        self.y_unit_ = float(residualize(sample.y, regressors.outcome).std()) + 1e-9
        likelihood = Likelihood(sample.y / self.y_unit_, regressors, treatment.components)
        unconfounded = likelihood.maximize(0.0, likelihood.start(treatment.parameters))
        slopes = self._slopes(sample.t, summaries)
        posterior = Posterior(likelihood, unconfounded, regressors, slopes.mean(axis=0))
        solution = self._settle(posterior, identified=treatment.information.passed)

        w = likelihood.errors(unconfounded.parameters, 0.0)[1]
        variation, suspect = checks.effect_variation(unconfounded, solution, regressors, w)
        found = [] if self._clusters is None else [checks.CLUSTERED]
        found += [continuity, treatment.information]
        found += checks.noise(
            *likelihood.errors(solution.parameters, solution.rho), regressors, summaries
        )
        found += [checks.single_solution(posterior), variation]
        self._report(_answer(posterior, slopes @ self.g_, suspect, found))

    def _slopes(self, t: Array, summaries: Summaries) -> Array:
        """The matrix that turns g's coefficients into the slope in T at each row."""
        step = 0.1 * self.design_.t_unit
        above, below = (self.design_(t + shift, summaries).outcome for shift in (step, -step))
        return (above - below) * (self.y_unit_ / (2 * step))

    def _settle(self, posterior: Posterior, identified: bool) -> Solution:
        """Fix the strength of confounding, and with it the instrument."""
        self.confounding_ = posterior.best_rho() if identified else 0.0
        self.confounding_interval_ = hull(
            posterior.rho_interval(), (self.confounding_, self.confounding_)
        )
        solution, size = posterior.solve(self.confounding_), len(posterior.average)
        self.g_, self.sd_u_ = solution.parameters[:size], float(np.exp(solution.parameters[size]))
        return solution

    def _transform(self, sample: Sample) -> Array:
        regressors = self.design_(sample.t, self.summarizer_.predict(sample.x))
        u = (sample.y / self.y_unit_ - regressors.outcome @ self.g_) / self.sd_u_
        return (regressors.residual - self.confounding_ * u)[:, None]


def _answer(
    posterior: Posterior, slopes: Array, suspect: Array | None, found: list[Check]
) -> Answer:
    effect, row_error = slopes.mean(), slopes.std() / len(slopes) ** 0.5
    masses = [posterior.mass] + ([] if suspect is None else [posterior.where_zero(suspect)])
    interval = hull(
        (effect, effect), *(posterior.effect_interval(mass, row_error) for mass in masses)
    )
    effects, errors = (
        np.interp(CORRELATIONS, posterior.rho, each) for each in (posterior.effect, posterior.error)
    )
    naive = np.interp(0, posterior.rho, posterior.effect)
    return Answer(effect, interval, naive, sensitivity_table(effects, errors), found)
