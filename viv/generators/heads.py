"""VIV's reconstruction losses, chosen by the type of each column."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from viv.data.sample import Array, Sample

MAX_LEVELS = 10


@dataclass(frozen=True)
class Head:
    """One column's place in its decoder's output, and its classes if it is discrete."""

    inputs: slice
    outputs: slice
    levels: Array | None

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        output = output[:, self.outputs]
        if self.levels is None:
            error = (output[:, 0] - target).square()
            if output.shape[1] == 1:
                return error.mean()
            log_variance = F.softplus(output[:, 1] + 7) - 7
            return 0.5 * (error * (-log_variance).exp() + log_variance).mean()
        if len(self.levels) == 2:
            return F.binary_cross_entropy_with_logits(output[:, 0], target)
        return F.cross_entropy(output, target.long())


class Heads:
    """Bernoulli for two values, categorical for categories and for numbers with at most ten
    values, Gaussian otherwise."""

    def __init__(self, sample: Sample, spans: dict[str, slice], learn_variance: bool) -> None:
        self.roles: list[list[Head]] = []
        for matrix, columns in zip(
            _matrices(sample), (spans.values(), [slice(1)], [slice(1)]), strict=True
        ):
            heads, used = [], 0
            for span in columns:
                levels = np.unique(_key(matrix[:, span]))
                if len(levels) > 1:
                    discrete = len(levels) <= MAX_LEVELS or matrix[:, span].shape[1] > 1
                    size = (
                        (len(levels) if len(levels) > 2 else 1) if discrete else 1 + learn_variance
                    )
                    heads.append(
                        Head(span, slice(used, used := used + size), levels if discrete else None)
                    )
            self.roles.append(heads)
        self.width = max(heads[-1].outputs.stop for heads in self.roles if heads)

    def targets(self, sample: Sample) -> Array:
        """One column for each head: the value, or the index of its class."""
        columns = []
        for heads, matrix in zip(self.roles, _matrices(sample), strict=True):
            for head in heads:
                key = _key(matrix[:, head.inputs])
                columns.append(key if head.levels is None else np.searchsorted(head.levels, key))
        return np.column_stack(columns)

    def covariates(self, targets: Array) -> Array:
        """X as the encoders see it, with an indicator for every level of a categorical column."""
        columns = [
            column if head.levels is None else column[:, None] == np.arange(len(head.levels))
            for head, column in zip(self.roles[0], targets.T, strict=False)
        ]
        return np.column_stack([targets[:, :0], *columns])

    def __call__(self, outputs: Tensor, targets: Tensor) -> list[Tensor]:
        """The losses of X, T and Y, from the three decoders' outputs."""
        columns = iter(targets.T)
        return [
            sum((head.loss(output, next(columns)) for head in heads), outputs.new_zeros(()))
            for heads, output in zip(self.roles, outputs, strict=True)
        ]


def _matrices(sample: Sample) -> tuple[Array, Array, Array]:
    return sample.x, sample.t[:, None], sample.y[:, None]


def _key(columns: Array) -> Array:
    """One number a row: the value itself, or which of a category's indicators is on."""
    if columns.shape[1] == 1:
        return columns[:, 0]
    return (columns > columns.min(axis=0)) @ np.arange(1, columns.shape[1] + 1)
