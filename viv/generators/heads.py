"""VIV's reconstruction losses (Eq. 9), chosen by the type of each column."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from viv.data.sample import Array

MAX_LEVELS = 10
# A learned variance stays above exp(-7), so that no column's loss can fall without end.
LOG_VARIANCE_FLOOR = -7


def column_levels(matrix: Array, spans: Iterable[slice]) -> list[list[float]]:
    """The values of each discrete column, and none for a continuous one. Categories, and numbers
    with at most ten values, are discrete."""
    found = []
    for span in spans:
        levels = np.unique(_key(matrix[:, span]))
        discrete = len(levels) <= MAX_LEVELS or matrix[:, span].shape[1] > 1
        found.append(levels.tolist() if discrete else [])
    return found


def encode(matrix: Array, spans: Iterable[slice], levels: list[list[float]]) -> Array:
    """The columns as `Head` reads them. One with over two values gets an indicator for each."""
    columns = [matrix[:, :0]]
    for span, values in zip(spans, levels, strict=True):
        key = _key(matrix[:, span])[:, None]
        many = len(values) > 2
        columns.append(np.eye(len(values))[np.abs(key - values).argmin(1)] if many else key)
    return np.hstack(columns)


@dataclass(frozen=True)
class Head:
    """One column's likelihood: Bernoulli for two `levels`, categorical for more, else Gaussian."""

    levels: list[float]
    learn_variance: bool

    @property
    def inputs(self) -> int:
        return len(self.levels) if len(self.levels) > 2 else 1

    @property
    def outputs(self) -> int:
        return self.inputs if len(self.levels) >= 2 else 1 + self.learn_variance

    def loss(self, output: Tensor, observed: Tensor) -> Tensor:
        """`observed` holds the value, or its indicators."""
        if len(self.levels) > 2:
            if observed.shape[1] == 1:
                observed = -(observed - observed.new_tensor(self.levels)).abs()
            return F.cross_entropy(output, observed.argmax(1))
        if len(self.levels) == 2:
            upper = observed > sum(self.levels) / 2
            return F.binary_cross_entropy_with_logits(output, upper.to(output.dtype))
        if not self.learn_variance:
            return F.mse_loss(output, observed)
        mean, free = output.chunk(2, 1)
        log_variance = F.softplus(free - LOG_VARIANCE_FLOOR) + LOG_VARIANCE_FLOOR
        return 0.5 * ((mean - observed).square() * (-log_variance).exp() + log_variance).mean()


class Heads:
    """The likelihood of several columns, which one decoder gives side by side."""

    def __init__(self, levels: list[list[float]], learn_variance: bool) -> None:
        self.heads = [Head(each, learn_variance) for each in levels]
        self.inputs = [head.inputs for head in self.heads]
        self.outputs = [head.outputs for head in self.heads]

    def loss(self, output: Tensor, observed: Tensor) -> Tensor:
        if not self.heads:
            return output.new_zeros(())
        parts = zip(
            self.heads, output.split(self.outputs, 1), observed.split(self.inputs, 1), strict=True
        )
        return torch.stack([head.loss(*pair) for head, *pair in parts]).sum()


def _key(columns: Array) -> Array:
    """One number a row: the value itself, or which of a category's indicators is on. Scaling
    leaves an indicator above zero where it is on, and nowhere else."""
    if columns.shape[1] == 1:
        return columns[:, 0]
    return (columns > 0) @ np.arange(1.0, columns.shape[1] + 1)
