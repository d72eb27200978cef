"""From the estimates of one problem to one verdict."""

from collections.abc import Sequence

from viv.estimators.base import Estimate, Verdict


def leaves_room(estimate: Estimate) -> bool:
    """Whether another assumption may be tried. Where a model applies and finds the data
    uninformative or ambiguous, a stronger assumption would only hide the doubt."""
    return estimate.status in ("inapplicable", "rejected")


def decide(estimates: Sequence[Estimate]) -> tuple[Verdict, Estimate]:
    """The verdict, and the estimate that settles it. The weakest assumption comes first."""
    deciding = next((each for each in estimates if not leaves_room(each)), estimates[-1])
    if deciding.failure and any(each.status == "rejected" for each in estimates):
        return "rejected", deciding
    return deciding.verdict, deciding
