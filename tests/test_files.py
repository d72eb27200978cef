"""A file as people really save it gives the clean table, or a message that names the cause."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from viv import InputError
from viv.tables import files, headers
from viv.tables.numerals import Numerals
from viv.tables.reading import Reading
from viv.tables.roles import Roles
from viv.tables.values import interpret

COLUMNS = {"outcome": "sales", "treatment": "price", "covariates": ["income", "segment", "member"]}
PAIR = {"outcome": "sales", "treatment": "price"}


def read(source, roles=COLUMNS, **reading):
    return Reading(**reading).read(source, Roles(**roles))


def csv(table, **options):
    return table.to_csv(index=False, **options)


TEXTS = {
    "plain": csv,
    "tabs": lambda table: csv(table, sep="\t"),
    "semicolons and decimal commas": lambda table: csv(table, sep=";", decimal=","),
    "quoted decimal commas": lambda table: csv(table, decimal=","),
    "byte-order mark": lambda table: "\ufeff" + csv(table),
    "capitals in the header": lambda table: csv(table.rename(columns=str.upper)),
    "CRLF": lambda table: csv(table, lineterminator="\r\n"),
    "title": lambda table: "Sales, by price\n\nExported today;;\n" + csv(table),
    "blank rows below": lambda table: csv(table) + "\n,,,,,,\n  \n",
    "notes with commas": lambda table: csv(table) + "Source: shop, 2020\n* in euros,,,,,,\nEND",
    "line breaks in a cell": lambda table: csv(table.assign(note="one, two\nthree")),
    "money": lambda table: csv(table.assign(sales=table["sales"].map("${:,.2f}".format))),
    "spaces between cells": lambda table: "sales by price\n" + csv(table, sep=" "),
    "a delimiter after each row": lambda table: (
        csv(table).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "a delimiter after the header": lambda table: csv(table).replace("\n", ",\n", 1),
    "end-of-file mark": lambda table: csv(table) + "\x1a",
    "note below": lambda table: csv(table) + "\nSource: shop\n",
    "spaces": lambda table: csv(table).replace(",", ", "),
    "spaces before quotes": lambda table: csv(table, quoting=2).replace(",", ", "),
    "yes and no": lambda table: csv(
        table.assign(member=table["member"].map({True: "Yes", False: "no"}))
    ),
    "thousands": lambda table: csv(table.assign(sales=table["sales"].map("{:,.2f}".format))),
    "decomposed accents": lambda table: unicodedata.normalize("NFD", csv(table)),
}


@pytest.mark.parametrize("form", TEXTS)
def test_text_forms(sales, tmp_path, form):
    (path := tmp_path / "sales.csv").write_bytes(TEXTS[form](sales).encode())
    pd.testing.assert_frame_equal(read(path), read(sales), check_exact=True)


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta"])
def test_other_formats(sales, tmp_path, suffix):
    path, labelled = tmp_path / f"sales.{suffix}", sales.astype({"segment": "category"})
    writers = {
        "parquet": labelled.to_parquet,
        "xlsx": lambda path: sales.to_excel(path, startrow=3),
        "dta": sales.to_stata,
    }
    writers[suffix](path)
    pd.testing.assert_frame_equal(read(path), read(sales), check_exact=True)


def test_accents_and_spaces_in_names_and_another_encoding(sales, tmp_path):
    sales.rename(columns={"price": " prix  unité "}).to_csv(
        path := tmp_path / "a.csv", encoding="cp1252"
    )
    columns = {"outcome": "sales", "treatment": "prix unité"}
    with pytest.raises(InputError, match="set encoding"):
        read(path, columns)
    assert read(path, columns, encoding="cp1252")["prix unité"].equals(sales["price"])


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=20), st.sampled_from(".,"))
def test_numbers_survive_being_spelled(values, mark):
    cells = [repr(value).replace(".", mark) for value in [0.5, *values]]
    assert interpret(pd.DataFrame({"a": cells}))["a"].tolist() == [0.5, *values]


@settings(max_examples=300)
@given(
    st.from_regex(
        r"[+-]{0,2}(\d{0,3}[.,]?\d{0,3}([eEdx_][+-]?\d{0,3})?|NAN|INF|inf)",
        fullmatch=True,
        alphabet=st.characters(codec="ascii"),
    )
)
def test_plain_numerals_are_read_as_the_patterns_read_them(cell):
    text = pd.Series(["0.5", cell, None], dtype="str")
    if (plain := Numerals.of("a", text).plain) is not None:
        assert plain.equals(Numerals("a", text, text, None).values(".")[0])


def test_an_ambiguous_mark_is_not_guessed():
    table = pd.DataFrame({"a": ["1,234", "12,500", "7"]})
    with pytest.raises(InputError, match=r"'a' holds '1,234'.*Set decimal"):
        interpret(table)
    assert interpret(table, decimal=".")["a"].tolist() == [1234, 12500, 7]
    assert interpret(table, decimal=",")["a"].tolist() == [1.234, 12.5, 7]


def test_points_in_a_semicolon_file_may_mark_thousands(tmp_path):
    (path := tmp_path / "a.csv").write_text("y;t\n1.234;5\n980;6\n12.500;7\n")
    with pytest.raises(InputError, match="Set decimal"):
        read(path, {"outcome": "y", "treatment": "t"})


@pytest.mark.parametrize("cell", ["n.a.", "12 kg", "1,5"])
def test_a_stray_cell_is_an_error_and_never_a_category(sales, cell):
    table = sales.astype({"income": object})
    table.loc[1400, "income"] = cell
    with pytest.raises(InputError, match=f"'income'.*row 1401 has '{cell}'"):
        read(table)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "sales,price,price\n1,2,3\n", "2 columns called 'price'"),
        ("a.csv", "sales,price\n1,2\n1,2,3\n", "1,2,3"),
        ("a.csv", "Title\nsale;prise\n1;2\n", "Did you mean 'sale'"),
        ("a.csv", "sales,price\n" + "5,1\n6,2\n" * 10 + "110,30\n", "row of totals"),
        ("a.xlsx", "not a workbook", "cannot be read"),
        ("a.parquet", "not parquet", "cannot be read"),
        ("a.dta", "not stata", "cannot be read"),
        ("a.json", "{}", "unknown type"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name, PAIR)


def test_two_sheets_with_the_columns_need_a_choice(sales, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "a.xlsx") as book:
        sales[:5].to_excel(book, sheet_name="old")
        sales[:9].to_excel(book, sheet_name="new")
    with pytest.raises(InputError, match="Set sheet"):
        read(path)
    assert len(read(path, sheet="new")) == 9


@pytest.mark.parametrize("suffix", ["csv", "parquet", "dta"])
def test_too_many_rows_are_refused_before_parsing(tmp_path, monkeypatch, suffix):
    table = pd.DataFrame(np.ones((50, 2)), columns=["sales", "price"])
    getattr(table, "to_stata" if suffix == "dta" else f"to_{suffix}")(
        path := tmp_path / f"a.{suffix}"
    )
    monkeypatch.setattr(headers, "MAX_ROWS", 20)
    with pytest.raises(InputError, match="more than 20 rows"):
        files.read_file(path, ["sales", "price"], "utf-8", None)
