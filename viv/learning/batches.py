"""Batches from rows that stay on the device. A DataLoader would take longer than a step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


class Rows:
    """Columns of equal length. A batch is consecutive rows, reshuffled after each pass."""

    def __init__(self, columns: list[Tensor], batch_size: int) -> None:
        self.columns, self.batch_size = columns, min(batch_size, len(columns[0]))
        self.order, self.cursor = torch.arange(len(self)), 0

    def __len__(self) -> int:
        return len(self.columns[0])

    def draw(self) -> list[Tensor]:
        if self.cursor + self.batch_size > len(self):
            self._shuffle(torch.randperm(len(self)))
        self.cursor += self.batch_size
        return [column[self.cursor - self.batch_size : self.cursor] for column in self.columns]

    def position(self) -> dict[str, Any]:
        """Enough to go on with the same batches, and none of the data."""
        return {"order": self.order, "cursor": self.cursor}

    def seek(self, position: dict[str, Any]) -> None:
        """For rows that have not been shuffled yet."""
        self._shuffle(position["order"])
        self.cursor = position["cursor"]

    def _shuffle(self, order: Tensor) -> None:
        self.columns = [each.index_select(0, order.to(each.device)) for each in self.columns]
        self.order, self.cursor = self.order[order], 0


@dataclass(frozen=True)
class Loader:
    """What Lightning takes for a data loader."""

    draw: Callable[[], Any]
    length: int

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return (self.draw() for _ in range(self.length))
