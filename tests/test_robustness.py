"""Cinelli and Hazlett's figures, against their published ones and against real regressions."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyfixest import feols

import viv
from viv.backbones import Poly2SLS
from viv.results import plots
from viv.stats.robustness import Robustness

QUICK = {"backbone": Poly2SLS(degrees=[1]), "progress": False}
ROLES = {"outcome": "y", "treatment": "t", "covariates": ["a", "b"]}


def survey(seed=100, rows=600):
    """A binary treatment, in villages that share much of it and of the outcome's noise."""
    rng = np.random.default_rng(seed)
    village = np.arange(rows) % 30
    a, b, noise = rng.normal(size=(3, rows))
    shared = rng.normal(size=(2, 30))[:, village]
    t = (0.5 * a + 0.1 * b + shared[0] + rng.normal(size=rows) > 0).astype(float)
    y = 1.5 * t + 0.6 * a + 0.1 * b + shared[1] + noise
    columns = {"village": village, "wave": np.arange(rows) % 7, "size": rng.uniform(1, 4, rows)}
    return pd.DataFrame({"y": y, "t": t, "a": a, "b": b} | columns)


@pytest.mark.parametrize("absorbed_by_name", [True, False])
def test_matches_sensemakr_on_darfur(outside, absorbed_by_name):
    table = pd.read_csv(outside("darfur.csv"))
    roles = {"outcome": "peacefactor", "treatment": "directlyharmed"}
    covariates = [name for name in table if name not in roles.values()]
    if absorbed_by_name:
        covariates.remove("village")
    villages = {"absorb" if absorbed_by_name else "categorical": ["village"]}
    result = viv.estimate(
        table, **roles, covariates=covariates, **villages, errors="classical", **QUICK
    )
    ols = result.coefficients.set_index("term").loc["directlyharmed"]
    assert (ols["estimate"], ols["error"]) == pytest.approx((0.097316, 0.023257), abs=1e-6)
    assert result.robustness_value == pytest.approx(0.13878, abs=1e-5)
    female = result.bounds.query("covariate == 'female'")["effect_low"]
    assert female.tolist() == pytest.approx([0.07522, 0.05292, 0.03040], abs=1e-5)


@given(st.integers(0, 1000), st.booleans(), st.booleans())
def test_a_real_confounder_moves_ols_by_the_bias_of_its_strength(seed, weighted, absorbed):
    table = survey(seed)
    options = {"weights": "size"} if weighted else {}
    options |= {"absorb": ["wave"]} if absorbed else {}
    seen = viv.estimate(table, **ROLES, **options, **QUICK)
    hidden = viv.estimate(table, **ROLES | {"covariates": ["b"]}, **options, **QUICK)
    bias = hidden.robustness.bias(*seen.robustness.known["a"])
    assert abs(hidden.naive_effect - seen.naive_effect) == pytest.approx(bias)
    value = seen.robustness_value
    assert seen.robustness.bias(value, value) == pytest.approx(abs(seen.naive_effect))


def test_the_ols_row_and_the_bounds_follow_the_clusters():
    table, options = survey(), {"weights": "size", "absorb": ["wave"]}
    plain = viv.estimate(table, **ROLES, **options, **QUICK)
    clustered = viv.estimate(table, **ROLES, **options, cluster="village", **QUICK)
    expected = feols("y ~ t + a + b | wave", table, weights="size", vcov={"CRV1": "village"})
    low, high = expected.confint().loc["t"]
    row = clustered.estimates.set_index("method").loc["ols"]
    assert (row["low"], row["high"]) == pytest.approx((low, high))
    narrow, wide = plain.bounds, clustered.bounds
    np.testing.assert_allclose(wide["effect_low"], narrow["effect_low"])
    assert (wide["effect_low"] - wide["low"] >= 0.999 * (high - low) / 2).all()
    assert (wide["high"] > narrow["high"] + 0.1).all()


def test_a_binary_treatment_gets_a_conclusion_and_fitting_advice(tmp_path):
    result = viv.estimate(survey(), **ROLES, **QUICK)
    text = " ".join(result.summary().split())
    assert result.verdict == "unidentified" and "more rows" not in text.lower()
    assert f"explain {result.robustness_value:.1%}" in text and "times as strong as a," in text
    result.report(tmp_path / "page.html")
    assert "contour" in (tmp_path / "page.html").read_text().lower()


def test_without_covariates_there_is_a_value_and_no_bounds(tmp_path):
    result = viv.estimate(survey(), outcome="y", treatment="t", **QUICK)
    assert 0 < result.robustness_value < 1 and result.bounds.empty
    result.report(tmp_path / "page.html")


@pytest.mark.parametrize(
    ("effect", "scale", "strength"), [(0.074, 0.194, (0.4, 0.1)), (-1.26, 1.38, (0.0003, 0.45))]
)
def test_no_two_labels_of_the_contour_plot_overlap(monkeypatch, effect, scale, strength):
    monkeypatch.setattr(plots, "png", lambda figure, dpi: figure)
    figure = plots.contour_plot(Robustness(effect, 0.01, 1000, scale, False, {"a": strength}))
    figure.draw_without_rendering()
    labels = figure.axes[0].texts
    assert {"nothing left", "1×"} < {label.get_text() for label in labels}
    for one, other in combinations(labels, 2):
        assert not one.get_window_extent().overlaps(other.get_window_extent())
