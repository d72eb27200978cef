import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from linearmodels.datasets import card, meps, mroz

import viv
from viv.backbones import Poly2SLS
from viv.data import Demands
from viv.data.designs import DESIGNS
from viv.generators import VIV
from viv.reporting.numbers import number

COVARIATES = ["income", "age", "segment", "member"]
QUICK = {"backbone": Poly2SLS(degrees=[1, 2]), "progress": False}
REGIONS = [f"reg66{i}" for i in range(2, 10)]


def estimate(table, **changes):
    return viv.estimate(
        table,
        **{"outcome": "sales", "treatment": "price", "covariates": COVARIATES} | QUICK | changes,
    )


@pytest.mark.parametrize(
    ("source", "outcome", "treatment", "instruments", "covariates", "expected"),
    [
        (
            card,
            "lwage",
            "educ",
            ["nearc4"],
            ["exper", "expersq", "black", "smsa", "south", "smsa66", *REGIONS],
            (3010, 0.1315038, 0.0541436),
        ),
        (
            mroz,
            "lwage",
            "educ",
            ["motheduc", "fatheduc"],
            ["exper", "expersq"],
            (428, 0.0613966, 0.0333386),
        ),
        (
            meps,
            "ldrugexp",
            "hi_empunion",
            ["ssiratio"],
            ["totchr", "age", "female", "blhisp", "linc"],
            (10089, -0.8975913, 0.2212035),
        ),
    ],
    ids=["card", "mroz", "meps"],
)
def test_published_2sls_results(source, outcome, treatment, instruments, covariates, expected):
    table = source.load()
    result = estimate(
        table, outcome=outcome, treatment=treatment, instruments=instruments, covariates=covariates
    )
    assert (result.rows_used, result.effect, result.standard_error) == pytest.approx(
        expected, abs=1e-6
    )
    assert result.rows_used + result.rows_dropped == len(table)
    assert result.verdict == ("unidentified" if source is card else "supported")  # F is under 23.1
    assert result.interval[0] < result.effect < result.interval[1]


def test_the_curve_agrees_with_the_estimate_when_the_instrument_is_modest():
    columns = {"outcome": "lwage", "treatment": "educ", "covariates": ["exper", "black", "smsa"]}
    result = viv.estimate(card.load(), **columns, instruments=["nearc4"], progress=False)
    curve = result.dose_response
    assert np.polyfit(curve["treatment"], curve["outcome"], 1)[0] == pytest.approx(
        result.effect, rel=0.2
    )


def test_a_weak_instrument_gives_an_unbounded_interval(sales):
    result = estimate(sales.assign(cost=np.arange(1500) % 2), instruments=["cost"])
    assert result.verdict == "unidentified" and result.interval == (-np.inf, np.inf)


def test_instruments_that_disagree_are_rejected(sales):
    noise = np.random.default_rng(1).normal(0, 50, 1500)
    assert (
        estimate(sales.assign(leak=sales["sales"] + noise), instruments=["cost", "leak"]).verdict
        == "rejected"
    )


def test_demands_as_a_file_without_its_instrument(tmp_path):
    sample = Demands().replication(0).train.sample
    table = pd.DataFrame(
        {"sales": sample.y, "price": sample.t, "time": sample.x[:, 0], "type": sample.x[:, 1]}
    )
    table.to_csv(tmp_path / "demands.csv", index=False)
    result = viv.estimate(
        tmp_path / "demands.csv", outcome="sales", treatment="price", covariates=["time", "type"]
    )
    assert (result.verdict, result.method) == ("supported", "structural")
    assert result.interval[0] < -0.275 < result.interval[1] < 0 < result.naive_effect
    curve = result.dose_response
    assert sample.t.min() < curve["treatment"].min() < curve["treatment"].max() < sample.t.max()
    assert curve["outcome"].iloc[0] > curve["outcome"].iloc[-1]
    assert number(result.naive_effect) in result.summary()


def test_lewbel_answers_where_the_outcomes_noise_varies(outside):
    result = estimate(outside("het_iv.csv"), outcome="y", treatment="P", covariates=["X1", "X2"])
    assert (result.verdict, result.method) == ("supported", "lewbel")
    assert result.interval[0] < -1 < result.interval[1] < result.naive_effect


def test_no_effect_is_given_without_identification():
    data = DESIGNS["normal, constant spread, 500 rows"].simulate(np.random.default_rng(100))
    table = pd.DataFrame({"sales": data.y, "price": data.t, "a": data.x[:, 0], "b": data.x[:, 1]})
    result = estimate(table, covariates=["a", "b"])
    assert np.isnan(result.effect) and result.interval == (-np.inf, np.inf)
    assert result.verdict == "unidentified" and "What would help" in result.summary()
    assert result.instrument is None and result.dose_response["outcome"].isna().all()
    assert result.sensitivity.query("correlation == 0")["effect"].item() == pytest.approx(
        result.naive_effect
    )
    with pytest.warns(UserWarning, match="associations"):
        result.predict(table)


@pytest.mark.parametrize("generator", [VIV(steps=40), "uas", "giv", "noneiv"])
def test_the_papers_generators_are_unverified(sales, generator):
    result = estimate(sales, generator=generator)
    assert (
        result.verdict == "unverified"
        and np.isfinite(result.effect)
        and np.isinf(result.interval).all()
    )


@pytest.mark.usefixtures("single_fit")
def test_missing_rows_are_counted_and_the_instrument_stays_aligned(sales):
    gaps = sales.assign(income=sales["income"].mask(sales.index % 100 == 7), cost=np.nan).set_axis(
        ["same"] * 1500
    )
    result = estimate(gaps)
    assert (result.rows_used, result.rows_dropped) == (1485, 15)
    assert np.flatnonzero(np.isnan(result.instrument[:, 0])).tolist() == list(range(7, 1500, 100))
    assert pd.Series(result.instrument[:, 0]).corr(sales["cost"]) > 0.8
    assert result.interval[0] < -25 < result.interval[1] < result.naive_effect


def test_clusters_widen_the_error(sales):
    copies = sales[:300].loc[np.repeat(range(300), 4)].reset_index(names="shop")
    plain, clustered = (
        estimate(copies, instruments=["cost"], cluster=name) for name in (None, "shop")
    )
    assert clustered.standard_error == pytest.approx(2 * plain.standard_error, rel=0.02)


def test_numeric_codes_can_be_categories(sales):
    coded = sales.assign(segment=sales["segment"].map({"café": 1, "north": 2, "south": 3}))
    result = estimate(coded, instruments=["cost"], categorical=["segment"])
    assert result.effect == pytest.approx(estimate(sales, instruments=["cost"]).effect)
    np.testing.assert_array_equal(
        result.predict(coded.astype({"segment": float})), result.predict(coded)
    )
    with pytest.raises(viv.InputError, match=r"'segment'.*'9'"):
        result.predict(coded.assign(segment=9))


@pytest.mark.parametrize(
    ("edit", "changes", "message"),
    [
        ({}, {"treatment": "prize"}, "'prize'. Did you mean 'price'"),
        ({"age": np.r_[np.inf, np.arange(1499)]}, {}, "'age' has an infinite"),
        ({"price": lambda table: table["income"] + table["age"]}, {}, "'price' is collinear"),
        ({}, {"instruments": ["age"]}, "'age' is used in two roles"),
        ({"segment": [f"id{i}" for i in range(1500)]}, {}, "'segment'.*identifier"),
        ({}, {"treatment": "segment", "covariates": []}, "'segment' must hold numbers"),
        ({"age": np.r_[np.arange(20), [np.nan] * 1480]}, {}, "Too few rows: 20 of 1500"),
        ({"age": np.nan}, {}, "'age' has no values"),
        ({}, {"generator": "structual"}, "Did you mean 'structural'"),
        ({}, {"generator": "viv", "instruments": ["cost"]}, "not both"),
        ({}, {"clusters": "age"}, "Did you mean 'cluster'"),
        ({}, {"errors": "hc3"}, "errors must be"),
        ({}, {"backbone": "deepv", "instruments": ["cost"]}, "Did you mean 'deepiv'"),
        ({}, {"treatment": ["price", "cost"]}, "one treatment.*'price', 'cost'.*linearmodels"),
        ({"price": 3}, {}, "'price' is constant"),
        ({"sales": lambda table: table["price"] - table["age"]}, {}, "'sales' is collinear"),
        ({"cost": 1}, {"instruments": ["cost"]}, "No instrument is left.*'cost' is constant"),
        ({"cost": "a"}, {"instruments": ["cost"]}, "No instrument is left.*'cost' is constant"),
        ({}, {"weights": "cost"}, "'cost' must be finite and not negative, but data row"),
        ({}, {"weights": "segment"}, "'segment' must be numbers"),
        ({}, {"cluster": ["age", "income", "segment"]}, "one or two columns"),
        ({"shop": 1}, {"cluster": "shop"}, "'shop' has 1 cluster"),
        ({"shop": np.arange(1500)}, {"absorb": ["shop"]}, "1,500 were dropped for singleton"),
        ({"price": np.arange(1500) % 9}, {"absorb": ["price"]}, "'price'.*the fixed effects"),
    ],
)
def test_bad_input_is_named(sales, edit, changes, message):
    with pytest.raises(viv.InputError, match=message):
        estimate(sales.assign(**edit), **changes)


def test_too_many_encoded_columns_are_refused():
    rows = np.arange(12_000)
    table = pd.DataFrame(
        {"sales": rows % 7, "price": rows % 5, "judge": [f"j{i % 2500}" for i in rows]}
    )
    with pytest.raises(viv.InputError, match="limit is 2,000"):
        estimate(table, covariates=[], instruments=["judge"])


def test_names_stay_text_in_every_output(sales, tmp_path):
    names = {"sales": "<script>alert(1)</script>", "price": "=1+1", "age": r"$\frac{$ [red]"}
    columns = {"outcome": names["sales"], "treatment": names["price"], "covariates": [names["age"]]}
    result = estimate(sales.rename(columns=names), **columns, instruments=["cost"])
    result.report(tmp_path / "page.html")
    for html in ((tmp_path / "page.html").read_text(), result.summary()._repr_html_()):
        assert (
            "<script>" not in html
            and "&lt;script&gt;" in html
            and "http" not in html.split("base64")[0]
        )
    assert all(name in repr(result.summary()) for name in names.values())


@pytest.mark.parametrize("generator", ["auto", "uas", "lewbel"])
@pytest.mark.usefixtures("single_fit")
def test_the_naive_effect_is_ols_whatever_the_method(sales, generator):
    result = estimate(sales, generator=generator, seed=3)
    design = pd.get_dummies(sales[["price", *COVARIATES]], drop_first=True).assign(one=1)
    ols = np.linalg.lstsq(design.to_numpy(float), sales["sales"])[0][0]
    rows = result.estimates.set_index("method")
    assert result.naive_effect == rows.loc["ols", "effect"] == pytest.approx(ols)
    assert list(rows) == ["assumes", "effect", "low", "high", "status"]
    if result.method != "none":
        headline = rows.loc[result.method, ["effect", "low", "high", "status"]]
        assert tuple(headline) == (result.effect, *result.interval, result.verdict)


def test_two_stage_least_squares_waits_with_torch_and_the_backbone(sales, tmp_path):
    sales.to_csv(tmp_path / "sales.csv")
    script = (
        "import pickle, sys, viv\n"
        "result = viv.estimate('sales.csv', outcome='sales', treatment='price',"
        " instruments=['cost'], absorb=['segment'], cluster='age')\n"
        "print(result.summary(), result.coefficients, result.estimates)\n"
        "result = pickle.loads(pickle.dumps(result))\n"
        "assert not {'torch', 'pytorch_lightning'} & set(sys.modules)\n"
        "assert len(result.dose_response) == 25 and 'torch' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_late_backbone_sees_the_table_and_settings_of_the_call(sales):
    backbone, rows = Poly2SLS(degrees=[2]), sales.copy()
    expected = estimate(sales, instruments=["cost"], backbone=backbone).predict(rows)
    result = estimate(sales, instruments=["cost"], backbone=backbone)
    backbone.degrees, sales.loc[:, ["sales", "price"]] = (1,), 0.0
    np.testing.assert_allclose(result.predict(rows), expected)
