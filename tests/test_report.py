import numpy as np
import pandas as pd
import pytest

from viv.pipeline.results import METRICS, REFERENCES, TAGS, current
from viv.reporting.benchmarks import sections, write_report
from viv.reporting.tables import tabulate

CURVES = dict.fromkeys(["dose", "response", "true_response", "ranked", "true_ranked"], (0.0, 1.0))


def run(generator, backbone, seed, value, **changes):
    names = {
        "dataset": "demands",
        "generator": generator,
        "backbone": backbone,
        "seed": seed,
        "preset": "default",
        "run_id": "r",
    }
    tags = dict.fromkeys(TAGS, "") | {"inapplicable": None, "source": None}
    return dict.fromkeys(METRICS + REFERENCES, value) | tags | names | changes


RESULTS = pd.DataFrame(
    [
        run("viv", "deepiv", 0, 1.0),
        run("viv", "deepiv", 1, 3.0),
        run("viv", "dfiv", 0, 4.0),
        run("viv", "dfiv", 1, np.nan),
        run("uas", "deepiv", 0, 9.0),
        run("uas", "dfiv", 0, np.nan),
        run("my_<own>", "deepiv", 0, 0.5),
        run("my_<own>", "deepiv", 1, 0.5),
    ]
)


def test_cells_averages_and_gaps():
    table = tabulate(RESULTS, "mse_in", None)
    assert table.columns == ["deepiv", "dfiv", "Average"] and table.first_added == "my_<own>"
    assert {name: [entry.text for entry in row] for name, row in table.rows.items()} == {
        "uas": ["9.000 [1 missing]", "failed", "9.000 [1 of 2]"],
        "viv": ["2.000 (1.414)", "4.000 [1 failed]", "3.000 (1.414)"],
        "my_<own>": ["0.500 (0.000)", "not run", "0.500 [1 of 2]"],
    }
    assert [row[0].bold for row in table.rows.values()] == [False, True, True]


def test_the_best_slope_is_the_closest_to_the_truth():
    table = tabulate(RESULTS.assign(effect_true=8.0), "effect_mean", None)
    assert [row[0].bold for row in table.rows.values()] == [True, True, False]


@pytest.mark.parametrize(
    "change",
    [
        {"variant": "backbone.steps=1"},
        {"preset": "authors"},
        {"dataset": "twins_synthetic"},
        {"generator_id": "older"},
        {"backbone_id": "older"},
        {"dataset_id": "older"},
    ],
)
def test_runs_with_other_settings_never_mix_in(change):
    mixed = pd.concat(
        [RESULTS, pd.DataFrame([run("viv", "deepiv", 2, 100.0, **change)])], ignore_index=True
    )
    table1, table2 = sections(current(mixed))[:2]
    assert table1.runs["mse_in"].max() == 9 and table2.runs.empty


def test_every_format_is_written_and_escaped(tmp_path):
    page = write_report(RESULTS, lambda run_id: CURVES, tmp_path).read_text()
    assert (
        "my_&lt;own&gt;" in page
        and "0.17 (0.01)" in page
        and "ignores T" in page
        and 'src="http' not in page
    )
    assert r"my\_$<$own$>$ &" in (tmp_path / "table1.tex").read_text()
    assert "**2.000 (1.414)**<br>*0.17 (0.01)*" in (tmp_path / "table1.md").read_text()
    cells = pd.read_csv(tmp_path / "table1.csv").set_index(["metric", "generator", "backbone"])
    assert cells.loc[("mse_out", "viv", "deepiv"), "mean"] == 2
