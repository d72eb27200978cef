"""The jackknife estimator, which many instruments do not bias."""

from typing import Any

from viv.estimators import instrument_checks as checks
from viv.estimators.base import EffectEstimator
from viv.estimators.two_stage import TwoStage, instrument_tests
from viv.stats.instruments import InstrumentTests
from viv.stats.linear import EVERYTHING, hull
from viv.tables.problem import Problem

# From this many instruments the jackknife takes over, if 2SLS may be biased by this share of its
# standard error. That bias is at most the root of (instruments / effective F).
MANY, TOLERATED_BIAS = 10, 0.5


class JackknifeIV(EffectEstimator):
    """The interval inverts the estimator's score test. If the instruments are weak even for
    that, it also spans the jackknife Anderson-Rubin set."""

    method = "jackknife"
    assumes = TwoStage.assumes

    def _estimate(self, problem: Problem) -> dict[str, Any]:
        return jackknife_figures(instrument_tests(problem))


def jackknife_figures(tests: InstrumentTests) -> dict[str, Any]:
    jackknife, found = tests.jackknife, checks.enough_clusters(tests.model)
    robust = pieces = [EVERYTHING]
    if all(check.passed for check in found):
        robust, strong = jackknife.robust_set(), checks.jackknife_strength(tests)
        pieces = jackknife.score_set() + ([] if strong.passed else robust)
        found += [checks.bounded(tests, pieces), strong, *checks.agreement(tests)]
    return {
        "effect": jackknife.effect,
        "interval": hull(*pieces or [EVERYTHING]),
        "standard_error": jackknife.error,
        "robust_set": robust,
        "checks": found,
    }


def jackknife_is_better(tests: InstrumentTests) -> bool:
    return (
        tests.count >= MANY
        and tests.count > TOLERATED_BIAS**2 * tests.effective_f()
        and tests.model.sampling.unit_count >= checks.MIN_CLUSTERS
        and checks.jackknife_strength(tests).passed
    )
