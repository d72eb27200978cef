import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import viv
from viv.generators import UAS
from viv.pipeline import cells, execute, planning
from viv.pipeline.defaults import CONF
from viv.pipeline.results import METRICS
from viv.pipeline.store import Store

SMALL = "dataset.n=300"
QUICK = SMALL, "generator=uas", "backbone=poly2sls"


def test_the_owners_command_logs_everything(cli, runs, tmp_path):
    status, output = cli("-m", "dataset=demands", "generator=viv,autoiv", "backbone=deepiv", SMALL)
    assert status == 0 and "mse_in" in output and "make ui" in output and "GPU" not in output
    assert [path.name for path in tmp_path.iterdir()] == ["outputs"]
    autoiv, run = runs()
    assert autoiv.data.params["generator"] == "autoiv" and run.info.status == "FINISHED"
    expected = {
        "dataset": "demands",
        "generator": "viv",
        "backbone": "deepiv",
        "seed": "0",
        "preset": "default",
        "dataset.n": "300",
    }
    assert run.data.params.items() > (expected | {"generator.widths": "[32, 32]"}).items()
    assert {
        *METRICS,
        "viv/val_prior",
        "viv/val_adversarial",
        "viv/discriminator",
        "stage2/val_loss",
    } <= set(run.data.metrics)
    assert (
        "torch" in json.loads(run.data.tags["versions"])
        and run.data.tags["mlflow.source.git.commit"]
    )
    store = Store(tmp_path / "outputs")
    assert len(store.client.get_metric_history(run.info.run_id, "viv/val_loss")) == 20
    assert store.read(run.info.run_id, "curve.png").startswith(b"\x89PNG")
    assert yaml.safe_load(store.read(run.info.run_id, "config.yaml"))["generator"]["x_weight"] == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generator=vivv"], "generator/vivv"),
        (["-m", "backbone=deepiv,nope"], "backbone/nope"),
        (["generator.stepz=5"], "Did you mean 'steps'"),
        (["-m", "dataset.rho=0.5,2"], "rho=2"),
        (["seed=-1"], "seed=-1"),
        (["-m", "seed=0,x"], "seed='x'"),
        (["-m", "redo=true,false"], "cannot be swept"),
        (["backbone.seed=3"], "backbone.seed"),
        (["dataset=table", "dataset.path=a.csv"], "dataset.outcome must be given"),
        (
            ["dataset=table", "dataset.path=a.csv", "dataset.outcome=y", "dataset.treatment=t"],
            "no file a.csv",
        ),
        (["-m", "hydra/launcher=slurm"], "needs an MLflow server"),
    ],
)
def test_bad_input_gets_one_message_before_any_work(cli, tmp_path, arguments, message):
    status, output = cli(*arguments)
    assert status and message in output and "Traceback" not in output
    assert not list(tmp_path.iterdir())


@pytest.mark.usefixtures("undrawn")
def test_a_failed_cell_is_recorded_and_the_rest_go_on(cli, runs, tmp_path):
    status, output = cli(
        "-m", SMALL, "generator=naive", "backbone=nn2sls", "backbone.learning_rate=1e12,0.01"
    )
    assert status == 1 and "1 of 2 cells FAILED" in output
    finished, failed = runs()
    assert (finished.info.status, failed.info.status) == (
        "FINISHED",
        "FAILED",
    ) and not failed.data.metrics
    assert b"not finite" in Store(tmp_path / "outputs").read(failed.info.run_id, "traceback.txt")


def test_a_cell_that_cannot_apply_stops_nothing(cli, tmp_path):
    grid = "-m", "dataset=sin", "generator=naive,uas", "backbone=poly2sls"
    status, output = cli(*grid)
    assert status == 0 and "Not applicable" in output and "from covariates" in output
    assert "| uas | not applicable |" in (tmp_path / "outputs/report/sin.md").read_text()
    assert "2 already finished" in cli(*grid)[1]


@pytest.mark.usefixtures("undrawn")
def test_instruments_and_cells_are_reused_until_something_changes(cli, runs, monkeypatch):
    fits, fit = [], UAS._fit
    monkeypatch.setattr(UAS, "_fit", lambda self, sample: fits.append(fit(self, sample)))

    def counts(*arguments):
        assert cli(*QUICK, *arguments)[0] == 0
        return len(fits), len(runs())

    assert counts() == counts() == (1, 1)
    assert counts("backbone.degrees=[1]") == (1, 2)
    assert counts("generator.standardize=false") == (2, 3)
    assert counts("dataset.rho=0") == (3, 4)
    assert counts("redo=true") == (4, 4)
    monkeypatch.setattr(planning, "data_digest", lambda data: "other data")
    assert counts() == (5, 5)
    monkeypatch.setattr(cells, "code_digest", lambda name: "other code")
    planning._part.cache_clear()
    assert counts() == (6, 6)
    planning._part.cache_clear()


@pytest.mark.usefixtures("undrawn")
def test_every_method_runs_under_the_authors_preset(cli, runs):
    preset = yaml.safe_load((CONF / "preset" / "authors.yaml").read_text())
    neural = [name for name, settings in preset["backbone"].items() if "epochs" in settings]
    assert (
        cli(
            "-m",
            SMALL,
            "preset=authors",
            "generator=trueiv",
            f"backbone={','.join(neural)}",
            "backbone.epochs=1",
        )[0]
        == 0
    )
    assert (
        cli(
            "-m",
            "dataset=twins_synthetic",
            "preset=authors",
            "generator=autoiv,viv",
            "generator.steps=5",
            "backbone=dualiv",
        )[0]
        == 0
    )
    assert runs()[0].data.params["generator.y_weight"] == "0.1"


def test_the_tracking_uri_replaces_the_local_store(cli, runs, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    assert cli(*QUICK)[0] == 0
    assert len(runs()) == 1 and not (tmp_path / "outputs" / "mlflow.db").exists()


@pytest.mark.usefixtures("single_fit")
def test_a_table_from_the_command_line(cli, runs, sales, tmp_path):
    table = sales.rename(columns={"sales": "=1+1", "price": "prix unité", "age": "<script>"})
    table.loc[3, "income"] = np.nan
    table.to_csv("café.csv", index=False)
    roles = (
        "dataset.outcome==1+1",
        "dataset.treatment=prix unité",
        "dataset.covariates=[income,<script>,segment]",
    )
    status, output = cli(
        "-m", "dataset=table", "dataset.path=café.csv", *roles, "backbone=poly2sls,kerneliv"
    )
    assert status == 0 and "Raising prix unité by 1 lowers =1+1 by" in output
    run = runs()[0]
    folder = Path(run.data.tags["folder"])
    assert run.data.params["generator"] == "auto"
    assert viv.load(folder / "result.viv").effect == run.data.metrics["effect"]
    instruments = pd.read_csv(folder / "instruments.csv")
    assert (
        instruments["row"].tolist() == list(range(1, 1501))
        and instruments.query("z1.isna()")["row"].item() == 4
    )
    assert "<script>" not in (folder / "report.html").read_text()
    logged = Store(tmp_path / "outputs").client.list_artifacts(run.info.run_id)
    assert {each.path for each in logged} == {"config.yaml", "summary.txt"}


def test_help_and_import_load_no_heavy_library():
    script = (
        "import os, sys, viv\n"
        "assert not {'hydra', 'mlflow', 'torch'} & set(sys.modules)\n"
        "from viv.pipeline.cli import main\n"
        "try: main(['--help'])\n"
        "except SystemExit: assert not {'mlflow', 'torch', 'pandas'} & set(sys.modules)\n"
        "assert os.environ['MLFLOW_DISABLE_TELEMETRY'] == 'true'"
    )
    assert (
        "structural"
        in subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout
    )


def test_fixed_effects_weights_and_clusters_from_the_command_line(cli, runs, sales):
    table = sales.assign(shop=np.arange(1500) % 75, week=np.arange(1500) // 75)
    table.to_csv("sales.csv", index=False)
    roles = {"outcome": "sales", "treatment": "price", "weights": "income"}
    lists = {"instruments": ["cost"], "absorb": ["shop", "week"], "cluster": ["shop", "week"]}
    keys = [f"dataset.{key}={value}" for key, value in (roles | lists).items()]
    status, output = cli("dataset=table", "dataset.path=sales.csv", *keys, "backbone=poly2sls")
    assert status == 0 and "clustered by shop and week" in output and "shop (75)" in output
    metrics, expected = runs()[0].data.metrics, viv.estimate(table, **roles, **lists)
    assert (metrics["effect"], metrics["standard_error"]) == pytest.approx(
        (expected.effect, expected.standard_error)
    )


def test_a_report_needs_no_torch(cli):
    cli("task=report")
    script = (
        "import sys; from viv.pipeline.cli import main; main(); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "task=report"], check=True)


def test_a_commands_last_words_are_its_own():
    script = (
        "import os, viv.pipeline.cli\n"
        "class Noisy:\n"
        "    def __del__(self, write=os.write): write(2, b'leaked')\n"
        "kept = Noisy()\n"
        "raise SystemExit('the cause')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "the cause\n")


@pytest.mark.usefixtures("undrawn")
def test_equal_instruments_share_one_fit(cli, runs, monkeypatch):
    """With two covariates, ModeIV is UAS."""
    fitted, fits = execute._fitted, []
    monkeypatch.setattr(execute, "_fitted", lambda *given: fits.append(0) or fitted(*given))
    grid = "-m", "dataset.n=300", "generator=uas,modeiv,was", "backbone=nn2sls", "backbone.steps=20"
    cli(*grid)
    metrics = {run.data.params["generator"]: run.data.metrics for run in runs()}
    assert len(fits) == 2 and metrics["uas"].keys() == metrics["modeiv"].keys()
    assert metrics["uas"]["mse_in"] == metrics["modeiv"]["mse_in"] != metrics["was"]["mse_in"]
    cli(*grid, "redo=true")
    assert len(fits) == 4


def test_a_checkpoint_reaches_the_ensembles_member(cli, runs):
    cell = "dataset.n=300", "generator=trueiv", "backbone=ensemble", "backbone.steps=20"
    saving = "{_target_:pytorch_lightning.callbacks.ModelCheckpoint,dirpath:kept,save_last:true}"
    cli(*cell, f"trainer.callbacks=[{saving}]", "trainer.max_epochs=2")
    assert cli(*cell, "trainer.ckpt_path=kept/last.ckpt")[0] == 0
    assert "last.ckpt" in runs()[0].data.params["backbone.trainer"]
