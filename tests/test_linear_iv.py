"""Linear inference against linearmodels and ivmodels, with the controls left in."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ivmodels.tests import anderson_rubin_test
from linearmodels.iv import IV2SLS, IVGMM
from scipy import stats

from viv.data import Sample
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import with_intercept
from viv.stats.linear import LinearModel
from viv.stats.sampling import Sampling
from viv.stats.sensitivity import ols_sensitivity

seeds, counts = st.integers(0, 10_000), st.integers(1, 3)
kinds = st.sampled_from(["robust", "unadjusted", "clustered"])


def draw(seed, count, kind="robust", strength=0.5, rows=200):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(rows, 3)), rng.normal(size=(rows, count)), rng.normal(size=rows)
    t = strength * z.sum(axis=1) + x[:, 0] + u + rng.normal(size=rows)
    sample = Sample(t + x[:, 1] + u * np.exp(0.3 * z[:, 0]), t, x, z)
    clusters = np.arange(rows) % 25 if kind == "clustered" else None
    options = {"cov_type": kind, "debiased": True} | (
        {} if clusters is None else {"clusters": clusters}
    )
    errors = "classical" if kind == "unadjusted" else "robust"
    sampling = Sampling(rows, clusters=() if clusters is None else (clusters,), errors=errors)
    return sample, InstrumentTests(LinearModel(sample, sampling)), options


def wald(target, sample, options):
    """The F statistic of the instruments in a plain regression."""
    fit = IV2SLS(target, with_intercept(np.hstack([sample.x, sample.z])), None, None).fit(**options)
    estimate, covariance = fit.params.to_numpy()[4:], fit.cov.to_numpy()[4:, 4:]
    return estimate @ np.linalg.solve(covariance, estimate) / len(estimate)


@given(seeds, counts, kinds)
def test_estimates_and_errors(seed, count, kind):
    sample, tests, options = draw(seed, count, kind)
    controls = with_intercept(sample.x)
    for ours, z in ((tests.model.two_stage, sample.z), (tests.model.ols, sample.t)):
        fit = IV2SLS(sample.y, controls, sample.t, z).fit(**options)
        assert (ours.effect, ours.error) == pytest.approx(
            (fit.params.iloc[-1], fit.std_errors.iloc[-1])
        )
    assert tests.first_stage_f()[0] == pytest.approx(wald(sample.t, sample, options))
    if count == 1 or kind == "unadjusted":
        assert tests.effective_f() == pytest.approx(tests.first_stage_f()[0])


@given(seeds, counts, kinds, st.sampled_from([0.05, 0.5]))
def test_the_robust_set_ends_where_the_test_starts_to_reject(seed, count, kind, strength):
    sample, tests, options = draw(seed, count, kind, strength)
    pieces = tests.robust_set()
    for end in filter(np.isfinite, np.ravel(pieces)):
        statistic = wald(sample.y - end * sample.t, sample, options)
        assert stats.f.sf(statistic, count, tests.freedom) == pytest.approx(0.05, abs=1e-6)
        if kind == "unadjusted":
            test = anderson_rubin_test(
                sample.z,
                sample.t[:, None],
                sample.y,
                np.array([end]),
                C=sample.x,
                critical_values="f",
            )
            assert test[1] == pytest.approx(0.05, abs=1e-6)
    assert np.isinf(pieces).any() == (tests.first_stage_f()[1] > 0.05)


def test_the_robust_set_covers_with_a_nearly_useless_instrument():
    sets = [draw(seed, 1, strength=0.05)[1].robust_set() for seed in range(100)]
    assert np.mean([any(low <= 1 <= high for low, high in pieces) for pieces in sets]) >= 0.9


@given(seeds)
def test_hansens_j(seed):
    sample, tests, _ = draw(seed, 3)
    expected = IVGMM(sample.y, with_intercept(sample.x), sample.t, sample.z).fit().j_stat
    assert tests.overidentification() == pytest.approx((expected.stat, expected.pval))


def test_the_sensitivity_curve_passes_through_the_truth():
    sample, tests, _ = draw(100, 1, rows=50_000)
    correlation = np.corrcoef(tests.model.t.left[:, 0], sample.y - sample.t - sample.x[:, 1])[0, 1]
    curve = ols_sensitivity(tests.model)
    assert np.interp(correlation, curve["correlation"], curve["effect"]) == pytest.approx(
        1, abs=0.005
    )
