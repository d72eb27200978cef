import numpy as np
import pandas as pd
import pytest

from viv.pipeline.results import METRICS, REFERENCES, TAGS, _changes, current
from viv.reporting.benchmarks import write_report
from viv.reporting.reproduction import compared_with_paper
from viv.reporting.sections import sections

CURVES = dict.fromkeys(["dose", "response", "true_response", "ranked", "true_ranked"], (0.0, 1.0))


def run(generator, backbone, seed, value, **others):
    names = {"dataset": "demands", "generator": generator, "backbone": backbone, "seed": seed}
    rest = {"preset": "default", "run_id": "r", "changes": {}, "settings": {}}
    tags = dict.fromkeys(TAGS, "") | {"inapplicable": None, "source": None}
    status = {"status": "FAILED" if np.isnan(value) else "FINISHED"}
    return dict.fromkeys(METRICS + REFERENCES, value) | tags | names | rest | status | others


def results(*runs):
    return current(pd.DataFrame(runs))


def shown(*runs, name="table1", metric=0):
    """The text of each cell that was run, with a star if it is bold."""
    section = next(each for each in sections(results(*runs)) if each.name == name)
    table = section.tables()[metric]
    rows = {
        row: [each.text + "*" * each.bold for each in entries if each.text != "not run"]
        for row, entries in table.rows.items()
    }
    return {row: cells for row, cells in rows.items() if cells}


RUNS = [
    run("viv", "deepiv", 0, 1.0),
    run("viv", "deepiv", 1, 3.0),
    run("viv", "dfiv", 0, 4.0),
    run("viv", "dfiv", 1, np.nan),
    run("uas", "deepiv", 0, 9.0),
    run("uas", "dfiv", 0, np.nan),
    run("my_<own>", "deepiv", 0, 0.5),
    run("my_<own>", "deepiv", 1, 0.5),
]


def test_cells_averages_and_gaps():
    assert shown(*RUNS) == {
        "uas": ["9.000 [1 missing]", "failed", "not comparable"],
        "viv": ["2.000 (1.414)*", "4.000 [1 failed]", "2.000*"],
        "my_<own>": ["0.500 (0.000)*", "0.500*"],
    }


def test_the_average_compares_rows_on_the_same_backbones():
    """`uas` is the worst wherever it ran, but it ran on the easy backbone alone."""
    easy = [run(name, "deepiv", 0, value) for name, value in (("viv", 1), ("giv", 2), ("uas", 3))]
    hard = [run("viv", "dfiv", 0, 11), run("giv", "dfiv", 0, 12)]
    averages = {name: cells[-1] for name, cells in shown(*easy, *hard).items()}
    assert averages == {"viv": "6.000 (7.071)*", "giv": "7.000 (7.071)*", "uas": "not comparable"}


def test_the_average_counts_the_two_kernel_methods_once():
    kernels = [run("viv", name, 0, 1.0) for name in ("kerneliv", "dualiv")]
    assert shown(*kernels, run("viv", "dfiv", 0, 4.0))["viv"][-1].startswith("2.500")


def test_the_best_slope_is_the_closest_to_the_truth():
    runs = [run(name, "dfiv", 0, value, effect_true=8) for value, name in enumerate("abc")]
    assert [cells[0] for cells in shown(*runs, metric=3).values()] == ["0.000", "1.000*", "2.000*"]


@pytest.mark.parametrize(
    "other",
    [
        {"changes": {"backbone.steps": "1"}},
        {"changes": {"dataset.n": "1", "trainer.max_epochs": "2"}},
        {"preset": "authors"},
        {"dataset": "twins_synthetic"},
    ],
)
def test_runs_with_other_settings_never_mix_in_and_never_vanish(other):
    table1, table2, *others = sections(results(run("viv", "deepiv", 0, 100.0, **other), *RUNS))
    assert len(table1.runs) == len(RUNS) and table2.runs.empty
    assert [each.runs["mse_in"].max() for each in others] == [100]


def test_a_newer_failure_does_not_hide_a_finished_run():
    assert shown(run("viv", "deepiv", 0, np.nan, backbone_id="new"), *RUNS) == shown(*RUNS)


def test_a_users_config_goes_by_its_name_and_can_be_swept():
    wide = {"generator.widths": "[64]"}
    runs = [
        run("wide", "dfiv", 0, size, changes=wide | latent, settings={"generator.latent": "2"})
        for size, latent in ((2, {}), (10, {"generator.latent": "10"}))
    ]
    assert list(shown(*runs)) == ["wide"]
    assert list(shown(*runs, name="demands_generator_latent")) == [
        "wide, generator.latent=2",
        "wide, generator.latent=10",
    ]


def test_a_backbones_setting_is_swept_in_the_columns(tmp_path):
    swept = [run("viv", "dfiv", 0, n, changes={"backbone.steps": str(n)}) for n in (100, 20, 3)]
    runs = *swept, run("viv", "deepiv", 0, 7.0)
    row = shown(*runs, name="demands_backbone_steps")["viv"]
    assert row == ["7.000", "3.000", "20.0", "100.0"]
    write_report(results(*runs), lambda run_id: CURVES, tmp_path)
    assert (tmp_path / "demands_backbone_steps.png").exists()
    write_report(results(*RUNS), lambda run_id: CURVES, tmp_path)
    assert not list(tmp_path.glob("demands*"))


def test_a_run_of_version_1_is_placed_by_its_overrides():
    variant = "dataset.covariates=[a b,c] generator.steps=5"
    assert _changes({"variant": variant}) == {
        "dataset.covariates": "[a b,c]",
        "generator.steps": "5",
    }


def test_a_cell_reproduces_within_two_sds_or_a_quarter():
    """The paper has 0.17 (0.01), 0.39 (0.10) and 0.18 (0.02)."""
    values = {"deepiv": 0.21, "nn2sls": 0.58, "dfiv": 0.23}
    found = compared_with_paper(results(*(run("viv", name, 0, v) for name, v in values.items())))
    assert (found.close, found.finite) == (2, 123)


def test_every_format_is_written_and_escaped(tmp_path):
    page = write_report(results(*RUNS), lambda run_id: CURVES, tmp_path).read_text()
    assert "my_&lt;own&gt;" in page and "0.17 (0.01)" in page and "ignores T" in page
    assert 'src="http' not in page
    assert r"my\_$<$own$>$ &" in (tmp_path / "table1.tex").read_text()
    assert "<ins>2.000 (1.414)</ins><br>*0.17 (0.01)*" in (tmp_path / "table1.md").read_text()
    cells = pd.read_csv(tmp_path / "table1.csv").set_index(["metric", "generator", "backbone"])
    assert cells.loc[("mse_out", "viv", "deepiv"), "mean"] == 2


def test_the_page_opens_with_the_findings_and_shows_only_what_was_run(tmp_path):
    slopes = {"viv": 0.1, "uas": -0.1, "trueiv": -0.28}
    runs = [
        run(name, "deepiv", 0, abs(slope + 0.3), effect_mean=slope, effect_true=-0.3)
        for name, slope in slopes.items()
    ]
    page = write_report(results(*runs), lambda run_id: CURVES, tmp_path).read_text()
    opening = page.partition("How to read")[0]
    assert "Within 20% of it: trueiv (-0.28). Further off: uas (-0.10)." in opening
    assert "wrong sign: viv (+0.10). trueiv has the lowest MSE" in opening
    assert "not run" not in page and "dfiv" not in page and "<th>Average" not in page
    assert '<b class="best">0.020</b>' in page and "<u>0.200</u>" in page
