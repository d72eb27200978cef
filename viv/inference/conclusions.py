"""The three ways to a verdict: the user's instruments, an identified generator, or another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from viv.generators import Generator, IdentifiedGenerator
from viv.inference.instruments import answer_with_instruments
from viv.learning.answer import Answer, Check, Verdict
from viv.learning.iv import LinearIV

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

    def check_table(self) -> pd.DataFrame:
        rows = [
            (method, each.name, each.statistic, each.p_value, bool(each.passed), each.meaning)
            for method, checks in self.checks.items()
            for each in checks
        ]
        columns = ["method", "check", "statistic", "p_value", "passed", "meaning"]
        return pd.DataFrame(rows, columns=columns)


def from_instruments(model: LinearIV, unit: float, z: Any) -> Conclusion:
    answer = answer_with_instruments(model).scaled(unit)
    assumed = (
        "No check speaks against the instruments. That they affect the outcome only through "
        "the treatment remains an assumption."
    )
    explanation = answer.failure.meaning if answer.failure else assumed
    return Conclusion(answer, answer.verdict, "2sls", explanation, {"2sls": answer.checks}, z)


def from_unverified(generator: Generator, model: LinearIV, unit: float, z: Any) -> Conclusion:
    """The effect is left for the backbone to fill in."""
    explanation = (
        "Nothing in the data can confirm this instrument, so the effect has no bounds. "
        f"{generator.assumes}"
    )
    answer = Answer(np.nan, EVERYTHING, np.nan, model.sensitivity(), []).scaled(unit)
    return Conclusion(answer, "unverified", type(generator).__name__.lower(), explanation, {}, z)


def from_supported(generator: IdentifiedGenerator, z: Any) -> Conclusion:
    explanation = (
        "No check speaks against the assumptions, though not every violation can be seen in "
        f"the data. Assumed: {getattr(generator, 'chosen_', generator).assumes}"
    )
    attempts = generator.attempts_
    return Conclusion(generator.answer_, "supported", list(attempts)[-1], explanation, attempts, z)


def from_failed(generator: IdentifiedGenerator) -> Conclusion:
    attempts = generator.attempts_
    failures = {
        name: next(each for each in checks if not each.passed) for name, checks in attempts.items()
    }
    rejected = any(failure.verdict == "rejected" for failure in failures.values())
    verdict: Verdict = "rejected" if rejected else "unidentified"
    reasons = " ".join(f"{name.title()}: {failure.meaning}" for name, failure in failures.items())
    explanation = f"No effect can be given. {reasons} {ADVICE}"
    withheld = replace(generator.answer_, effect=np.nan, interval=EVERYTHING)
    return Conclusion(withheld, verdict, "none", explanation, attempts, None)
