"""One multilayer perceptron for every method, alone or as a stack of independent copies."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from viv.data.sample import Array
from viv.storage import Storable

Activation = Literal["silu", "relu", "leaky_relu", "elu", "tanh"]
Init = Literal["spread", "torch", "xavier"]
CHUNK = 4096


class MLP(nn.Module, Storable, tag="network"):
    """Maps (n, in) to (n, out) or, with `copies`, (copies, n, in) to (copies, n, out).

    Copies share one batched product a layer, so several small networks cost little more
    than one. `batch_norm` lists the layers, from 0, whose output is normalised. `skip` adds
    a linear map from input to output. `bent` lists the inputs that the layers see, if some are
    to take only that map.
    """

    stored = "options weights"

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        copies: int | None = None,
        activation: Activation = "silu",
        last_activation: Activation | None = None,
        init: Init = "spread",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        batch_norm: Sequence[int] = (),
        skip: bool = False,
        bent: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.options: dict[str, Any] = {
            "sizes": list(sizes),
            "copies": copies,
            "activation": activation,
            "last_activation": last_activation,
            "dropout": dropout,
            "input_dropout": input_dropout,
            "batch_norm": list(batch_norm),
            "skip": skip,
            "bent": None if bent is None else list(bent),
        }
        seen = sizes[0] if bent is None else len(bent)
        stack = () if copies is None else (copies,)
        # Plain lists: looking parameters up in a ParameterList costs as much as using them.
        self.layers: list[tuple[Tensor, Tensor]] = []
        for index, shape in enumerate(pairwise([seen, *sizes[1:]])):
            weight_sd, bias_sd = _initial_sd(init, index, len(sizes) - 2, *shape)
            weight = nn.Parameter(weight_sd * torch.randn(*stack, *shape))
            bias = nn.Parameter(bias_sd * torch.randn(*stack, 1, shape[1]))
            self.register_parameter(f"weight{index}", weight)
            self.register_parameter(f"bias{index}", bias)
            self.layers.append((weight, bias))
        names = [activation] * (len(sizes) - 3) + [last_activation or activation]
        self.activations: list[Callable[[Tensor], Tensor]] = [getattr(F, name) for name in names]
        self.norms = nn.ModuleDict(
            {str(index): nn.BatchNorm1d(sizes[index + 1]) for index in batch_norm}
        )
        self.linear = nn.Parameter(torch.zeros(*stack, sizes[0], sizes[-1])) if skip else None

    def forward(self, inputs: Tensor) -> Tensor:
        options = self.options
        affine = torch.addmm if options["copies"] is None else torch.baddbmm
        if options["copies"] and inputs.ndim == 2:
            inputs = inputs.expand(options["copies"], -1, -1)
        hidden = inputs if options["bent"] is None else inputs[..., options["bent"]]
        for index, (weight, bias) in enumerate(self.layers):
            if index:
                hidden = self.activations[index - 1](hidden)
            if self.training and (rate := options["dropout" if index else "input_dropout"]):
                hidden = hidden * (torch.rand_like(hidden) >= rate) / (1 - rate)
            hidden = affine(bias, hidden, weight)
            if index in options["batch_norm"]:
                hidden = self.norms[str(index)](hidden)
        return hidden if (linear := self.linear) is None else affine(hidden, inputs, linear)

    @torch.no_grad()
    def predict(self, inputs: Array) -> Array:
        """`forward` for NumPy arrays of any length."""
        parts = [
            self(tensor(inputs[start : start + CHUNK]))
            for start in range(0, len(inputs) or 1, CHUNK)
        ]
        return torch.cat(parts, dim=-2).double().numpy()

    def state(self) -> dict[str, Any]:
        return {
            "options": self.options,
            "weights": {k: v.numpy() for k, v in self.state_dict().items()},
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        with torch.random.fork_rng(devices=[]):
            network = cls(**state["options"])
        network.load_state_dict({k: torch.from_numpy(v) for k, v in state["weights"].items()})
        return network.eval()


def tensor(values: Array) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))


def _initial_sd(
    init: Init, index: int, last: int, fan_in: int, fan_out: int
) -> tuple[float, float]:
    """Standard deviations of a layer's first weights and biases.

    `spread` scatters the first layer's bends over the data and starts the output near zero,
    which saves most of the steps that a short schedule would spend on getting there.
    """
    unit = max(fan_in, 1) ** -0.5
    if init == "torch":
        return unit / 3**0.5, unit / 3**0.5
    if init == "xavier":
        return (2 / (fan_in + fan_out)) ** 0.5, 0.0
    if index == last:
        return 0.1 * unit, 0.0
    return (min(1.5, 3 * unit) * unit, 0.7) if index == 0 else (unit, 0.1)
