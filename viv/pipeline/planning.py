"""From jobs to checked cells, before anything runs."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from hydra.errors import InstantiationException

from viv.backbones import Backbone
from viv.errors import InputError, Unavailable
from viv.generators import Generator
from viv.pipeline import defaults
from viv.pipeline.cells import Cell, Keyed, Part, flattened, instantiated, nested_targets
from viv.pipeline.defaults import CONF, ROLES
from viv.pipeline.fingerprints import data_digest, digest
from viv.pipeline.jobs import Job
from viv.pipeline.startup import importing
from viv.settings import Accelerator, Configurable, Count, Seed, Text

BASES = {"dataset": Configurable, "generator": Generator, "backbone": Backbone}
OF_THE_CELL = ("seed", "accelerator", "trainer")


@dataclass(kw_only=True, eq=False)
class Options(Configurable):
    """The top-level keys of conf/config.yaml."""

    seed: Seed
    output_dir: Text
    accelerator: Accelerator
    trainer: dict[str, Any]
    objective: Text
    workers: Count | None
    redo: bool
    task: Literal["run", "report", "ui"]

    @property
    def folder(self) -> Path:
        return Path(self.output_dir).expanduser().resolve()


@dataclass
class Plan:
    """`notes` tell of what the sweep leaves out."""

    options: Options
    cells: list[Cell] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


@importing()
def plan(jobs: list[Job]) -> Plan:
    """In a sweep, a method runs without a setting that only other methods have, and a data set
    that cannot be had is left out."""
    if not jobs:
        raise InputError("The sweep has no cells.")
    found = Plan(_options(jobs))
    if found.options.task != "run":
        return found
    known, unavailable = _known_settings(jobs), None
    for job in jobs:
        config = dict(job.config)
        for role in ROLES:
            foreign = config[role].keys() & known[role] - _names(config[role]["_target_"])
            config[role] = {key: value for key, value in config[role].items() if key not in foreign}
            for key in sorted(foreign):
                found.note(f"{job.choices[role]} has no setting {key}, and runs without it.")
        described = json.dumps({key: value for key, value in config.items() if key != "seed"})
        try:
            parts = {role: _part(role, job.choices[role], described) for role in ROLES}
        except Unavailable as error:
            unavailable = error
            found.note(f"dataset={job.choices['dataset']} is left out. {error}")
        else:
            found.cells.append(Cell(**parts, seed=config["seed"], preset=job.choices["preset"]))
    if unavailable and not found.cells:
        raise unavailable
    return found


def keyed(found: Plan) -> list[Keyed]:
    """Draw each data set once, which also shows early if one is missing."""
    drawn: dict[tuple[str, int], str] = {}
    unavailable: dict[str, Unavailable] = {}
    result = {}
    for cell in found.cells:
        draw = cell.dataset.identity, cell.seed
        if draw not in drawn and draw[0] not in unavailable:
            try:
                drawn[draw] = data_digest(cell.data())
            except Unavailable as error:
                unavailable[draw[0]] = error
                found.note(f"dataset={cell.dataset.name} is left out. {error}")
        if draw in drawn:
            each = Keyed(cell, digest(draw, drawn[draw], cell.generator.identity))
            result[each.key] = each
    if not result:
        raise next(iter(unavailable.values()))
    return list(result.values())


def _options(jobs: list[Job]) -> Options:
    every = [
        Options.checked({k: v for k, v in job.config.items() if k not in (*ROLES, "preset")})
        for job in jobs
    ]
    for key in every[0].settings().keys() - OF_THE_CELL:
        if any(getattr(each, key) != getattr(every[0], key) for each in every):
            raise InputError(f"{key} cannot be swept. Run the command once for each value.")
    return every[0]


def _known_settings(jobs: list[Job]) -> dict[str, set[str]]:
    """For each role, the settings of every class in the sweep."""
    known = defaultdict(set)
    for job in jobs:
        for role in ROLES:
            target = job.config[role].get("_target_")
            if not issubclass(_class(target), BASES[role]):
                raise InputError(
                    f"{role}={job.choices[role]}: {target} is not a {BASES[role].__name__}."
                )
            known[role].update(_names(target))
    return known


@cache
def _class(target: str) -> Any:
    return defaults.target_class({"_target_": target})


def _names(target: str) -> set[str]:
    return {each.name for each in fields(_class(target))}


@cache
def _part(role: str, name: str, described: str) -> Part:
    config = json.loads(described)
    node, cls = dict(config[role]), _class(config[role]["_target_"])
    target = node.pop("_target_")
    if "seed" in node:
        raise InputError(f"{role}.seed cannot be set: seed=... serves the whole cell.")
    if missing := [key for key, value in node.items() if value == "???"]:
        error = Unavailable if role == "dataset" else InputError
        raise error(f"{role}.{missing[0]} must be given.")
    preset, shared = defaults.from_preset(config, role), _from_top_level(config, role)
    given = shared | preset | node
    if "trainer" in shared and isinstance(given["trainer"], dict):
        given["trainer"] = shared["trainer"] | given["trainer"]
    settings = _checked(cls, given)
    usual = {"_target_": target} | defaults.constructor_defaults(cls) | preset | _ours(role, name)
    changes = {
        key: value
        for key, value in flattened({"_target_": target} | settings).items()
        if key not in usual or usual[key] != value
    }
    return Part(name, target, settings, given, changes)


def _from_top_level(config: dict[str, Any], role: str) -> dict[str, Any]:
    """A checkpoint goes to the method that wrote it."""
    shared = defaults.from_top_level(config, role)
    if path := shared.get("trainer", {}).get("ckpt_path"):
        backbone = _class(config["backbone"]["_target_"])
        of_backbone = hasattr(backbone, "wrote") and backbone.wrote(path)
        if of_backbone != (role == "backbone"):
            del shared["trainer"]["ckpt_path"]
            if not of_backbone and "trainer" not in _names(config["generator"]["_target_"]):
                raise InputError(f"{path} is a checkpoint of neither method of this cell.")
    return shared


def _checked(cls: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Every setting but the seed. One with a nested `_target_` stays as it was written."""
    try:
        settings = cls.checked(instantiated(given)).settings()
    except InstantiationException as error:
        raise InputError(" ".join(str(error).splitlines()[:2])) from None
    return {
        key: given[key] if nested_targets(given.get(key)) else defaults.plain(value)
        for key, value in settings.items()
        if key != "seed"
    }


@cache
def _ours(role: str, name: str) -> dict[str, Any]:
    """What viv's own config of this name sets, such as the shape of `dataset=abs`."""
    path = CONF / role / f"{name}.yaml"
    content = yaml.safe_load(path.read_text("utf-8")) if path.is_file() else {}
    return {key: value for key, value in content.items() if not defaults.is_default(key, value)}
