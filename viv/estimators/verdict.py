"""From the estimates of one problem to one verdict."""

from collections.abc import Sequence

from viv.estimators.base import Estimate, Verdict


def leaves_room(estimate: Estimate) -> bool:
    """Whether another assumption may be tried. Where a model applies and finds the data
    uninformative or ambiguous, a stronger assumption would only hide the doubt. Nor is there
    hope for one where known confounding could not be removed."""
    return estimate.status in ("inapplicable", "rejected") and "rehearsal" not in estimate.causes


def consulted(estimates: Sequence[Estimate]) -> Sequence[Estimate]:
    """The estimates up to the one that settles the verdict. The weakest assumption comes first."""
    settling = (index for index, each in enumerate(estimates) if not leaves_room(each))
    return estimates[: next(settling, len(estimates)) + 1]


def decide(estimates: Sequence[Estimate]) -> tuple[Verdict, Estimate]:
    """The verdict, and the estimate that settles it."""
    *earlier, deciding = consulted(estimates)
    if deciding.failure and any(each.status == "rejected" for each in earlier):
        return "rejected", deciding
    return deciding.verdict, deciding
