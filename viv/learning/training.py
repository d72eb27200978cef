"""The shared Lightning code: batches, schedules, weight averaging and early stopping."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pytorch_lightning as pl
import torch
import torch.nn.functional as F
from pydantic import Field
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from viv.data.sample import Array
from viv.errors import FitError, InputError
from viv.fitting import Curves, Seeded
from viv.learning.networks import MLP, Activation, Init, tensor
from viv.settings import Count, Positive, Share, Weight, Widths

Accelerator = Literal["cpu", "cuda"]
ROUNDS = 20
AVERAGE_EVERY = 4
MAX_HELD_OUT = 5_000
REFERENCE_ROWS = 10_000


@dataclass(kw_only=True, eq=False)
class Neural(Seeded):
    """Settings of every method that trains a network.

    widths, activation, init, dropout: the hidden layers.
    skip: add a linear path from input to output, so that a linear effect is learned first.
    steps: optimiser steps for 10,000 rows. They scale with the square root of the rows, from
        half to four times as many. `epochs`, if set, replaces it.
    schedule: `cosine` warms up and anneals; `decay` multiplies the rate by 0.97 every 10 steps.
    weight_decay: decoupled, as in AdamW, for 10,000 rows or more. With fewer it goes with
        1 / rows^2, up to 25-fold. `l2` instead adds that multiple of each weight to its gradient.
    averaging: weights are averaged over about this share of the steps; 0 turns it off.
    holdout: share of rows (at most 5,000) that pick the state to keep; 0 keeps the last.
    accelerator: where training runs. A fitted model lives on the CPU.
    """

    widths: Widths = (32, 32)
    activation: Activation = "silu"
    init: Init = "spread"
    dropout: Share = 0.0
    skip: bool = True
    steps: Count = 600
    epochs: Count | None = None
    batch_size: Annotated[int, Field(ge=2)] = 512
    learning_rate: Positive = 0.02
    schedule: Literal["cosine", "constant", "decay"] = "cosine"
    weight_decay: Weight = 0.02
    l2: Weight = 0.0
    averaging: Share = 0.05
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    accelerator: Accelerator = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_device(self.accelerator)

    def _network(
        self, inputs: int, outputs: int, widths: Iterable[int] | None = None, **options: Any
    ) -> MLP:
        sizes = [inputs, *(self.widths if widths is None else widths), outputs]
        shared: dict[str, Any] = {
            "activation": self.activation,
            "init": self.init,
            "dropout": self.dropout,
            "skip": self.skip,
        }
        return MLP(sizes, **shared | options)


class Learner(pl.LightningModule):
    """Trains its networks on rows that stay on the device. A subclass writes `loss`.

    One Lightning step is a round of optimiser steps and then a look at the held-out rows.
    That spreads Lightning's cost per step, which is about that of a step itself, over many.
    """

    def __init__(self, settings: Neural) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.settings = settings
        self.curves: Curves = {}
        self.cursor = 0
        self.watched: dict[str, Tensor] = {}

    def loss(self, *batch: Tensor) -> Tensor:
        raise NotImplementedError

    def score(self, *held_out: Tensor) -> dict[str, Tensor]:
        """Values to record. The one called `loss` picks the state to keep."""
        return {"loss": self.loss(*held_out)}

    def step(self, *batch: Tensor) -> Tensor:
        return self.descend(self.trainer.optimizers[0], self.loss(*batch))

    def watch(self, **values: Tensor) -> None:
        """Add values from inside a step to the training curves."""
        self.watched.update((name, value.detach()) for name, value in values.items())

    def descend(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
        loss.backward()
        optimizer.step()
        clear_gradients(optimizer)
        return loss

    def configure_optimizers(self) -> Any:
        return self.adam({self: self.settings.learning_rate})

    def adam(
        self, rates: dict[nn.Module, float], betas: tuple[float, float] = (0.9, 0.99)
    ) -> torch.optim.Adam:
        """Adam with a rate for each module. Biases and linear paths are not penalised."""
        settings = self.settings
        scarcity = min(max(1, (REFERENCE_ROWS / len(self.rows[0])) ** 2), 25)
        decay = settings.l2 or settings.weight_decay * scarcity
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for module, rate in rates.items():
            for name, parameter in module.named_parameters():
                penalised = name.rpartition(".")[2].startswith("weight")
                groups.setdefault((rate, decay * penalised), []).append(parameter)
        return torch.optim.Adam(
            [{"params": each, "lr": lr, "weight_decay": wd} for (lr, wd), each in groups.items()],
            betas=betas,
            decoupled_weight_decay=not settings.l2,
            fused=True,
        )

    def fit(self, *arrays: Array, name: str, length: float = 1.0) -> None:
        """Train for `length` times the set steps, and record curves under `name`."""
        settings = self.settings
        self.rows, self.held_out = self.partition([tensor(array) for array in arrays])
        rows = len(self.rows[0])
        self.batch_size = min(settings.batch_size, rows)
        if settings.epochs:
            steps: float = settings.epochs * math.ceil(rows / self.batch_size)
        else:
            steps = settings.steps * min(4, max(0.25, rows / REFERENCE_ROWS) ** 0.5)
        self.total_steps = math.ceil(length * steps)
        ends = sorted({math.ceil(self.total_steps * i / ROUNDS) for i in range(ROUNDS + 1)})
        with _quiet_lightning():
            pl.Trainer(
                accelerator=settings.accelerator,
                devices=1,
                max_epochs=1,
                barebones=True,
                plugins=[LightningEnvironment()],
            ).fit(self, map(range, ends, ends[1:]))
        self.cpu().eval()
        settings.curves_ |= {f"{name}/{key}": curve for key, curve in self.curves.items()}

    def partition(self, columns: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Training rows and held-out rows."""
        order = torch.randperm(len(columns[0]))
        held = min(math.ceil(self.settings.holdout * len(order)), MAX_HELD_OUT)
        return [c[order[held:]] for c in columns], [
            c[order[:held]] for c in columns
        ] if held else []

    def draw(self) -> list[Tensor]:
        """The next batch: consecutive rows, reshuffled after each pass."""
        if self.cursor + self.batch_size > len(self.rows[0]):
            order = torch.randperm(len(self.rows[0]), device=self.device)
            self.rows, self.cursor = [column.index_select(0, order) for column in self.rows], 0
        self.cursor += self.batch_size
        return [column[self.cursor - self.batch_size : self.cursor] for column in self.rows]

    def on_train_start(self) -> None:
        self.rows = [column.to(self.device) for column in self.rows]
        self.held_out = [column.to(self.device) for column in self.held_out]
        self.rates = [
            (group, group["lr"]) for each in self.trainer.optimizers for group in each.param_groups
        ]
        self.live = self.tensors()
        self.average = self.kept = _copy(self.live)
        self.best = math.inf

    def tensors(self) -> list[Tensor]:
        """The state that is averaged and kept, sharing memory with the networks."""
        return [each for each in self.state_dict().values() if each.is_floating_point()]

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        return batch

    def training_step(self, steps: range) -> None:
        horizon = self.settings.averaging * self.total_steps / AVERAGE_EVERY
        blend = get_ema_multi_avg_fn(1 - 1 / horizon) if horizon > 1 else None
        losses = []
        for step in steps:
            factor = self._rate_factor(step)
            for group, rate in self.rates:
                group["lr"] = rate * factor
            losses.append(self.step(*self.draw()).detach())
            if blend and step % AVERAGE_EVERY == 0:
                blend(self.average, self.live, None)
        if not blend:
            self.average = _copy(self.live)
        self._record(steps.stop, {"train_loss": torch.stack(losses).mean()} | self.watched)
        self._validate(steps.stop)

    def on_train_end(self) -> None:
        _assign(self.live, self.kept)

    def _rate_factor(self, step: int) -> float:
        if self.settings.schedule == "cosine":
            progress = (step + 0.5) / self.total_steps
            return min(
                progress / 0.15, 0.5 + 0.5 * math.cos(math.pi * max(progress - 0.3, 0) / 0.7)
            )
        return 0.97 ** (step // 10) if self.settings.schedule == "decay" else 1.0

    @torch.no_grad()
    def _validate(self, step: int) -> None:
        """Keep the averaged weights unless they are clearly worse than the best so far.

        Held-out rows cannot resolve a difference of the order of 1/rows, and at a tie the
        later state is the better trained one.
        """
        if self.held_out:
            current = _copy(self.live)
            _assign(self.live, self.average)
            scores = self.eval().score(*self.held_out)
            _assign(self.live, current)
            self.train()._record(step, {f"val_{key}": value for key, value in scores.items()})
            self.best = min(self.best, float(scores["loss"]))
            if float(scores["loss"]) > self.best + 8 / len(self.held_out[0]):
                return
        self.kept = _copy(self.average)

    def _record(self, step: int, values: dict[str, Tensor]) -> None:
        for key, value in values.items():
            if not value.isfinite():
                raise FitError(
                    f"{type(self.settings).__name__}: {key} is not finite by step {step}. Try a "
                    "lower learning_rate."
                )
            self.curves.setdefault(key, []).append((step, float(value)))


class Regression(Learner):
    """One network, by default fitted by least squares."""

    def __init__(self, settings: Neural, network: MLP) -> None:
        super().__init__(settings)
        self.network = network

    def loss(self, *batch: Tensor) -> Tensor:
        inputs, target = batch
        return F.mse_loss(self.network(inputs), target)


def require_device(accelerator: Accelerator) -> None:
    if accelerator == "cuda" and not torch.cuda.device_count():
        raise InputError(
            "accelerator='cuda' needs a GPU and a CUDA build of torch, and finds none."
        )


def clear_gradients(optimizer: torch.optim.Optimizer) -> None:
    """`zero_grad` without its profiler hooks, which take a tenth of a small step."""
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = None


def _copy(tensors: list[Tensor]) -> list[Tensor]:
    return [each.clone() for each in tensors]


def _assign(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Silence Lightning, and give the two signals that it swallows their usual meaning."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except SIGTERMException:
        raise SystemExit(143) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        logging.disable(disabled)
