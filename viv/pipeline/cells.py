"""A cell: one data set, generator, backbone and seed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml
from hydra.utils import get_class, instantiate

from viv.data import Benchmark, Replication
from viv.pipeline.defaults import ROLES
from viv.pipeline.fingerprints import code_digest, digest

# What is set for a whole cell, though each method with a network holds its own copy.
CELL_WIDE = ("accelerator", "trainer")


@dataclass(frozen=True)
class Part:
    """A data set or a method.

    settings: all of them, as plain values. Those in `given` came from a config or the preset.
    changes: those that differ from the preset's, or from viv's own config of this name.
    """

    name: str
    target: str
    settings: dict[str, Any]
    given: dict[str, Any]
    changes: dict[str, Any]

    @cached_property
    def cls(self) -> Any:
        return get_class(self.target)

    def build(self, **extra: Any) -> Any:
        """Nested `_target_`s are made anew, so that no two fits share a callback."""
        return self.cls(**instantiated(self.given) | extra)

    @cached_property
    def identity(self) -> str:
        """Changes with the settings, and with the code and the libraries that the part runs."""
        targets = nested_targets(self.settings | {"_target_": self.target})
        if issubclass(self.cls, Benchmark):
            targets.append("viv.evaluation.metrics.score")
        return digest(self.name, self.target, self.settings, list(map(code_digest, targets)))


@dataclass(frozen=True)
class Cell:
    dataset: Part
    generator: Part
    backbone: Part
    seed: int
    preset: str

    @property
    def parts(self) -> dict[str, Part]:
        return {role: getattr(self, role) for role in ROLES}

    @property
    def params(self) -> dict[str, str]:
        params = {role: part.name for role, part in self.parts.items()}
        params |= {"seed": str(self.seed), "preset": self.preset}
        for role, part in self.parts.items():
            for key, value in (part.settings | flattened(part.settings)).items():
                params[f"{role}.{key}"] = text(value)
        return params

    @cached_property
    def changes(self) -> dict[str, str]:
        """These decide which table the cell belongs to."""
        networks = [part for part in self.parts.values() if "trainer" in part.settings]
        found = {}
        for role, part in self.parts.items():
            for key, value in part.changes.items():
                shared = key.startswith(CELL_WIDE) and all(
                    each.changes.get(key) == value for each in networks
                )
                found[key if shared else f"{role}.{key}"] = text(value)
        return dict(sorted(found.items()))

    @property
    def variant(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.changes.items())

    @property
    def label(self) -> str:
        names = "/".join(part.name for part in self.parts.values())
        preset = "" if self.preset == "default" else f"preset={self.preset}"
        variant = self.variant if self.is_benchmark else ""
        return " ".join(filter(None, [f"{names}/seed{self.seed}", preset, variant]))

    @property
    def is_benchmark(self) -> bool:
        return issubclass(self.dataset.cls, Benchmark)

    def config(self) -> str:
        parts = {
            role: {"_target_": part.target} | part.settings for role, part in self.parts.items()
        }
        return yaml.safe_dump(parts | {"seed": self.seed, "preset": self.preset}, sort_keys=False)

    def data(self) -> Replication:
        return self.dataset.build().replication(self.seed)


@dataclass(frozen=True)
class Keyed:
    """A cell with the key of its instrument, which includes the content of its data."""

    cell: Cell
    instrument: str

    @cached_property
    def key(self) -> str:
        return digest(self.instrument, self.cell.backbone.identity, self.cell.preset)


def instantiated(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: instantiate({"value": value}, _convert_="all")["value"]
        if nested_targets(value)
        else value
        for key, value in settings.items()
    }


def nested_targets(value: Any) -> list[str]:
    if isinstance(value, dict):
        own = [value["_target_"]] if "_target_" in value else []
        return own + nested_targets(list(value.values()))
    if isinstance(value, list):
        return [target for each in value for target in nested_targets(each)]
    return []


def flattened(settings: dict[str, Any]) -> dict[str, Any]:
    """With `trainer.max_epochs` and the like in place of `trainer`."""
    trainer = {f"trainer.{key}": value for key, value in settings.get("trainer", {}).items()}
    return {key: value for key, value in settings.items() if key != "trainer"} | trainer


def text(value: Any) -> str:
    """A setting in a label or a param. A nested `_target_` is written as a call."""
    if isinstance(value, dict) and "_target_" in value:
        arguments = [f"{key}={text(each)}" for key, each in value.items() if key != "_target_"]
        return f"{value['_target_'].rpartition('.')[2]}({', '.join(arguments)})"
    if isinstance(value, dict) and nested_targets(value):
        return f"{{{', '.join(f'{key}: {text(each)}' for key, each in value.items())}}}"
    if isinstance(value, list) and nested_targets(value):
        return f"[{', '.join(map(text, value))}]"
    return str(value)
