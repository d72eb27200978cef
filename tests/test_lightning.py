"""What people who know Lightning and scikit-learn expect of the methods."""

import copy
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd
import pytest
import torch
from methods import METHODS, example, fit, make, output
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from sklearn.base import clone
from torch.utils.data import DataLoader

import viv
from viv.backbones import AGMM, NN2SLS, DeepIV
from viv.generators import VIV, AutoIV, Lewbel
from viv.generators.viv_module import VIVModule
from viv.learning.adam import LeanAdam

DATA = example()
ROWS = DATA["y"], DATA["t"]
NETWORKS = [cls for cls in METHODS if "trainer" in {each.name for each in fields(cls)}]


class Counter(Callback):
    def __init__(self, stop_at=None):
        self.fits, self.batches, self.epochs, self.stop_at = 0, 0, 0, stop_at

    def on_fit_start(self, trainer, module):
        self.fits += 1

    def on_train_batch_end(self, trainer, *_):
        self.batches, self.steps = self.batches + 1, trainer.global_step

    def on_train_epoch_start(self, trainer, module):
        self.epochs += 1
        if self.epochs == self.stop_at:
            raise MemoryError


class Heavier(VIVModule):
    def __init__(self, levels, **settings):
        super().__init__(levels, **settings)
        self.offset = torch.nn.Linear(1, 1)

    def prior_distance(self, mean, log_sd):
        return self.hparams["factor"] * super().prior_distance(mean, log_sd)


@dataclass(kw_only=True, eq=False)
class HeavierVIV(VIV):
    module_class = Heavier
    factor: float = 100.0


@pytest.mark.parametrize("cls", NETWORKS)
def test_callbacks_and_loggers_reach_every_network_and_change_nothing(cls, tmp_path):
    counter, logger = Counter(), CSVLogger(tmp_path)
    trainer = {"callbacks": [counter], "logger": logger, "log_every_n_steps": 1}
    watched = fit(cls, DATA, trainer=trainer)
    assert counter.fits == len({name.partition("/")[0] for name in watched.curves_}) > 0
    assert "train_loss" in pd.read_csv(f"{logger.log_dir}/metrics.csv")
    watched.save(tmp_path / "model.viv")
    loaded = viv.load(tmp_path / "model.viv")
    assert loaded.trainer == {"log_every_n_steps": 1}
    np.testing.assert_array_equal(output(loaded, DATA), output(fit(cls, DATA), DATA))


@pytest.mark.parametrize(
    ("cls", "stop_at"), [(VIV, 8), (AutoIV, 8), (AGMM, 8), (NN2SLS, 8), (NN2SLS, 30), (Lewbel, 8)]
)
def test_a_resumed_fit_equals_an_uninterrupted_one(cls, stop_at, tmp_path):
    saving = ModelCheckpoint(tmp_path, save_last=True)
    with pytest.raises(MemoryError):
        fit(cls, DATA, steps=200, trainer={"callbacks": [saving, Counter(stop_at)]})
    counter, whole = Counter(), Counter()
    trainer = {"ckpt_path": tmp_path / "last.ckpt", "callbacks": counter}
    resumed = fit(cls, DATA, steps=200, trainer=trainer)
    expected = fit(cls, DATA, steps=200, trainer={"callbacks": whole})
    np.testing.assert_array_equal(output(resumed, DATA), output(expected, DATA))
    assert resumed.curves_ == expected.curves_ and counter.epochs < whole.epochs
    with pytest.raises(viv.InputError, match="not of DeepIV"):
        fit(DeepIV, DATA, trainer=trainer)


def test_early_stopping_judges_each_network_by_itself():
    stopping = EarlyStopping("val_loss", min_delta=100, patience=2)
    curves = fit(DeepIV, DATA, steps=200, trainer={"callbacks": [stopping]}).curves_
    assert len(curves["stage1/val_loss"]) == len(curves["stage2/val_loss"]) == 3


@pytest.mark.parametrize("cls", [VIV, AGMM])
def test_lightnings_limits_and_precision_hold(cls):
    for limits, name, expected in [
        ({"max_steps": 6, "precision": "64-true"}, "steps", 6),
        ({"max_epochs": 3, "num_sanity_val_steps": 1}, "epochs", 3),
        ({"max_epochs": 25}, "epochs", 25),
    ]:
        model = fit(cls, DATA, trainer=limits | {"callbacks": [counter := Counter()]})
        assert getattr(counter, name) == expected and np.isfinite(output(model, DATA)).all()


@pytest.mark.parametrize(
    ("trainer", "message"),
    [
        ({"max_epoch": 1}, "Did you mean 'max_epochs'"),
        ({"callbacks": [print]}, "not a Lightning callback"),
        ({"ckpt_path": "gone.ckpt"}, "no checkpoint"),
        ({"ckpt_path": __file__}, "damaged"),
        ({"gradient_clip_val": 1}, "Lightning refuses"),
    ],
)
def test_a_bad_trainer_setting_is_named(trainer, message):
    with pytest.raises(viv.InputError, match=message):
        fit(VIV, DATA, trainer=trainer)


def test_one_lightning_step_is_one_min_and_one_max_step():
    fit(VIV, DATA, steps=80, trainer={"callbacks": [counter := Counter()]})
    assert (counter.batches, counter.steps) == (40, 80)


@pytest.mark.parametrize("cls", [VIV, HeavierVIV])
def test_the_module_survives_fit_and_save(cls, tmp_path):
    generator = fit(cls, DATA, latent=3)
    generator.save(tmp_path / "viv.viv")
    loaded = viv.load(tmp_path / "viv.viv")
    assert isinstance(loaded.module_, LightningModule) and type(loaded.module_) is cls.module_class
    torch.testing.assert_close(loaded.module_.state_dict(), generator.module_.state_dict())
    blocks = loaded.latents(*ROWS, x=DATA["x"])
    assert {name: each.shape for name, each in blocks.items()} == dict.fromkeys("ZCAU", (800, 3))
    part = generator.latents(DATA["y"][:1], DATA["t"][:1], x=DATA["x"][:1])
    np.testing.assert_allclose(part["C"], blocks["C"][:1], atol=1e-5)


def test_a_subclass_changes_the_loss():
    priors = [fit(cls, DATA).curves_["viv/val_prior"][-1][1] for cls in (VIV, HeavierVIV)]
    assert priors[1] / HeavierVIV().factor < 0.1 * priors[0]


@pytest.mark.filterwarnings("ignore")
def test_the_module_trains_under_a_users_trainer(tmp_path):
    generator = fit(VIV, DATA, steps=2)
    before, module = output(generator, DATA), copy.deepcopy(generator.module_)
    rows = generator.dataset(*ROWS, x=DATA["x"])
    trainer = Trainer(max_epochs=4, accelerator="cpu", default_root_dir=tmp_path)
    (untrained,) = trainer.validate(module, DataLoader(rows, 800))
    trainer.fit(module, DataLoader(rows, 64, shuffle=True), DataLoader(rows, 800))
    assert trainer.callback_metrics["val_loss"] < 0.5 * untrained["val_loss"]
    generator.module_ = VIVModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    torch.testing.assert_close(generator.module_.state_dict(), module.state_dict())
    assert not np.allclose(output(generator, DATA), before)


@pytest.mark.parametrize("cls", METHODS)
def test_scikit_learn_can_clone_and_set(cls):
    model = make(cls, seed=3)
    assert clone(model).get_params() == model.get_params() and clone(model) is not model
    assert model.set_params(seed=4) is model and model.get_params()["seed"] == 4
    for bad in ({"seed": -1}, {"sead": 1}, {"seed__x": 1}):
        with pytest.raises(viv.InputError):
            model.set_params(**bad)
    assert model.seed == 4


def test_a_clone_is_unfitted():
    with pytest.raises(viv.InputError, match="not fitted"):
        output(clone(fit(NN2SLS, DATA)), DATA)


@pytest.mark.parametrize("decoupled", [True, False])
def test_the_lean_optimiser_is_torchs_adam(decoupled):
    """The second parameter has no gradient in every third step."""
    found = []
    for cls in (LeanAdam, torch.optim.Adam):
        a, b = (torch.nn.Parameter(torch.linspace(-1, 2, 5)) for _ in range(2))
        options = {"weight_decay": 0.1, "decoupled_weight_decay": decoupled, "fused": True}
        optimizer = cls([{"params": [a]}, {"params": [b], "lr": 0.2}], lr=0.05, **options)
        for step in range(10):
            optimizer.zero_grad()
            (a * b.sin() if step % 3 else a.cos()).sum().backward()
            optimizer.step()
        found.append(torch.cat([a, b]))
    torch.testing.assert_close(*found)
