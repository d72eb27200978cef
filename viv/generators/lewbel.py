"""Lewbel's instruments, from a treatment whose spread varies with the covariates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from viv.data.sample import Array, Sample, zscore
from viv.errors import InputError, unknown
from viv.generators.base import IdentifiedGenerator
from viv.generators.summaries import TAIL, Summaries, Summarizer, Summarizing
from viv.learning.answer import Answer, Check
from viv.learning.iv import LinearIV, hull
from viv.learning.linear import explained, least_squares, residualize, with_intercept
from viv.settings import Count


@dataclass(kw_only=True, eq=False)
class Lewbel(Summarizing, IdentifiedGenerator):
    """Lewbel (2012): with r the residual of T given X, (h(X) - mean h) * r is an instrument if
    the variance of r follows h(X) and its covariance with U does not.

    The regressions on X are linear, plus a cross-fitted network where that clearly helps.

    columns: the covariates h, by name or position. By default h is one learned index of T's
        spread, which also finds spread that is nonlinear in X and avoids many weak instruments.
    products: return Lewbel's products themselves. They are valid only on average over X, so
        they suit only a linear backbone: a flexible one divides h(X) out and is left with the
        confounded r. By default the instrument is r less its part in the residual U of
        Lewbel's estimate. Linear 2SLS gives the same coefficient with either.
    """

    reads = "X, T and Y"
    assumes = (
        "The effect is constant; T's spread varies with X, and its covariance with U does not."
    )
    needs_covariates = True

    steps: Count = 600
    columns: tuple[int | str, ...] | None = None
    products: bool = False

    def _fit(self, sample: Sample) -> None:
        self.named_ = self._positions()
        rows = sample.subset(self.max_rows, self.seed)
        clusters = None if self._clusters is None else pd.factorize(self._clusters[rows])[0]
        sample = sample[rows]
        self.summarizer_ = Summarizer()
        summaries = self.summarizer_.fit(self, sample)
        self.nonlinear_ = _helps(summaries.t_bend, sample.t, sample.x) or _helps(
            summaries.y_bend, sample.y, sample.tx
        )
        controls, drivers = self._controls(sample, summaries), self._drivers(sample, summaries)
        both = np.column_stack([sample.t, sample.y])
        self.regressions_ = least_squares(controls, both)
        r, y = (both - controls @ self.regressions_).T
        self.centre_ = drivers.mean(axis=0)
        model = LinearIV(
            Sample(sample.y, sample.t, controls[:, 1:], (drivers - self.centre_) * r[:, None]),
            clusters=clusters,
        )
        self.effect_ = model.two_stage().effect
        u = y - self.effect_ * r
        self.spread_ = _spread_slope(u, summaries.y_spread)
        self.weight_ = float(r @ u / (u * self._precision(summaries) @ u + 1e-300))

        # r * y = cov(r, U) + effect * r^2 + noise is an IV equation with instruments h. Its
        # intercept makes the errors allow for the estimated mean of h.
        def moments(instruments: Array) -> LinearIV:
            return LinearIV(Sample(r * y, r * r, controls[:, :0], instruments), clusters=clusters)

        spread, mean = zscore(summaries.t_spread), summaries.t_linear + summaries.t_bend
        others = np.column_stack(
            [drivers, spread, spread**2, summaries.y_spread, summaries.slope, mean]
        )
        own = moments(drivers)
        checks = [
            _unbounded(sample.t),
            _strength(own, r, drivers),
            _additive(r, spread, mean),
            _agreement(moments(others)),
        ]
        interval = hull(
            (self.effect_, self.effect_),
            *(own.robust_set(1 - 2 * TAIL) or [own.two_stage().interval]),
        )
        self._report(
            Answer(self.effect_, interval, model.ols().effect, model.sensitivity(), checks)
        )

    def _positions(self) -> list[int] | None:
        if self.columns is None:
            return None
        if not self.columns:
            raise InputError("Lewbel's columns must name at least one covariate.")
        spans: dict[Any, slice] = self.x_.spans | dict(enumerate(self.x_.spans.values()))
        if absent := [name for name in self.columns if name not in spans]:
            raise unknown("covariate", absent[0], self.x_.spans)
        return [i for name in self.columns for i in range(spans[name].start, spans[name].stop)]

    def _controls(self, sample: Sample, summaries: Summaries) -> Array:
        bends = [summaries.t_bend, summaries.y_bend] if self.nonlinear_ else []
        return with_intercept(np.column_stack([sample.x, *bends]))

    def _drivers(self, sample: Sample, summaries: Summaries) -> Array:
        return summaries.t_spread[:, None] if self.named_ is None else sample.x[:, self.named_]

    def _precision(self, summaries: Summaries) -> Array:
        return np.exp(-2 * self.spread_ * summaries.y_spread)

    def _transform(self, sample: Sample) -> Array:
        summaries = self.summarizer_.predict(sample.x)
        r, y = (
            np.column_stack([sample.t, sample.y])
            - self._controls(sample, summaries) @ self.regressions_
        ).T
        if self.products:
            return (self._drivers(sample, summaries) - self.centre_) * r[:, None]
        return (r - self.weight_ * self._precision(summaries) * (y - self.effect_ * r))[:, None]


def _helps(bend: Array, target: Array, linear: Array) -> bool:
    """Whether the network's correction predicts what the linear regression leaves."""
    left = residualize(np.column_stack([bend, target]), linear)
    return bool(left[:, 0] @ left[:, 1] > 3.5 * np.linalg.norm(left[:, 0] * left[:, 1]))


def _spread_slope(u: Array, index: Array) -> float:
    """How log |U| follows the index of the outcome's spread: zero unless it clearly does."""
    fit = stats.linregress(index, np.log(np.abs(u) + 0.1 * np.abs(u).mean()))
    return float(fit.slope) if fit.slope > 5 * fit.stderr else 0.0


def _unbounded(t: Array) -> Check:
    share = max((t == t.min()).mean(), (t == t.max()).mean())
    passed = share <= 0.1
    meaning = f"{share:.0%} of the rows are at the treatment's lowest or highest value"
    meaning += (
        "."
        if passed
        else ". With a binary or censored treatment, spread and confounding vary together."
    )
    return Check(
        "unbounded treatment",
        share,
        stats.binom.sf(round(share * len(t)) - 1, len(t), 0.1),
        passed,
        "unidentified",
        meaning,
    )


def _strength(model: LinearIV, r: Array, drivers: Array) -> Check:
    f, size = model.effective_f(), explained(r**2 / r.var(), drivers)[2]
    passed = f > 15 and size > 0.2
    meaning = (
        f"The treatment's variance changes by about {size:.0%} with the covariates (effective F "
        f"{f:.1f}), "
        f"which is {'enough' if passed else 'too little'} to build instruments from."
    )
    return Check(
        "identifying variation", f, model.first_stage_f()[1], passed, "unidentified", meaning
    )


def _additive(r: Array, spread: Array, mean: Array) -> Check:
    """A skewed treatment whose spread follows its level is likely a transform of an index. The
    confounder then acts inside the transform, and its covariance with T follows the spread."""
    skew = stats.skew(r)
    follows = (
        float(np.corrcoef(stats.rankdata(spread), stats.rankdata(mean))[0, 1])
        if spread.any()
        else 0.0
    )
    p_value = stats.skewtest(r).pvalue
    passed = p_value > 0.001 or abs(skew) < 0.3 or follows * np.sign(skew) < 0.85
    meaning = (
        "The treatment does not look like a transform, such as the exponential, of a simpler "
        "variable."
    )
    if not passed:
        meaning = (
            "The treatment is skewed and its spread follows its level, which breaks the "
            "assumption. Try its logarithm."
        )
    return Check("additive treatment", skew, p_value, passed, "rejected", meaning)


def _agreement(model: LinearIV) -> Check:
    statistic, p_value = model.overidentification() if model.count > 1 else (0.0, 1.0)
    passed = p_value > 0.001 or (statistic - model.count) / model.rows < 0.02**2
    meaning = "Instruments built from different features of the covariates "
    meaning += (
        "agree on the effect."
        if passed
        else "disagree: the effect or the confounding is not constant."
    )
    return Check("constant effect", statistic, p_value, passed, "rejected", meaning)
