"""What a reader is told about a table."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import viv
from viv.backbones import Poly2SLS
from viv.generators import Lewbel
from viv.reporting.numbers import number, span

ROLES = {"outcome": "sales", "treatment": "price", "covariates": ["income", "age"]}


def analysed(table, **settings):
    return viv.estimate(table, **ROLES | settings, backbone=Poly2SLS(degrees=[1]), progress=False)


def words(result):
    return " ".join(result.summary().split())


def test_an_answer_opens_in_the_users_words_and_names_its_origin(sales, tmp_path):
    sales.to_csv(tmp_path / "shops.csv")
    result = analysed(tmp_path / "shops.csv", instruments=["cost"], seed=7)
    text = words(result)
    assert re.match(r"Raising price by 1 lowers sales by about 2[3-7]\b", text)
    assert "rows whose price responds to cost" in text and "needs at least 23.1" in text
    assert "Data shops.csv" in text and str(tmp_path) not in text and "Seed 7" in text
    assert "Poly2SLS(degrees=(1,))" in text
    assert f"viv {viv.__version__} on {date.today().year}" in text


@pytest.mark.parametrize(
    ("verdict", "settings"),
    [
        ("unidentified", {"treatment": "member"}),
        ("unidentified", {"instruments": ["member"]}),
        ("rejected", {"instruments": ["cost", "invalid"]}),
        ("unverified", {"generator": "was"}),
    ],
)
def test_a_number_that_is_not_causal_is_no_effect(sales, verdict, settings):
    noise = np.random.default_rng(0).normal(0, 50, len(sales))
    result = analysed(sales.assign(invalid=sales["sales"] + noise), **settings)
    assert result.verdict == verdict and result.checks["threshold"].all()
    assert not re.search(r"Raising|\bEffect\b|\b[UTXYZ]\b", words(result))


def test_the_checks_of_a_dropped_method_are_set_apart(sales):
    bend = (sales["age"] - 40) ** 2 / 25
    table = sales.assign(cost=sales["cost"] + bend, sales=sales["sales"] + 100 * bend)
    result = analysed(table, instruments=["cost"])
    assert result.method == "flexible" and not result.checks["passed"].all()
    assert "Not met: linear adjustment" in words(result)
    assert "FAIL" not in result.summary() + result.summary().html


@pytest.mark.filterwarnings("error:Glyph")
def test_long_names_in_other_scripts_and_large_numbers(sales, tmp_path):
    name = "平均販売価格" * 10
    table = sales.assign(sales=1e6 * sales["sales"]).rename(columns={"price": name})
    result = analysed(table, treatment=name, instruments=["cost"])
    result.report(tmp_path / "page.html")
    assert f"{name} →" in (tmp_path / "page.html").read_text("utf-8")
    assert max(map(cell_len, result.summary().splitlines())) <= 96
    assert ",000" in result.summary() and "e+" not in result.summary()


@given(st.floats(-1e14, 1e14), st.floats(1e-9, 10))
def test_numbers_keep_their_value_and_the_ends_of_an_interval_differ(value, share):
    assert float(number(value).replace(",", "")) == pytest.approx(value, rel=6e-4)
    low, high = span(value, value + share * max(abs(value), 1)).split(" to ")
    assert low != high


def test_a_rehearsal_that_could_not_be_held_is_no_pass():
    """The only covariate moves the spread, so nothing is left to hide."""
    income, own, hidden, noise = np.random.default_rng(100).normal(size=(4, 3000))
    price = np.exp(income / 2) * own + hidden
    table = pd.DataFrame({"sales": 2 * hidden - price + noise, "price": price, "income": income})
    result = analysed(table, covariates=["income"], generator=Lewbel(columns=["income"]))
    assert result.verdict == "supported" and result.rehearsal.empty
    assert "n/a lewbel: rehearsal No covariate" in words(result)
    assert re.search(r"n/a</span>\s*<b>rehearsal", result.summary().html)
