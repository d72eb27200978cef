"""The settings of every method that trains a network."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import torch
from pydantic import Field

from viv.errors import InputError
from viv.fitting import Seeded
from viv.learning.networks import MLP, Activation, Init
from viv.learning.trainers import check_arguments, plain_arguments, trained_network
from viv.settings import Accelerator, Count, Positive, Share, Weight, Widths


@dataclass(kw_only=True, eq=False)
class Training(Seeded):
    """accelerator: where training runs. A fitted model lives on the CPU.
    trainer: arguments of Lightning's Trainer, for each of the method's networks, and
        `ckpt_path` to resume. Callbacks, loggers and that path are not saved with the model.
    """

    accelerator: Accelerator = "cpu"
    trainer: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_arguments(self.trainer)
        if self.accelerator == "cuda" and not torch.cuda.device_count():
            raise InputError(
                "accelerator='cuda' needs a GPU and a CUDA build of torch, and finds none."
            )

    @classmethod
    def wrote(cls, checkpoint: str) -> bool:
        return trained_network(checkpoint)[0] == cls.__name__

    def state(self) -> dict[str, Any]:
        return super().state() | {"trainer": plain_arguments(self.trainer)}


@dataclass(kw_only=True, eq=False)
class Neural(Training):
    """widths, activation, init, dropout: the hidden layers.
    skip: add a linear path from input to output, so that a linear effect is learned first.
    steps: optimiser steps for 10,000 rows. They scale with the square root of the rows, from
        half to four times as many. `epochs`, if set, replaces it by passes over the rows.
    schedule: `cosine` warms up and anneals; `decay` multiplies the rate by 0.97 every 10 steps.
    weight_decay: decoupled, as in AdamW, for 10,000 rows or more. With fewer it goes with
        1 / rows^2, up to 25-fold. `l2` instead adds that multiple of each weight to its gradient.
    averaging: weights are averaged over about this share of the steps; 0 turns it off.
    holdout: share of rows (at most 5,000) that pick the state to keep; 0 keeps the last.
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
