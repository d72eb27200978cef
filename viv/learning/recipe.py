"""How viv trains any network, as one Lightning callback.

It sets the learning rates, averages the weights, keeps the state that the held-out rows like
best, and records the curves. Under another Trainer a module has none of this.
"""

import math
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from viv.errors import FitError, InputError
from viv.fitting import Curves, report_point
from viv.learning.neural import Neural

if TYPE_CHECKING:
    from viv.learning.training import Learner

AVERAGE_EVERY = 4
# Held-out rows cannot resolve a difference in the loss below about this, over their number.
TIE = 8
PROGRESS = ("step", "best", "average", "kept", "curves", "losses")


class Recipe(pl.Callback):
    """For the network `name` of `method`, trained for `steps` optimiser steps."""

    def __init__(self, learner: Learner, method: Neural, name: str, steps: int) -> None:
        self.learner, self.method, self.name, self.steps = learner, method, name, steps
        horizon = method.averaging * steps / AVERAGE_EVERY
        self.blend = get_ema_multi_avg_fn(1 - 1 / horizon) if horizon > 1 else None
        self.step, self.best = 0, math.inf
        self.kept: list[Tensor] = []
        self.losses: list[Tensor] = []
        self.curves: Curves = {}
        self.resumed: dict[str, Any] | None = None

    def before_step(self) -> None:
        factor = self._rate_factor()
        for group, rate in zip(self.groups, self.rates, strict=True):
            group["lr"] = rate * factor

    def after_step(self, loss: Tensor) -> None:
        self.losses.append(loss.detach())
        if self.blend and self.step % AVERAGE_EVERY == 0:
            self.blend(self.average, self.live, None)
        self.step += 1

    def on_fit_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.learner.move_rows()
        self.rates = [group["lr"] for group in _groups(trainer)]
        self.live = self.learner.tensors()
        self.average = _copy(self.live)
        if self.resumed:
            vars(self).update({name: self.resumed[name] for name in PROGRESS})
            self.average = [each.to(module.device) for each in self.average]
            self.losses = [each.to(module.device) for each in self.losses]
            self.learner.rows.seek(self.resumed["rows"])
            torch.set_rng_state(self.resumed["random"])

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.groups = _groups(trainer)  # resuming has replaced them by now

    def on_train_batch_start(self, *arguments: Any) -> None:
        if self.learner.stepwise:
            self.before_step()

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, *_: Any) -> None:
        if self.learner.stepwise:
            self.after_step(outputs["loss"])

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        """It is the averaged weights that are judged."""
        self.current = _copy(self.live)
        _assign(self.live, self._averaged())

    def on_validation_batch_end(
        self, trainer: pl.Trainer, module: Any, scores: Any, *_: Any
    ) -> None:
        """At a tie, the later state is the better trained one."""
        if not trainer.sanity_checking:
            self._record({f"val_{key}": value for key, value in scores.items()})
            self.best = min(self.best, float(scores["loss"]))
            if float(scores["loss"]) <= self.best + TIE / len(self.learner.held_out[0]):
                self.kept = _copy(self.live)
        _assign(self.live, self.current)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.losses:
            values = {"train_loss": torch.stack(self.losses).mean()} | self.learner.watched
            self._record(values)
            if self.learner.is_observed and not self.learner.stepwise:
                module.log_dict(values)
        self.losses = []

    def on_fit_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        _assign(self.learner.tensors(), self.kept or self._averaged())
        self.method.curves_ |= self.curves

    def on_save_checkpoint(self, trainer: pl.Trainer, module: Any, checkpoint: Any) -> None:
        checkpoint["viv_network"] = type(self.method).__name__, self.name

    def state_dict(self) -> dict[str, Any]:
        progress = {name: getattr(self, name) for name in PROGRESS}
        return progress | {"rows": self.learner.rows.position(), "random": torch.get_rng_state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if len(state["rows"]["order"]) != len(self.learner.rows):
            raise InputError("The checkpoint was trained on another number of rows.")
        self.resumed = state

    def _averaged(self) -> list[Tensor]:
        return self.average if self.blend else self.live

    def _rate_factor(self) -> float:
        if self.method.schedule == "cosine":
            progress = (self.step + 0.5) / self.steps
            annealed = 0.5 + 0.5 * math.cos(math.pi * max(progress - 0.3, 0) / 0.7)
            return min(progress / 0.15, annealed)
        return 0.97 ** (self.step // 10) if self.method.schedule == "decay" else 1.0

    def _record(self, values: dict[str, Tensor]) -> None:
        for key, value in values.items():
            if not value.isfinite():
                raise FitError(
                    f"{type(self.method).__name__}: {key} is not finite by step {self.step}. Try "
                    "a lower learning_rate."
                )
            self.curves.setdefault(f"{self.name}/{key}", []).append((self.step, float(value)))
            report_point(f"{self.name}/{key}", self.step, float(value))


def _groups(trainer: pl.Trainer) -> list[dict[str, Any]]:
    return [group for optimizer in trainer.optimizers for group in optimizer.param_groups]


def _copy(tensors: list[Tensor]) -> list[Tensor]:
    return [each.clone() for each in tensors]


def _assign(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
