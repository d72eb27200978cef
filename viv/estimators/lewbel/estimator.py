"""Lewbel (2012): with r the residual of T given X, (h(X) - mean h) * r is an instrument if the
variance of r follows h(X) and its covariance with U does not."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import stats

from viv.data.sample import Array, Sample, zscore
from viv.errors import InputError, unknown
from viv.estimators.base import Check
from viv.estimators.generating import GeneratingEstimator
from viv.estimators.instrument_checks import MIN_CLUSTERS, enough_clusters
from viv.estimators.lewbel import checks
from viv.estimators.summaries import TAIL, Summaries, Summarizer, Summarizing
from viv.estimators.trace import margins_moved, trace
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import least_squares, residualize, with_intercept
from viv.stats.linear import LinearModel, hull
from viv.stats.sampling import Sampling
from viv.tables.problem import Problem

# In standard errors, and set so high that chance does not reach them: the evidence needed to
# add the network's bends to the controls, and to weight rows by the outcome's spread.
BEND_EVIDENCE = 3.5
SPREAD_EVIDENCE = 5


@dataclass(kw_only=True, eq=False)
class LewbelSettings(Summarizing):
    columns: tuple[int | str, ...] | None = None
    products: bool = False


@dataclass(kw_only=True, eq=False)
class LewbelEstimator(LewbelSettings, GeneratingEstimator, tag="estimator/lewbel"):
    """`viv.generators.Lewbel` describes the settings."""

    method = "lewbel"
    assumes = (
        "The effect is the same in all rows. The treatment's spread varies with the covariates, "
        "and its link with the hidden confounder does not."
    )
    stored = "named_ summarizer_ nonlinear_ regressions_ centre_ effect_ spread_ weight_"

    def requirements(self, problem: Problem) -> list[Check]:
        return [checks.unbounded(problem.sample.t)]

    @property
    def is_random(self) -> bool:
        return self.columns is None

    def hideable(self, problem: Problem) -> dict[str, slice]:
        named = self._positions(problem) or []
        spans = super().hideable(problem).items()
        return {name: span for name, span in spans if span.start not in named}

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        self.named_ = self._positions(problem)
        learned = self.named_ is None
        rows = problem.net.subset(self.max_rows if learned else None, self.seed)
        sample, sampling = problem.net[rows], problem.sampling[rows]
        if learned:
            self.summarizer_, summaries = self._summarize(problem, sample, sampling)
        else:
            self.summarizer_ = Summarizer()
            summaries = self.summarizer_.fit(None, sample)
        r, y = self._fit_regressions(sample, sampling, summaries)

        drivers = self._drivers(sample, summaries)
        self.centre_ = sampling.mean(drivers)
        controls, products = (
            self._controls(sample, summaries),
            (drivers - self.centre_) * r[:, None],
        )
        model = LinearModel(replace(sample, x=controls[:, 1:], z=products), sampling)
        self.effect_ = model.two_stage.effect
        self._fit_instrument(r, y - self.effect_ * r, summaries)

        own = _moments(r, y, drivers, sampling)
        pieces = own.robust_set(level=1 - 2 * TAIL if learned else 0.95)
        interval = hull((self.effect_, self.effect_), *(pieces or [own.model.two_stage.interval]))
        moved = margins_moved(self.effect_, interval, model.ols.effect)
        found = [
            *self.requirements(problem),
            # The covariance has two rows for each instrument, and needs more clusters than that.
            *enough_clusters(own.model, max(MIN_CLUSTERS, 2 * own.count + 1)),
            checks.strength(own, r, drivers),
            *self._assumption_checks(r, y, drivers, summaries, sampling),
            trace(moved, checks.MIN_TRACE),
        ]
        return {"effect": self.effect_, "interval": interval, "checks": found}

    def _assumption_checks(
        self, r: Array, y: Array, drivers: Array, summaries: Summaries, sampling: Sampling
    ) -> list[Check]:
        learned = self.named_ is None
        spread = zscore(summaries.t_spread if learned else r**2 - residualize(r**2, drivers))
        mean = summaries.t_linear + summaries.t_bend
        others = np.column_stack(
            [drivers, spread, spread**2, summaries.y_spread, summaries.slope, mean]
        )
        joint = _moments(r, y, others, replace(sampling, clusters=()))
        pairs = (_moments(r, y, np.column_stack([spread, each]), sampling) for each in others.T)
        return [
            checks.additive(r, spread, mean),
            checks.agreement(joint, pairs),
            checks.constant_covariance(r, y, spread, sampling),
        ]

    def _instrument(self, sample: Sample) -> Array:
        summaries = self.summarizer_.predict(sample.x)
        r, y = self._residuals(sample, summaries)
        if self.products:
            return (self._drivers(sample, summaries) - self.centre_) * r[:, None]
        return (r - self.weight_ * self._precision(summaries) * (y - self.effect_ * r))[:, None]

    def _positions(self, problem: Problem) -> list[int] | None:
        """Where the named covariates lie in X."""
        if self.columns is None:
            return None
        if not self.columns:
            raise InputError("Lewbel's columns must name at least one covariate.")
        names: dict[Any, str] = dict(enumerate(problem.covariates))
        names |= {name: name for name in problem.covariates}
        positions: list[int] = []
        for column in self.columns:
            if column not in names:
                raise unknown("covariate", column, problem.covariates)
            if not (span := problem.encoders.x.used_spans.get(names[column])):
                raise InputError(
                    f"Lewbel cannot use column {names[column]!r}: it is redundant or absorbed."
                )
            positions += range(span.start, span.stop)
        return positions

    def _fit_regressions(self, sample: Sample, sampling: Sampling, summaries: Summaries) -> Array:
        """Regress T and Y on X, and on the network's bends where these clearly help."""
        self.nonlinear_ = _helps(summaries.t_bend, sample.t, sample.x) or _helps(
            summaries.y_bend, sample.y, sample.tx
        )
        self.regressions_ = least_squares(
            sampling.weighted(self._controls(sample, summaries)),
            sampling.weighted(np.column_stack([sample.t, sample.y])),
        )
        return self._residuals(sample, summaries)

    def _fit_instrument(self, r: Array, u: Array, summaries: Summaries) -> None:
        """The share of U, weighted by its precision, that makes the rest of r unrelated to it."""
        self.spread_ = _spread_slope(u, summaries.y_spread)
        self.weight_ = float(r @ u / (u * self._precision(summaries) @ u + 1e-300))

    def _residuals(self, sample: Sample, summaries: Summaries) -> Array:
        """Of T and of Y. Shape (2, n)."""
        fitted = self._controls(sample, summaries) @ self.regressions_
        return (np.column_stack([sample.t, sample.y]) - fitted).T

    def _controls(self, sample: Sample, summaries: Summaries) -> Array:
        bends = [summaries.t_bend, summaries.y_bend] if self.nonlinear_ else []
        return with_intercept(np.column_stack([sample.x, *bends]))

    def _drivers(self, sample: Sample, summaries: Summaries) -> Array:
        """h(X)."""
        return summaries.t_spread[:, None] if self.named_ is None else sample.x[:, self.named_]

    def _precision(self, summaries: Summaries) -> Array:
        return np.exp(-2 * self.spread_ * summaries.y_spread)


def _moments(r: Array, y: Array, instruments: Array, sampling: Sampling) -> InstrumentTests:
    """r * y = cov(r, U) + effect * r^2 + noise is an IV equation with instruments h. Its
    intercept makes the errors allow for the estimated mean of h."""
    sample = Sample(r * y, r * r, instruments[:, :0], instruments)
    return InstrumentTests(LinearModel(sample, replace(sampling, groups=(), errors="robust")))


def _helps(bend: Array, target: Array, linear: Array) -> bool:
    """Whether the network's correction predicts what the linear regression leaves."""
    left = residualize(np.column_stack([bend, target]), linear)
    products = left[:, 0] * left[:, 1]
    return bool(products.sum() > BEND_EVIDENCE * np.linalg.norm(products))


def _spread_slope(u: Array, index: Array) -> float:
    """How log |U| follows the index of the outcome's spread: zero unless it clearly does."""
    if not np.ptp(index):
        return 0.0
    fit = stats.linregress(index, np.log(np.abs(u) + 0.1 * np.abs(u).mean()))
    return float(fit.slope) if fit.slope > SPREAD_EVIDENCE * fit.stderr else 0.0
