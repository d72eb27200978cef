"""The LightningModule under every network."""

import math
from typing import Any, ClassVar

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.data.sample import Array
from viv.errors import InputError
from viv.learning.adam import LeanAdam
from viv.learning.batches import Loader, Rows
from viv.learning.networks import MLP, tensor
from viv.learning.neural import Neural
from viv.learning.recipe import Recipe
from viv.learning.trainers import new_trainer, quiet_lightning, trained_network

__all__ = ["Learner", "Neural", "Regression"]

EPOCHS = 20
MAX_HELD_OUT = 5_000
REFERENCE_ROWS = 10_000


class Learner(pl.LightningModule):
    """A subclass writes `loss`. `fit` trains it by viv's `Recipe`.

    A Lightning epoch is a twentieth of the set steps, and ends with a look at the held-out rows.
    Lightning's cost for each batch is about that of a step itself, so one `training_step` takes
    all of an epoch's steps, unless the subclass is `stepwise` and writes its own.
    """

    stepwise: ClassVar[bool] = False
    rows: Rows
    held_out: list[Tensor]
    recipe: Recipe

    def __init__(self, settings: Neural) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = settings
        self.training_rows = REFERENCE_ROWS
        self.watched: dict[str, Tensor] = {}

    def loss(self, *batch: Tensor) -> Tensor:
        raise NotImplementedError

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        """Values to record. The one called `loss` picks the state to keep."""
        return {"loss": self.loss(*held_out)}

    def step(self, *batch: Tensor) -> Tensor:
        return self.descend(self.optimizer, self.loss(*batch))

    def watch(self, **values: Tensor) -> None:
        """Add values from inside a step to the training curves."""
        self.watched.update((name, value.detach()) for name, value in values.items())

    @property
    def is_observed(self) -> bool:
        """Whether anything could read what is logged. Logging costs as much as several steps."""
        trainer: Any = self.trainer
        return bool(trainer.loggers) or list(map(type, trainer.callbacks)) != [Recipe]

    def descend(self, optimizer: Any, loss: Tensor) -> Tensor:
        loss.backward()
        optimizer.step()
        clear_gradients(optimizer)
        return loss

    def training_step(self, batch: Any, batch_idx: int) -> Any:
        recipe, trainer = self.recipe, self.trainer
        self.optimizer: Any = self.optimizers()
        end = math.ceil(recipe.steps * (self.current_epoch + 1) / self.epochs)
        while recipe.step < end and not 0 <= trainer.max_steps <= trainer.global_step:
            recipe.before_step()
            recipe.after_step(self.step(*self.rows.draw()))

    def validation_step(self, batch: list[Tensor], batch_idx: int) -> dict[str, Tensor]:
        scores = self.score(*batch)
        if self.is_observed:
            named = {f"val_{key}": value for key, value in scores.items()}
            self.log_dict(named, batch_size=len(batch[0]))
        return scores

    def configure_optimizers(self) -> Any:
        return self.adam({self: self.settings.learning_rate})

    def adam(
        self, rates: dict[nn.Module, float], betas: tuple[float, float] = (0.9, 0.99)
    ) -> torch.optim.Adam:
        """Adam with a rate for each module. Biases and linear paths are not penalised."""
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for module, rate in rates.items():
            for name, parameter in module.named_parameters():
                penalised = name.rpartition(".")[2].startswith("weight")
                groups.setdefault((rate, self.penalty(module) * penalised), []).append(parameter)
        return LeanAdam(
            [{"params": each, "lr": lr, "weight_decay": wd} for (lr, wd), each in groups.items()],
            betas=betas,
            decoupled_weight_decay=not self.settings.l2,
            # Lightning cannot clip for a fused optimiser under mixed precision.
            fused="mixed" not in self.trainer.precision,
        )

    def penalty(self, module: nn.Module) -> float:
        scarcity = min(max(1, (REFERENCE_ROWS / self.training_rows) ** 2), 25)
        return self.settings.l2 or self.settings.weight_decay * scarcity

    def fit(
        self, *arrays: Array, name: str, length: float = 1.0, method: Neural | None = None
    ) -> None:
        """Train for `length` times the set steps. `method`, by default the settings, gives the
        Trainer's arguments and gets the curves, under `name`."""
        method = method or self.settings
        columns, self.held_out = self.partition([tensor(array) for array in arrays])
        self.rows, self.training_rows = Rows(columns, method.batch_size), len(columns[0])
        steps, batches = self._divide(method, length)
        self.recipe = Recipe(self, method, name, steps)
        with quiet_lightning():
            trainer = new_trainer(
                method.trainer, self.recipe, accelerator=method.accelerator, max_epochs=self.epochs
            )
            trainer.fit(
                self,
                Loader(self.rows.draw if self.stepwise else list, batches),
                Loader(lambda: self.held_out, 1 if self.held_out else 0),
                ckpt_path=_checkpoint(method, name),
                weights_only=True,
            )
        del self.rows, self.held_out, self.recipe
        self.trainer = None
        self.cpu().float().eval()

    def partition(self, columns: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Training rows and held-out rows."""
        order = torch.randperm(len(columns[0]))
        held = min(math.ceil(self.settings.holdout * len(order)), MAX_HELD_OUT)
        training = [column[order[held:]] for column in columns]
        return training, [column[order[:held]] for column in columns] if held else []

    def move_rows(self) -> None:
        """To the module's device and precision."""

        def moved(column: Tensor) -> Tensor:
            like = next(self.parameters())
            return column.to(like) if column.is_floating_point() else column.to(like.device)

        self.rows.columns = list(map(moved, self.rows.columns))
        self.held_out = list(map(moved, self.held_out))

    def tensors(self) -> list[Tensor]:
        """The state that is averaged and kept, sharing memory with the networks."""
        return [each for each in self.state_dict().values() if each.is_floating_point()]

    def _divide(self, method: Neural, length: float) -> tuple[int, int]:
        """Set the number of epochs, and return the steps in all and the batches in an epoch.

        Fewer `max_epochs` than that stop the schedule short, and more stretch it.
        """
        if method.epochs:
            steps = length * (method.epochs * math.ceil(len(self.rows) / self.rows.batch_size))
        else:
            steps = length * (
                method.steps * min(4, max(0.25, len(self.rows) / REFERENCE_ROWS) ** 0.5)
            )
        usual = min(EPOCHS, math.ceil(steps))
        self.epochs = max(usual, method.trainer.get("max_epochs") or 0)
        if self.stepwise:
            return math.ceil(steps / usual) * self.epochs, math.ceil(steps / usual)
        return math.ceil(steps * (self.epochs / usual)), 1


class Regression(Learner):
    """One network, by default fitted by least squares."""

    def __init__(self, settings: Neural, network: MLP) -> None:
        super().__init__(settings)
        self.network = network

    def loss(self, *batch: Tensor) -> Tensor:
        inputs, target = batch
        return F.mse_loss(self.network(inputs), target)


def clear_gradients(optimizer: Any) -> None:
    """`zero_grad` without its profiler hooks, which take a tenth of a small step."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = None


def _checkpoint(method: Neural, name: str) -> str | None:
    """A checkpoint resumes the network that wrote it. The method's others start anew, which
    with the same seed gives what they gave before."""
    if not (path := method.trainer.get("ckpt_path")):
        return None
    owner, network = trained_network(path)
    if owner != type(method).__name__:
        raise InputError(f"{path} is a checkpoint of {owner}, not of {type(method).__name__}.")
    return path if network == name else None
