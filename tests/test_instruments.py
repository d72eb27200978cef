"""With instruments: intervals that hold, and the headline that fits the design."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linearmodels.iv import IV2SLS
from scipy import stats

import viv
from viv.data import Sample
from viv.data.instrumented import EFFECT, INSTRUMENTED
from viv.estimators.adjustment import shift_by_bends
from viv.estimators.learners import BINS, binned
from viv.stats.instruments import InstrumentTests
from viv.stats.least_squares import residualize, with_intercept
from viv.stats.linear import LinearModel
from viv.stats.sampling import Sampling


def estimate(name, seed=100, change=lambda table: table):
    table, roles = INSTRUMENTED[name].draw(np.random.default_rng(seed))
    return viv.estimate(change(table), **roles, progress=False)


def small(seed, count, clusters=None, errors="robust"):
    rng = np.random.default_rng(seed)
    x, z, u = rng.normal(size=(60, 2)), rng.normal(size=(60, count)), rng.normal(size=60)
    t = z.sum(axis=1) + u
    sampling = Sampling(60, clusters=(np.arange(60) % clusters,) if clusters else (), errors=errors)
    sample = Sample(t + u + rng.normal(size=60), t, x, z)
    return sample, InstrumentTests(LinearModel(sample, sampling))


def hat(columns):
    return columns @ np.linalg.pinv(columns)


def test_the_interval_covers_on_hard_designs():
    hard = [name for name, each in INSTRUMENTED.items() if each.kind == "hard"]
    ends = np.array([[estimate(name, seed).interval for seed in range(100, 106)] for name in hard])
    covered = (ends[..., 0] <= EFFECT) & (ends[..., 1] >= EFFECT)
    assert covered.mean() >= 0.92 and covered.sum(axis=1).min() >= 4


@pytest.mark.parametrize("name", ["20 useless judges, clustered by judge", "on in 1 cluster of 30"])
def test_where_no_method_holds_the_interval_is_unbounded(name):
    result = estimate(name)
    assert (result.verdict, result.interval) == ("unidentified", (-np.inf, np.inf))
    assert "too few clusters" in result.explanation


def test_many_instruments_get_the_jackknife():
    result = estimate("100 judges, 600 rows")
    effects = result.estimates.set_index("method")["effect"]
    assert (result.method, result.verdict) == ("jackknife", "supported")
    assert result.effect == effects["jackknife"] < effects["2sls"] - 0.2
    assert result.interval[1] - result.interval[0] < 1.5 and "2sls" in result.summary()


@given(st.integers(0, 1000), st.integers(2, 8))
def test_the_jackknife_leaves_out_each_rows_own_product(seed, count):
    sample, tests = small(seed, count)
    y, t, *z = residualize(np.column_stack([sample.y, sample.t, sample.z]), sample.x).T
    pairs = hat(np.transpose(z))
    pairs -= np.diag(pairs.diagonal() / (1 - hat(with_intercept(sample.x)).diagonal()))
    assert tests.jackknife.effect == pytest.approx(t @ pairs @ y / (t @ pairs @ t))


@given(st.integers(0, 1000), st.sampled_from([6, 12, 60]))
def test_the_leverage_correction_is_bell_and_mccaffreys(seed, clusters):
    sample, tests = small(seed, 1, clusters if clusters < 60 else None)
    rest = np.eye(60) - hat(with_intercept(sample.zx))
    columns = []
    for rows in np.arange(60).reshape(-1, clusters).T:
        sizes, directions = np.linalg.eigh(rest[np.ix_(rows, rows)])
        inflated = directions / np.sqrt(sizes) @ directions.T @ tests.basis[rows, 0]
        np.testing.assert_allclose(tests.leverage.basis[rows, 0], inflated, atol=1e-8)
        columns.append(inflated @ rest[rows])
    sizes = np.linalg.eigvalsh(np.inner(columns, columns))
    assert 1 <= tests.leverage.freedom <= sizes.sum() ** 2 / (sizes @ sizes) + 1e-6


def test_the_critical_values_are_montiel_olea_and_pfluegers():
    """Their Table 1, for a tenth of the worst bias."""
    for count, printed in ((1, 23.11), (2, 19.29), (5, 16.08)):
        critical, p_value = small(0, count, errors="classical")[1].weak_instrument_test(0.05)
        assert critical == pytest.approx(printed, abs=0.01) and 0 <= p_value < 0.05


@given(st.integers(0, 1000), st.integers(1, 3))
def test_the_endogeneity_test_is_the_control_functions(seed, count):
    sample, tests = small(seed, count)
    added = np.column_stack([sample.tx, residualize(sample.t, sample.zx)])
    fit = IV2SLS(sample.y, with_intercept(added), None, None)
    statistic = fit.fit(cov_type="robust", debiased=True).tstats.iloc[-1] ** 2
    assert tests.endogeneity() == pytest.approx((statistic, stats.f.sf(statistic, 1, 55)))


@pytest.mark.parametrize("name", ["square of a covariate", "wave and product, 10 covariates"])
def test_bends_in_the_covariates_get_the_flexible_estimate(name):
    result = estimate(name)
    rows = result.estimates.set_index("method")
    assert (result.method, result.verdict) == ("flexible", "supported")
    assert result.effect == pytest.approx(EFFECT, abs=0.1)
    assert rows.loc["2sls", "status"] == "rejected" and rows.loc["2sls", "effect"] > EFFECT + 0.3


@pytest.mark.parametrize(
    "name",
    ["a jump along a circle", "a product of three", "a targeted offer, clusters and weights"],
)
def test_the_interval_allows_for_what_the_models_cannot_learn(name):
    result = estimate(name, seed=101)
    (low, high), usual = result.interval, result.estimates.set_index("method").loc["2sls"]
    assert (result.method, result.verdict) == ("flexible", "supported")
    assert low < EFFECT < high < usual["effect"]
    assert result.effect - low > 1.3 * (high - result.effect)


def test_a_bend_that_only_the_outcome_shows_clearly_is_found_in_a_large_table():
    rng = np.random.default_rng(100)
    x, noise, u, other = rng.normal(size=(4, 400_000))
    z = 0.008 * x**2 + noise
    table = pd.DataFrame({"x": x, "z": z, "t": z + u, "y": EFFECT * (z + u) + x**2 + u + other})
    sample = Sample(*(table[each].to_numpy() for each in ("y", "t", ["x"], ["z"])))
    model = LinearModel(sample)
    bias = 0.008 * 2 / model.two_stage.error  # the variance of a normal's square is 2
    assert shift_by_bends(sample, model).size == pytest.approx(bias, rel=0.3)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_shift_is_that_of_controlling_for_the_bend(weighted):
    table, _ = INSTRUMENTED["square of a covariate"].draw(np.random.default_rng(100))
    y, t, x, z = (table[each].to_numpy() for each in ("y", "t", ["x0"], ["z0"]))
    weights = np.tile([0.5, 1.5], len(y) // 2) if weighted else None
    linear, bent = (
        IV2SLS(y, with_intercept(each), t, z, weights=weights).fit() for each in (x, np.c_[x, x**2])
    )
    moved = (linear.params.iloc[-1] - bent.params.iloc[-1]) / linear.std_errors.iloc[-1]
    sample = Sample(y, t, x, z)
    found = shift_by_bends(sample, LinearModel(sample, Sampling(len(y), weights))).size
    assert found == pytest.approx(moved, rel=0.05)


@given(st.integers(0, 1000), st.sampled_from([1, 2, 30, BINS, 1000]))
def test_bins_keep_the_order_and_as_many_values_as_the_trees_can_use(seed, distinct):
    levels = np.random.default_rng(seed).lognormal(size=distinct)
    column = np.sort(np.r_[levels, np.full(2000, levels[0])])[:, None]
    bins = binned(column, by=column)[:, 0]
    assert (np.diff(bins) >= 0).all()
    assert len(np.unique(bins)) == min(distinct, BINS)


def test_an_instrument_that_is_a_function_of_the_covariates_is_not_supported():
    result = estimate(
        "square of a covariate", change=lambda table: table.assign(z0=table["x0"] ** 2)
    )
    assert result.verdict != "supported"


@pytest.mark.parametrize("name", [n for n, each in INSTRUMENTED.items() if each.kind == "ordinary"])
def test_ordinary_designs_keep_2sls(name):
    result = estimate(name)
    assert (result.method, result.verdict) == ("2sls", "supported")


@pytest.mark.parametrize("columns", [["y", "t", "z0"], ["y"], ["t"], ["z0"]])
@pytest.mark.parametrize("rows", [[7], [7, 20, 90]])
def test_an_answer_that_rests_on_a_few_rows_names_them(columns, rows):
    def coded(table):
        table.loc[rows, columns] = -999
        return pd.concat([table[:1] * np.nan, table])

    result = estimate("one instrument, 200 rows", change=coded)
    assert result.verdict == "unidentified"
    assert f" {', '.join(str(row + 2) for row in rows)}. " in result.explanation
    assert result.interval[0] < EFFECT < result.interval[1]
