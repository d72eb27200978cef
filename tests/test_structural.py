import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import approx_fprime

from viv.data import Demands, TwinsSynthetic
from viv.data.designs import DESIGNS
from viv.estimators import summaries
from viv.estimators.structural import checks
from viv.estimators.structural.bases import Regressors
from viv.estimators.structural.likelihood import Likelihood
from viv.evaluation.metrics import instrument_corr_u
from viv.generators import Auto, Structural
from viv.stats.slopes import slopes


def fitted(name, cls=Structural):
    data = DESIGNS[name].simulate(np.random.default_rng(100))
    return data, cls(seed=100).fit(data.y, data.t, x=data.x)


def small_likelihood(rng, components):
    columns = [rng.normal(size=(50, width)) for width in (2, 2, 1, 1)]
    likelihood = Likelihood(
        rng.normal(size=50), Regressors(rng.normal(size=50), *columns), components
    )
    return likelihood, rng.normal(0, 0.2, len(likelihood.ridge))


@given(st.integers(1, 4), st.floats(-0.9, 0.9), st.integers(0, 1000))
def test_the_scores_are_the_likelihoods_derivatives(components, rho, seed):
    likelihood, point = small_likelihood(np.random.default_rng(seed), components)
    numeric = approx_fprime(
        np.r_[point, rho], lambda each: likelihood.objective(each[:-1], each[-1])[0], 1e-7
    )
    exact = np.r_[likelihood.objective(point, rho)[1], -likelihood.at(point, rho).slope]
    np.testing.assert_allclose(exact, numeric, rtol=1e-3, atol=1e-2)


def test_the_simplest_likelihood_is_a_bivariate_normal():
    likelihood, point = small_likelihood(np.random.default_rng(0), 1)
    rows = np.column_stack([likelihood.residual, likelihood.y])
    expected = stats.multivariate_normal(cov=[[1.25, 0.5], [0.5, 1]]).logpdf(
        rows
    ).sum() + 50 * np.log(2 * np.pi)
    assert likelihood.at(0 * point, 0.5).loglik == pytest.approx(expected)


@pytest.mark.parametrize("log_width", [0, -3, -60])
def test_a_component_adds_nothing_far_from_it_however_narrow(log_width):
    likelihood, point = small_likelihood(np.random.default_rng(0), 2)
    point = np.r_[0 * point[:-1], log_width]
    w = likelihood.residual
    mixture = (stats.norm.pdf(w) + stats.norm(scale=np.exp(log_width)).pdf(w)) / 2
    rows = np.log(mixture) + stats.norm.logpdf(likelihood.y) + np.log(2 * np.pi)
    prior = likelihood.ridge[-1] * log_width**2 / 2
    assert likelihood.objective(point, 0.0)[0] == pytest.approx(prior - rows.sum())


@pytest.mark.parametrize(
    "name",
    [
        "no confounding",
        "sine effect",
        "effect varies with X",
        "nonlinear covariates",
        "skewed treatment",
    ],
)
def test_removes_the_confounder_and_covers_the_effect(name):
    data, generator = fitted(name)
    fresh = DESIGNS[name].simulate(np.random.default_rng(101))
    assert instrument_corr_u(generator.transform(fresh.y, fresh.t, x=fresh.x), fresh.split()) < 0.06
    low, high = generator.answer_.interval
    assert all(np.isnan(c.p_value) for c in generator.answer_.checks if "posterior" in c.meaning)
    assert (generator.answer_.verdict == "supported") == (DESIGNS[name].kind == "identified")
    assert low < slopes(data.g, data.t, data.x).mean() < high < low + 0.5


@pytest.mark.usefixtures("single_fit")
@pytest.mark.parametrize(
    ("benchmark", "strength", "verdict"),
    [
        (Demands(), 0.17, "supported"),
        (Demands(rho=0), 0, "unidentified"),
        (TwinsSynthetic(), 0.2, "unidentified"),
    ],
    ids=["by the spread", "no confounding", "by the shape alone"],
)
def test_finds_the_strength_of_confounding_on_the_papers_data(benchmark, strength, verdict):
    train = benchmark.replication(101).train
    y, t, x = train.sample.y, train.sample.t, train.sample.x
    generator = Structural(seed=101).fit(y, t, x=x)
    assert generator.confounding_ == pytest.approx(strength, abs=0.05)
    assert generator.answer_.verdict == verdict
    assert instrument_corr_u(generator.transform(y, t, x=x), train) < 0.05


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("normal, constant spread", "identifying variation"),
        ("binary treatment", "continuous treatment"),
        ("confounding scales with spread", "effect variation"),
        ("log-normal treatment", "effect variation"),
        ("noise and effect vary with X", "constant noise"),
    ],
)
def test_no_answer_where_there_is_none(name, check):
    auto = fitted(name, Auto)[1]
    assert auto.chosen_ is None
    assert next(each.name for each in auto.attempts_["structural"] if not each.passed) == check


def test_outcome_noise_that_varies_is_flagged(outside):
    table = pd.read_csv(outside("het_iv.csv"))
    assert (
        Structural().fit(table["y"], table["P"], x=table[["X1", "X2"]]).answer_.failure.name
        == "constant noise"
    )


def test_a_trivial_misfit_in_a_large_table_passes():
    rng = np.random.default_rng(100)
    x, u = rng.normal(size=(500_000, 1)), rng.standard_t(40, 500_000)
    u *= np.exp(0.02 * x[:, 0]) / u.std()
    for check in (checks.normal_noise(u), checks.constant_noise(u, x)):
        assert check.p_value < 1e-10 and check.passed


@pytest.mark.parametrize("skip", [True, False])
def test_the_summaries_derivatives_are_those_of_autograd(skip):
    torch.manual_seed(0)
    learner = summaries.CrossFit(summaries.Summarizing(skip=skip, sparsity=20), 4, 3, ())
    with torch.no_grad():
        for parameter in learner.parameters():
            parameter.normal_(std=0.6)
    rows = learner.partition([torch.randn(200, 9)])[0][0]
    network, parameters = learner.network, list(learner.parameters())

    t, y, curve, x = learner.table[rows.T].split([1, 1, 3, 4], -1)
    t_bend, y_bend, slope, log_spread = network(x).split([1, 1, 1, 2], -1)
    e = t - t_bend
    residual = torch.cat([e, y - y_bend - slope * e.detach() - curve @ learner.curve[:, None]], -1)
    weight = (-log_spread.detach()).exp().clamp(max=summaries.MAX_PRECISION) ** 2
    spreads = residual.detach().abs() / log_spread.exp() + log_spread
    paths = [network.layers[0][0], *([summaries.PATH_WEIGHT * network.linear] if skip else [])]
    lasso = 20 * 0.4 / 100 * torch.cat(paths, -1).norm(dim=-1).sum(-1).mean()
    loss = (summaries.LEVEL_WEIGHT * weight * residual**2 + spreads).sum(-1).mean() + lasso
    expected = torch.autograd.grad(loss, parameters)

    before = [each.detach().clone() for each in parameters]
    learner.optimizer = torch.optim.SGD(parameters, lr=1)
    assert learner.step(rows).item() == pytest.approx(loss.item(), rel=1e-4)
    for old, new, gradient in zip(before, parameters, expected, strict=True):
        assert (old - new - gradient).abs().max() < 1e-4 * gradient.abs().max()
