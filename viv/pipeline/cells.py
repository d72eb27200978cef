"""A cell: one data set, generator, backbone and seed."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from hydra.utils import get_class

from viv.backbones import Backbone
from viv.data import Benchmark, Replication
from viv.generators import Generator
from viv.pipeline.fingerprints import digest, source_digest, versions
from viv.settings import Configurable

ROLES = {"dataset": Configurable, "generator": Generator, "backbone": Backbone}


@dataclass(frozen=True)
class Part:
    """A data set or a method: its name, its class, all its settings, and those that were set."""

    name: str
    target: str
    settings: dict[str, Any]
    given: dict[str, Any]

    @cached_property
    def cls(self) -> Any:
        return get_class(self.target)

    def build(self, **extra: Any) -> Any:
        return self.cls(**self.settings | extra)

    @cached_property
    def identity(self) -> str:
        """Changes with the settings, with viv's code and with the code that defines the class."""
        return digest(
            self.name,
            self.target,
            self.settings,
            versions(),
            source_digest("viv"),
            source_digest(self.target.partition(".")[0]),
        )


@dataclass(frozen=True)
class Cell:
    """`variant` lists the settings changed on the command line, which get tables of their own."""

    dataset: Part
    generator: Part
    backbone: Part
    seed: int
    preset: str
    variant: str

    @property
    def parts(self) -> dict[str, Part]:
        return {role: getattr(self, role) for role in ROLES}

    @property
    def params(self) -> dict[str, Any]:
        names = {role: part.name for role, part in self.parts.items()}
        given = {
            f"{role}.{key}": value
            for role, part in self.parts.items()
            for key, value in part.given.items()
        }
        return names | {"seed": self.seed, "preset": self.preset} | given

    @property
    def label(self) -> str:
        return f"{self.dataset.name}/{self.generator.name}/{self.backbone.name}/seed{self.seed}"

    @property
    def is_benchmark(self) -> bool:
        return issubclass(self.dataset.cls, Benchmark)

    def config(self) -> str:
        parts = {
            role: {"_target_": part.target} | part.settings for role, part in self.parts.items()
        }
        return yaml.safe_dump(
            json.loads(json.dumps(parts | {"seed": self.seed, "preset": self.preset})),
            sort_keys=False,
        )

    def data(self) -> Replication:
        return self.dataset.build().replication(self.seed)


@dataclass(frozen=True)
class Keyed:
    """A cell with the key of its instrument, which includes the content of its data."""

    cell: Cell
    instrument: str

    @cached_property
    def key(self) -> str:
        return digest(
            self.instrument, self.cell.backbone.identity, self.cell.preset, self.cell.variant
        )
