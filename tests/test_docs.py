"""Runs the manual. A block with a title is written to that file, `python` and `sh` blocks are
run, and `bash` blocks, which need a cluster or an install, are not."""

import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PLAIN_RUN = "demands/viv/poly2sls/seed0 dataset.n=500 generator.steps=40"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def follow(page, cli, monkeypatch):
    names = {"__name__": __name__}
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(text)
        elif language == "python":
            exec(compile(text, str(page), "exec"), names)
        elif language == "sh":
            for line in text.splitlines():
                if line.startswith("PYTHONPATH=. "):
                    monkeypatch.syspath_prepend(Path.cwd())
                command = re.fullmatch(r"(?:PYTHONPATH=\. )?(?:viv|python run\.py) (.*)", line)
                status, output = cli(*shlex.split(command[1]))
                assert status == 0, output


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if re.search("```(python|sh)\n", page.read_text())
        and page.stem not in ("architecture", "research")
    ],
    ids=lambda page: page.name,
)
def test_examples_run(page, cli, monkeypatch):
    follow(page, cli, monkeypatch)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("undrawn")
def test_the_guide_for_researchers(cli, runs, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    follow(ROOT / "docs" / "research.md", cli, monkeypatch)
    for name in ("changed_settings.md", "generator_latent.png", "generator_t_weight.png"):
        assert Path(f"outputs/report/demands_{name}").exists()
    (found,) = Path("outputs/sweeps").rglob("optimization_results.yaml")
    trials = [run for run in runs() if "learning_rate" in run.data.tags["variant"]]
    best = min(run.data.metrics["viv/val_loss"] for run in trials)
    assert len(trials) == 3 and yaml.safe_load(found.read_text())["best_value"] == best
    resumed = runs()[0].data
    (whole,) = [run.data for run in runs() if run.info.run_name == PLAIN_RUN]
    assert (
        resumed.metrics["mse_in"] == whole.metrics["mse_in"] and "ckpt" in resumed.tags["variant"]
    )


@pytest.mark.usefixtures("undrawn")
def test_outside_methods_appear_in_the_report(cli, monkeypatch):
    follow(ROOT / "docs" / "architecture.md", cli, monkeypatch)
    del sys.modules["mine"]
    table1 = Path("outputs/report/table1.md").read_text()
    assert "| ridge2sls |" in table1 and "T is skewed and U is not." in table1
    assert re.search(r"\| squared \| (\*\*|<ins>)?\d", Path("outputs/report/skewed.md").read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text, makefile = page.read_text(), (ROOT / "Makefile").read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    targets = re.search(r"\.PHONY:(.*)", makefile)[1].split()
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", text, re.MULTILINE)) <= set(targets)
