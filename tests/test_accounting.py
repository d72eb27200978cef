"""Every row is used, dropped with a reason, or refused; every column is read as it was meant."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import viv
from viv.backbones import Poly2SLS
from viv.tables.preparing import prepare
from viv.tables.reading import Reading
from viv.tables.roles import Roles

ROLES = {"outcome": "y", "treatment": "t", "covariates": ["age", "region"], "instruments": ["z"]}


def example(seed=100, rows=60):
    rng = np.random.default_rng(seed)
    z, u = rng.normal(size=(2, rows))
    t = (5 + z + 0.2 * u).round(2)
    columns = {"y": (2000 - 100 * t + 30 * u).round(1), "t": t, "z": z.round(4)}
    columns |= {"age": rng.integers(20, 70, rows) * 1.0, "note": "ok"}
    return pd.DataFrame({"region": rng.choice(["EU", "São Paulo", 'a "b", c'], rows)} | columns)


def read(source, **reading):
    return Reading(**reading).read(source, Roles(**ROLES))


def text(path, table, change=lambda lines: lines, **options):
    lines = table.to_csv(index=False, **options).splitlines()
    path.write_text("\n".join(change(lines)) + "\n", "utf-8")
    return path


def delimited(suffix, **options):
    return suffix, lambda table, path: table.to_csv(path, index=False, **options)


WRITERS = [
    *(delimited(suffix) for suffix in ("csv", "csv.gz", "csv.bz2", "csv.xz", "zip")),
    delimited("csv", sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig"),
    delimited("csv", decimal=",", quoting=1, lineterminator="\r"),
    delimited("txt", sep="\t", encoding="utf-16"),
    delimited("txt", sep="|", na_rep="NA"),
    ("xlsx", lambda table, path: table.to_excel(path, startrow=2, startcol=1)),
    ("parquet", pd.DataFrame.to_parquet),
    ("feather", pd.DataFrame.to_feather),
    (
        "dta",
        lambda table, path: table.fillna({"region": "", "note": ""}).to_stata(path, version=118),
    ),
    ("sav", lambda table, path: pyreadstat.write_sav(table.fillna({"region": ""}), path)),
    (None, pa.Table.from_pandas),
    (None, pl.from_pandas),
]


@pytest.mark.parametrize(("suffix", "write"), WRITERS)
@settings(max_examples=6)
@given(
    st.integers(0, 1000), st.lists(st.tuples(st.integers(0, 58), st.integers(0, 6)), max_size=12)
)
def test_every_format_reads_back_equal(tmp_path_factory, suffix, write, seed, gaps):
    """A gap in column 6 is a blank row."""
    table = example(seed)
    for row, column in gaps:
        table.iloc[row, slice(None) if column == 6 else column] = np.nan
    source = tmp_path_factory.mktemp("formats") / f"table.{suffix}"
    if suffix:
        write(table, source)
    else:
        source = write(table)
    pd.testing.assert_frame_equal(read(source), read(table), check_exact=True)
    prepared = prepare(source, Roles(**ROLES), Reading())
    assert prepared.rows.index.equals(table.drop(columns="note").dropna().index)
    assert len(prepared.rows) + sum(prepared.dropped.values()) == len(table)


def test_blank_lines_keep_their_place(tmp_path):
    path = text(
        tmp_path / "a.csv", example(), lambda lines: [*lines[:3], "", "  ", ",,", *lines[3:]]
    )
    prepared = prepare(path, Roles(**ROLES), Reading())
    assert prepared.dropped == {"being blank": 3} and prepared.rows.index[:3].tolist() == [0, 1, 5]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line.replace(",ok", ',"ok'),
        lambda line: f'"{line}"',
        lambda line: line.rpartition(",")[0],
        lambda line: f"{line},more",
        lambda line: "Second half of the year",
    ],
    ids=["unclosed quote", "quoted whole", "short", "long", "a note inside"],
)
def test_a_line_that_is_no_row_is_refused_with_its_number(tmp_path, spoil):
    def spoiled(lines):
        return ["A title", *lines[:20], spoil(lines[20]), *lines[21:]]

    with pytest.raises(viv.InputError, match="Line 22 of"):
        read(text(tmp_path / "a.csv", example().assign(region="EU"), spoiled))


@pytest.mark.parametrize("last", ["EU,12", '"EU,1,2,3,4,ok"'])
def test_a_broken_last_row_is_no_note(tmp_path, last):
    with pytest.raises(viv.InputError, match="Line 62 of"):
        read(text(tmp_path / "a.csv", example(), lambda lines: [*lines, last]))


def test_a_common_code_does_not_make_numbers_a_category(tmp_path):
    table = example().astype({"age": object})
    table.loc[:45, "age"] = "refused"
    with pytest.raises(viv.InputError, match=r"'age'.*'refused'.*missing"):
        read(path := text(tmp_path / "a.csv", table))
    assert read(path, missing="refused")["age"].isna().sum() == 46


def test_the_users_codes_apply_to_numbers_and_labels():
    table = example()
    table.loc[3, ["y", "region"]] = -999, "unknown"
    assert read(table, missing=[-999, "unknown"]).isna().sum().sum() == 2


def test_na_is_a_label_in_a_typed_table_and_can_be_one_in_text(tmp_path):
    table = example().replace({"region": {"EU": "NA"}})
    table.to_parquet(tmp_path / "a.parquet")
    path = text(tmp_path / "a.csv", table)
    for found in (read(table), read(tmp_path / "a.parquet"), read(path, missing=[])):
        assert found["region"].notna().all()
    result = viv.estimate(path, **ROLES, progress=False)
    lost = (table["region"] == "NA").sum()
    assert result.columns.set_index("column").loc["region"].tolist() == ["category", lost]
    assert f"region ({lost})" in result.summary()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["37%", "1.5 %", "0"], [0.37, 0.015, 0]),
        (["$1,200.50", "($3.00)", "-$4.25"], [1200.5, -3, -4.25]),
        ([" $-   ", " $1.50 ", " $(2.00)"], [0, 1.5, -2]),
        (["1.200,50 €", "3,00 €", "−4,25 €"], [1200.5, 3, -4.25]),
        (["1,23,456.5", "1", "2"], [123456.5, 1, 2]),
    ],
)
def test_percent_and_money_are_numbers(cells, expected):
    assert read(example().assign(z=cells * 20))["z"][:3].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("cells", [["37%", "0.4", "5%"], ["$1", "€2", "$3"]])
def test_mixed_units_are_refused(cells):
    with pytest.raises(viv.InputError, match="data row 2"):
        read(example().assign(z=cells * 20))


def test_a_mark_for_thousands_is_not_taken_for_decimals(tmp_path):
    table = example().assign(y=["987", "1.019", "1.130"] * 20)
    with pytest.raises(viv.InputError, match="Set decimal"):
        read(text(tmp_path / "a.txt", table, sep="\t"))
    german = text(tmp_path / "a.txt", table, sep="\t", decimal=",")
    assert read(german)["y"][:2].tolist() == [987, 1019]


def test_excels_numbers_are_never_read_as_text_and_merged_cells_are_filled(tmp_path):
    table = example().assign(t=lambda rows: rows["t"] + 0.001)
    table.loc[:3, "region"], table.loc[9, "t"] = "EU", np.nan
    table.to_excel(path := tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A5")
    book.save(path)
    pd.testing.assert_frame_equal(read(path, decimal=","), read(table))


def test_statas_numbers_are_the_codes(tmp_path):
    table = example().assign(t=np.arange(60) % 2, other=np.arange(60) % 3)
    labels = {"t": {0: "no", 1: "treated"}, "other": {0: "same", 1: "same"}}
    table.to_stata(tmp_path / "a.dta", version=118, value_labels=labels)
    pd.testing.assert_frame_equal(read(tmp_path / "a.dta"), read(table))


def test_long_ids_stay_exact_beside_a_gap(tmp_path):
    table = example().assign(firm=pd.array([None, *(2**60 + np.arange(59))], "Int64"))
    table.to_parquet(tmp_path / "a.parquet")
    for source in (table, tmp_path / "a.parquet", text(tmp_path / "a.csv", table)):
        assert Reading().read(source, Roles(**ROLES, cluster="firm"))["firm"].nunique() == 59


@pytest.mark.parametrize(
    ("label", "summary", "place", "rows"),
    [
        ("Total", "sum", 60, slice(None)),
        ("", "sum", 0, slice(None)),
        ("", "mean", 60, slice(None)),
        ("Average", lambda column: round(column.mean(), 2), 60, slice(None)),
        ("EU Total", "sum", 5, slice(5)),
    ],
)
def test_a_summary_row_is_caught_anywhere(label, summary, place, rows):
    table = example()
    row = (
        table[rows][["y", "t", "z", "age"]]
        .agg(summary)
        .to_frame()
        .T.assign(region="EU", note=label)
    )
    with pytest.raises(viv.InputError, match=f"Data row {place + 1} holds the sum"):
        read(pd.concat([table[:place], row, table[place:]]))


@given(st.integers(0, 1000), st.sampled_from([2, 3, 5]))
def test_small_codes_and_ratings_are_no_summary_rows(seed, levels):
    rng = np.random.default_rng(seed)
    y, t = rng.integers(levels, size=(2, 60)) * (rng.random((2, 60)) < rng.random())
    table = example().assign(y=y / 2, t=np.sort(t), note=rng.choice(["Average", "Good"], 60))
    assert len(read(table)) == 60


def test_predict_takes_the_table_that_was_fitted(tmp_path):
    table = example()
    table.loc[1, "age"], table.loc[2, "t"], table.loc[3, ["y", "region"]] = (
        None,
        None,
        (None, "rare"),
    )
    table.loc[4, "y"] = None
    result = viv.estimate(table, **ROLES, backbone=Poly2SLS(degrees=[1]), progress=False)
    for source in (table, text(tmp_path / "a.csv", table)):
        assert np.flatnonzero(np.isnan(result.predict(source))).tolist() == [1, 2, 3]


@pytest.mark.parametrize("typed", ["eu", "EU.", "\uff25\uff35", "E U", "EU\x00", "EU\u200b"])
def test_a_label_that_is_typed_in_two_ways_is_no_silent_level(typed):
    table = example()
    table.loc[7, "region"] = typed
    with pytest.raises(viv.InputError, match="'EU', and in data row 8"):
        read(table)
    assert Reading().read(table, Roles(**ROLES, categorical="region"))["region"].nunique() == 4


def test_a_failed_formula_is_a_gap(tmp_path):
    table = example().astype({"age": object})
    table.loc[[2, 5], "age"] = "#DIV/0!", "#REF!"
    assert read(text(tmp_path / "a.csv", table))["age"].isna().sum() == 2


def test_a_code_fence_and_the_row_names_of_r_are_no_data(tmp_path):
    def numbered(lines):
        return [lines[0], *(f'"{number}"\t{line}' for number, line in enumerate(lines[1:], 1))]

    fenced = text(tmp_path / "a.csv", example(), lambda lines: ["```csv", *lines, "```"])
    for path in (fenced, text(tmp_path / "a.txt", example(), numbered, sep="\t")):
        pd.testing.assert_frame_equal(read(path), read(example()))


def test_too_many_instruments_are_refused_before_they_are_encoded():
    table = example(rows=300_000).assign(z=np.arange(300_000) % 1000)
    with pytest.raises(viv.InputError, match=r"999 columns.*limit is 666"):
        viv.estimate(table, **ROLES, categorical="z", progress=False)
