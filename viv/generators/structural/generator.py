"""Fits the structural model and turns it into an instrument."""

from dataclasses import dataclass

import numpy as np

from viv.data.sample import Array, Sample
from viv.generators.base import IdentifiedGenerator
from viv.generators.structural import checks
from viv.generators.structural.design import Design, Regressors
from viv.generators.structural.likelihood import Likelihood, Solution
from viv.generators.structural.posterior import Posterior
from viv.generators.summaries import Summaries, Summarizer, Summarizing
from viv.learning.answer import Answer, Check, sensitivity_table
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
        straight = self.design_(sample.t, summaries)
        first, fitted, information = self._treatment_model(sample.y, straight, most)
        self.design_.allow_curve(
            sample.y, sample.t, np.column_stack([straight.outcome, first.pull(fitted.parameters)])
        )
        regressors = self.design_(sample.t, summaries)
        self.y_unit_ = float(residualize(sample.y, regressors.outcome).std()) + 1e-9
        likelihood = Likelihood(sample.y / self.y_unit_, regressors, first.components)
        unconfounded = likelihood.maximize(
            0.0, likelihood.start(fitted.parameters[first.cuts[1] :])
        )
        step = 0.1 * self.design_.t_unit
        above, below = (
            self.design_(sample.t + shift, summaries).outcome for shift in (step, -step)
        )
        slopes = (above - below) * (self.y_unit_ / (2 * step))
        posterior = Posterior(likelihood, unconfounded, regressors, slopes.mean(axis=0))

        self.confounding_ = posterior.best_rho() if information.passed else 0.0
        low, high = posterior.rho_interval()
        self.confounding_interval_ = min(low, self.confounding_), max(high, self.confounding_)
        solution = posterior.solve(self.confounding_)
        self.g_ = solution.parameters[: slopes.shape[1]]
        self.sd_u_ = float(np.exp(solution.parameters[slopes.shape[1]]))

        each_row = slopes @ self.g_
        effect, row_error = each_row.mean(), each_row.std() / len(sample) ** 0.5
        bounds = [effect, *posterior.effect_interval(posterior.mass, row_error)]
        variation, suspect = checks.effect_variation(
            unconfounded, solution, regressors, likelihood.errors(unconfounded.parameters, 0)[1]
        )
        if suspect is not None:
            bounds += posterior.effect_interval(posterior.where_zero(suspect), row_error)
        found = [continuity, information]
        if self._clusters is not None:
            found.insert(0, checks.CLUSTERED)
        found += self._noise_checks(likelihood, solution, regressors, summaries)
        found += [checks.single_solution(posterior), variation]
        rho = np.linspace(-0.9, 0.9, 37)
        curve = sensitivity_table(
            rho,
            *(np.interp(rho, posterior.rho, each) for each in (posterior.effect, posterior.error)),
        )
        naive = np.interp(0, posterior.rho, posterior.effect)
        self._report(Answer(effect, (min(bounds), max(bounds)), naive, curve, found))

    def _treatment_model(
        self, y: Array, regressors: Regressors, most: int
    ) -> tuple[Likelihood, Solution, Check]:
        """Add components while BIC improves, supposing no confounding."""
        likelihood = normal = Likelihood(y, regressors, 1)
        solution = simplest = normal.maximize(0.0, normal.start())
        w = normal.errors(simplest.parameters, 0.0)[1]
        for components in range(2, most + 1):
            richer = Likelihood(y, regressors, components)
            fits = (
                richer.maximize(0.0, start)
                for start in richer.mixture_starts(simplest.parameters, w)
            )
            fit = richer.maximize(0.0, max(fits, key=lambda each: each.loglik).parameters)
            if _bic(fit, len(y)) < _bic(solution, len(y)):
                likelihood, solution = richer, fit
            elif likelihood is normal or components > likelihood.components + 1:
                break
        spread_gain = simplest.loglik + normal.objective(normal.start(), 0.0)[0]
        count = (
            2 * (regressors.modifiers.shape[1] - 1)
            + len(solution.parameters)
            - len(simplest.parameters)
        )
        return (
            likelihood,
            solution,
            checks.information(len(y), spread_gain, solution.loglik - simplest.loglik, count),
        )

    def _noise_checks(
        self,
        likelihood: Likelihood,
        solution: Solution,
        regressors: Regressors,
        summaries: Summaries,
    ) -> list[Check]:
        u, w = likelihood.errors(solution.parameters, solution.rho)
        drivers = np.column_stack(
            [summaries.y_spread, summaries.y_linear, regressors.along, regressors.across]
        )
        return [
            checks.constant_noise(u, drivers),
            checks.normal_noise(u),
            checks.independence(u, w, regressors),
        ]

    def _transform(self, sample: Sample) -> Array:
        regressors = self.design_(sample.t, self.summarizer_.predict(sample.x))
        u = (sample.y / self.y_unit_ - regressors.outcome @ self.g_) / self.sd_u_
        return (regressors.residual - self.confounding_ * u)[:, None]


def _bic(solution: Solution, rows: int) -> float:
    return len(solution.parameters) * np.log(rows) - 2 * solution.loglik
