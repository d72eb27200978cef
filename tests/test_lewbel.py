import numpy as np
import pandas as pd
import pytest
from pyfixest import feols

import viv
from viv import InputError
from viv.backbones import KernelIV, Linear2SLS
from viv.data.designs import DESIGNS
from viv.generators import Auto, Lewbel
from viv.stats.slopes import slopes


def coefficient(generator, y, t, x):
    return Linear2SLS().fit(y, t, z=generator.fit(y, t, x=x).transform(y, t, x=x), x=x).effect_


@pytest.mark.parametrize("products", [False, True])
def test_matches_rendo_on_california_schools(outside, products):
    table = pd.read_csv(outside("caschools.csv"))
    x = table.drop(columns=["read", "stratio", "expenditure"])
    generator = Lewbel(columns=["income", "english"], products=products)
    assert coefficient(generator, table["read"], table["stratio"], x) == pytest.approx(
        0.71480686, abs=1e-7
    )
    assert generator.answer_.naive_effect == pytest.approx(-0.30035544, abs=1e-7)


@pytest.mark.parametrize(("columns", "tolerance"), [(["X2"], 0.001), (None, 0.02)])
def test_matches_rendo_on_its_simulated_table(outside, columns, tolerance):
    table = pd.read_csv(outside("het_iv.csv"))
    found = coefficient(Lewbel(columns=columns), table["y"], table["P"], table[["X1", "X2"]])
    assert found == pytest.approx(-1.008, abs=tolerance)


@pytest.mark.usefixtures("single_fit")
def test_works_with_nonlinear_covariates_and_a_flexible_backbone():
    data = DESIGNS["nonlinear covariates"].simulate(np.random.default_rng(100))
    generator = Lewbel(seed=100).fit(data.y, data.t, x=data.x)
    assert generator.nonlinear_ and generator.answer_.naive_effect > 2.25
    assert generator.answer_.effect == pytest.approx(2, abs=0.08)
    model = KernelIV().fit(
        data.y, data.t, z=generator.transform(data.y, data.t, x=data.x), x=data.x
    )
    assert slopes(lambda t, x: model.predict(t, x=x), data.t, data.x).mean() == pytest.approx(
        2, abs=0.12
    )


def test_auto_falls_back_on_it_when_the_noise_is_not_normal():
    data = DESIGNS["heavy-tailed noise"].simulate(np.random.default_rng(100))
    auto = Auto(seed=100).fit(data.y, data.t, x=data.x)
    assert isinstance(auto.chosen_, Lewbel)
    assert auto.answer_.interval[0] < -1 < auto.answer_.interval[1] < auto.answer_.naive_effect


def test_copies_of_rows_add_no_precision_when_they_are_clustered():
    data = DESIGNS["varying spread, 1,000 rows"].simulate(np.random.default_rng(100))
    rows = np.repeat(np.arange(1000), 4)
    once = Lewbel(columns=[0]).fit(data.y, data.t, x=data.x)
    copied = Lewbel(columns=[0]).fit(data.y[rows], data.t[rows], x=data.x[rows], clusters=rows)
    assert copied.answer_.interval == pytest.approx(once.answer_.interval, abs=0.01)


def test_an_unknown_column_is_named(sales):
    with pytest.raises(InputError, match="Did you mean 'income'"):
        Lewbel(columns=["incme"]).fit(sales["sales"], sales["price"], x=sales[["income", "age"]])


def test_named_columns_train_no_network(sales):
    generator = Lewbel(columns=["income"]).fit(sales["sales"], sales["price"], x=sales[["income"]])
    assert generator.curves_ == {} and generator.model_.summarizer_.network is None


def test_named_columns_give_the_textbook_estimate_with_fixed_effects_and_weights(sales):
    table = sales.assign(shop=np.arange(1500) % 60, size=1 + np.arange(1500) % 7)
    r = feols("price ~ income + age | shop", table, weights="size").resid()
    table["product"] = (table["income"] - np.average(table["income"], weights=table["size"])) * r
    expected = feols("sales ~ income + age + [price ~ product] | shop", table, weights="size")
    result = viv.estimate(
        table,
        outcome="sales",
        treatment="price",
        covariates=["income", "age"],
        absorb=["shop"],
        weights="size",
        generator=Lewbel(columns=["income"]),
    )
    row = result.estimates.set_index("method").loc["lewbel"]
    assert row["effect"] == pytest.approx(expected.coef()["price"])
