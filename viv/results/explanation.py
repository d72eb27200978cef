"""Why the verdict is what it is, in a few sentences."""

from collections.abc import Sequence

from viv.estimators.base import Estimate

ADVICE = (
    "What would help: a real instrument, covariates that change how widely the treatment varies, "
    "or more rows. The sensitivity curve shows how much confounding would overturn the naive "
    "estimate."
)


def explain(headline: Estimate | None, tried: Sequence[Estimate], instrumented: bool) -> str:
    """`headline` is None where the answer is withheld."""
    if headline is None:
        reasons = [
            f"{each.method.title()}: {each.failure.meaning}" for each in tried if each.failure
        ]
        return " ".join(["No effect can be given.", *reasons, ADVICE])
    if headline.failure:
        return headline.failure.meaning
    if instrumented:
        return (
            "No check speaks against the instruments. That they affect the outcome only through "
            "the treatment remains an assumption."
        )
    if headline.status == "unverified":
        return (
            "Nothing in the data can confirm this instrument, so the effect has no bounds. "
            f"{headline.assumes}"
        )
    return (
        "No check speaks against the assumptions, though not every violation can be seen in "
        f"the data. Assumed: {headline.assumes}"
    )
