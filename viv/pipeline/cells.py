"""From composed configs to checked cells: one data set, generator, backbone and seed each."""

import hashlib
import json
import sys
from dataclasses import dataclass, fields
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import yaml
from hydra.utils import get_class
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from viv.backbones import Backbone
from viv.data import Benchmark, Replication
from viv.errors import InputError
from viv.generators import Generator
from viv.learning.training import Accelerator
from viv.settings import Configurable, Count, Seed, Text

ROLES = {"dataset": Configurable, "generator": Generator, "backbone": Backbone}
LIBRARIES = (
    "viv-iv",
    "torch",
    "pytorch-lightning",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "linearmodels",
    "hydra-core",
    "mlflow",
)
Job = tuple[dict[str, Any], dict[str, str], list[str]]


@dataclass(kw_only=True, eq=False)
class Options(Configurable):
    """The top-level keys of conf/config.yaml."""

    seed: Seed
    output_dir: Text
    accelerator: Accelerator
    workers: Count | None
    redo: bool
    task: Literal["run", "report", "ui"]

    @property
    def folder(self) -> Path:
        return Path(self.output_dir).expanduser().resolve()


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


def plan(jobs: list[Job]) -> tuple[Options, list[Cell]]:
    """Check every job before anything runs."""
    cells, shared = [], []
    for config, choices, overrides in jobs:
        config = _resolved(config)
        options = Options.checked(
            {key: value for key, value in config.items() if key not in (*ROLES, "preset")}
        )
        shared.append(options.settings() | {"seed": 0})
        if swept := [key for key in shared[0] if shared[0][key] != shared[-1][key]]:
            raise InputError(f"{swept[0]} cannot be swept. Run the command once for each value.")
        parts = {
            role: _part(
                role,
                json.dumps(
                    [
                        config[role],
                        config["preset"],
                        options.accelerator,
                        choices["dataset"],
                        choices[role],
                    ]
                ),
            )
            for role in ROLES
        }
        changed = sorted(
            each.lstrip("+")
            for each in overrides
            if "." in each.partition("=")[0] or each == "accelerator=cuda"
        )
        cells.append(
            Cell(**parts, seed=options.seed, preset=choices["preset"], variant=" ".join(changed))
        )
    return options, cells


def keyed(cells: list[Cell]) -> list[Keyed]:
    """Draw each data set once, which also shows early if one is missing."""
    drawn: dict[tuple[str, int], tuple[str, int]] = {}
    result = {}
    for cell in cells:
        if (draw := (cell.dataset.identity, cell.seed)) not in drawn:
            data = cell.data()
            drawn[draw] = _content(data), data.train.sample.x.shape[1]
        content, covariates = drawn[draw]
        cell.generator.cls.require_covariates(covariates)
        each = Keyed(cell, digest(draw, content, cell.generator.identity))
        result[each.key] = each
    return list(result.values())


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


@cache
def versions() -> dict[str, str]:
    return {"python": sys.version.split()[0]} | {name: version(name) for name in LIBRARIES}


def _resolved(config: dict[str, Any]) -> Any:
    text = repr(config)
    if "${" not in text and "???" not in text:
        return config
    try:
        return OmegaConf.to_container(OmegaConf.create(config), resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} must be given.") from None
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from None


@cache
def _part(role: str, description: str) -> Part:
    node, preset, accelerator, dataset, name = json.loads(description)
    target = node.pop("_target_", None)
    try:
        cls = get_class(target)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{role}={name}: cannot import _target_ {target!r} ({error.__cause__ or error}). Is "
            "its folder on PYTHONPATH?"
        ) from None
    if not issubclass(cls, ROLES[role]):
        raise InputError(f"{role}={name}: {target} is not a {ROLES[role].__name__}.")
    if "seed" in node:
        raise InputError(f"{role}.seed cannot be set: seed=... serves the whole cell.")
    known = {field.name for field in fields(cls)}
    shared = preset.get("shared", {}) if name in preset.get(role, {}) else {}
    shared = {key: value for key, value in shared.items() if key in known}
    given = (
        shared | preset.get(role, {}).get(name, {}) | preset.get(dataset, {}).get(name, {}) | node
    )
    device = {"accelerator": accelerator} if "accelerator" in known else {}
    settings = cls.checked(device | given).settings()
    return Part(
        name, target, {key: value for key, value in settings.items() if key != "seed"}, given
    )


def _content(data: Replication) -> str:
    content = hashlib.sha256()
    for split in (data.train, data.test):
        for array in (*vars(split.sample).values(), split.truth.z, split.truth.paper_target):
            content.update(np.ascontiguousarray(array).tobytes())
    return content.hexdigest()


@cache
def source_digest(top_level: str) -> str:
    """A package's Python files, or a lone module and the files beside it, which it may import."""
    module = sys.modules[top_level]
    if hasattr(module, "__path__"):
        files = [file for folder in module.__path__ for file in Path(folder).rglob("*.py")]
    else:
        files = list(Path(str(module.__file__)).parent.glob("*.py"))
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)])
