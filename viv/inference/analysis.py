"""One analysis of one table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from viv.backbones import Backbone
from viv.data.encoding import Encoder
from viv.data.sample import Array, Sample, central_grid
from viv.data.table import Roles, complete_rows
from viv.errors import InputError
from viv.generators import Auto, Generator, IdentifiedGenerator
from viv.inference.finding import Finding
from viv.inference.instruments import answer_with_instruments
from viv.inference.response import Response
from viv.learning.answer import Answer, Check, Verdict
from viv.learning.estimator import MIN_ROWS
from viv.learning.iv import Errors, LinearIV
from viv.learning.linear import require_full_rank, slopes

MIN_ROWS_TO_GENERATE = 100
CURVE_ROWS = 2_000
EVERYTHING = (-np.inf, np.inf)
ADVICE = (
    "What would help: a real instrument, covariates that change how widely the treatment varies, "
    "or more rows. The sensitivity curve shows how much confounding would overturn the naive "
    "estimate."
)


@dataclass(frozen=True)
class Conclusion:
    """`z` is the instrument for the backbone, or None if there is no answer to stand on."""

    answer: Answer
    verdict: Verdict
    method: str
    explanation: str
    checks: dict[str, list[Check]]
    z: Any


class Analysis:
    """Checks the table on construction, so that bad input is refused before any training."""

    def __init__(self, table: pd.DataFrame, roles: Roles, errors: Errors) -> None:
        if errors not in ("robust", "classical"):
            raise InputError(
                f"errors must be 'robust' or 'classical', not {errors!r}. Set cluster for "
                "clustered errors."
            )
        self.roles, self.total, self.rows = roles, len(table), complete_rows(table)
        self.y, self.t, self.x = (
            self.rows[roles.outcome],
            self.rows[roles.treatment],
            self.rows[list(roles.covariates)],
        )
        self._require_rows(MIN_ROWS if roles.instruments else MIN_ROWS_TO_GENERATE)
        self.clusters = self._clusters()
        sample, self.unit = self._encode()
        self.linear = LinearIV(sample, errors, self.clusters)

    def check(self, generator: Generator) -> None:
        if self.roles.instruments and not (
            isinstance(generator, Auto) or generator.needs_instrument
        ):
            raise InputError(
                f"Give either instruments or the generator {type(generator).__name__}, not both."
            )
        if generator.needs_instrument and not self.roles.instruments:
            raise InputError(f"{type(generator).__name__} needs instruments.")
        generator.require_covariates(len(self.roles.covariates))

    def conclude(self, generator: Generator) -> Conclusion:
        self.check(generator)
        if self.roles.instruments:
            return self._from_instruments()
        if isinstance(generator, IdentifiedGenerator):
            return self._from_identified(
                generator.fit(self.y, self.t, x=self.x, clusters=self.clusters)
            )
        z = generator.fit(self.y, self.t, x=self.x).transform(self.y, self.t, x=self.x)
        name = type(generator).__name__.lower()
        explanation = (
            "Nothing in the data can confirm this instrument, so the effect has no bounds. "
            f"{generator.assumes}"
        )
        answer = Answer(np.nan, EVERYTHING, np.nan, self.linear.sensitivity(), []).scaled(self.unit)
        return Conclusion(answer, "unverified", name, explanation, {}, z)

    def finish(self, conclusion: Conclusion, backbone: Backbone) -> Finding:
        """Fit the backbone with and without the instrument, and put everything together."""
        answer, z, given = conclusion.answer, conclusion.z, bool(self.roles.instruments)
        naive = Response(backbone, self.y, self.t, self.t, self.x, correct=True)
        model = (
            naive
            if z is None
            else Response(
                backbone, self.y, self.t, z, self.x, correct=conclusion.verdict != "unverified"
            )
        )
        if conclusion.verdict == "unverified":
            answer = replace(
                answer, effect=self._average_slope(model), naive_effect=self._average_slope(naive)
            )
        doses = self._doses()
        curve = {
            "treatment": doses,
            "outcome": np.nan if z is None else self._means(model, doses),
            "naive": self._means(naive, doses),
        }
        checks = [
            (method, each.name, each.statistic, each.p_value, bool(each.passed), each.meaning)
            for method, found in conclusion.checks.items()
            for each in found
        ]
        return Finding(
            effect=answer.effect,
            interval=answer.interval,
            naive_effect=answer.naive_effect,
            verdict=conclusion.verdict,
            method=conclusion.method,
            explanation=conclusion.explanation,
            standard_error=self.linear.two_stage().error * self.unit if given else np.nan,
            robust_set=[
                (low * self.unit, high * self.unit) for low, high in self.linear.robust_set()
            ]
            if given
            else [],
            checks=pd.DataFrame(
                checks, columns=["method", "check", "statistic", "p_value", "passed", "meaning"]
            ),
            sensitivity=answer.sensitivity,
            dose_response=pd.DataFrame(curve),
            instrument=None
            if given or z is None
            else pd.DataFrame(z, self.rows.index).reindex(range(self.total)).to_numpy(),
            rows_used=len(self.rows),
            rows_dropped=self.total - len(self.rows),
            roles=self.roles,
            response=model,
        )

    def _from_instruments(self) -> Conclusion:
        answer = answer_with_instruments(self.linear).scaled(self.unit)
        assumed = (
            "No check speaks against the instruments. That they affect the outcome only through "
            "the treatment remains an assumption."
        )
        explanation = answer.failure.meaning if answer.failure else assumed
        return Conclusion(
            answer,
            answer.verdict,
            "2sls",
            explanation,
            {"2sls": answer.checks},
            self.rows[list(self.roles.instruments)],
        )

    def _from_identified(self, generator: IdentifiedGenerator) -> Conclusion:
        answer, attempts = generator.answer_, generator.attempts_
        if not answer.failure:
            source = getattr(generator, "chosen_", generator)
            explanation = (
                "No check speaks against the assumptions, though not every violation can be seen "
                f"in the data. Assumed: {source.assumes}"
            )
            return Conclusion(
                answer,
                "supported",
                list(attempts)[-1],
                explanation,
                attempts,
                generator.transform(self.y, self.t, x=self.x),
            )
        failures = {
            name: next(each for each in checks if not each.passed)
            for name, checks in attempts.items()
        }
        verdict: Verdict = (
            "rejected"
            if any(each.verdict == "rejected" for each in failures.values())
            else "unidentified"
        )
        reasons = " ".join(
            f"{name.capitalize()}: {failure.meaning}" for name, failure in failures.items()
        )
        withheld = replace(answer, effect=np.nan, interval=EVERYTHING)
        return Conclusion(
            withheld, verdict, "none", f"No effect can be given. {reasons} {ADVICE}", attempts, None
        )

    def _require_rows(self, least: int) -> None:
        if len(self.rows) < least:
            raise InputError(
                f"Too few rows: {len(self.rows)} of {self.total} are complete, and at least "
                f"{least} are needed."
            )

    def _clusters(self) -> Array | None:
        if self.roles.cluster is None:
            return None
        codes, levels = pd.factorize(self.rows[self.roles.cluster])
        if len(levels) < (least := max(5, 2 * len(self.roles.instruments) + 1)):
            raise InputError(
                f"Column {self.roles.cluster!r} has {len(levels)} clusters, and at least {least} "
                "are needed."
            )
        return codes

    def _encode(self) -> tuple[Sample, float]:
        """The scaled sample, once every column is known to add something."""
        for name in self.roles.modelled:
            if (self.rows[name] == self.rows[name].iloc[0]).all():
                raise InputError(f"Column {name!r} is constant in the rows used. Leave it out.")
        outcome, treatment = Encoder("outcome", numeric=True), Encoder("treatment", numeric=True)
        covariates, instruments = Encoder("covariates"), Encoder("instruments")
        y, t = outcome.fit_transform(self.y), treatment.fit_transform(self.t)
        x, z = (
            covariates.fit_transform(self.x),
            instruments.fit_transform(self.rows[list(self.roles.instruments)]),
        )
        self._require_rows(2 * (x.shape[1] + z.shape[1] + 2))
        require_full_rank(
            np.hstack([x, z, t]), covariates.names + instruments.names + treatment.names
        )
        require_full_rank(np.hstack([x, t, y]), covariates.names + treatment.names + outcome.names)
        return Sample(y[:, 0], t[:, 0], x, z), float(outcome.scale_[0] / treatment.scale_[0])

    def _doses(self) -> Array:
        levels = self.t.unique()
        return np.sort(levels) if len(levels) <= 10 else central_grid(self.t, 25)

    def _means(self, model: Response, doses: Array) -> list[float]:
        x = self.x.sample(min(CURVE_ROWS, len(self.x)), random_state=0)
        return [float(model.predict(dose, x=x).mean()) for dose in doses]

    def _average_slope(self, model: Response) -> float:
        return float(slopes(lambda t, x: model.predict(t, x=x), self.t.to_numpy(), self.x).mean())
