"""From composed configs to checked cells."""

import json
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

from hydra.utils import get_class
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from viv.errors import InputError
from viv.learning.training import Accelerator
from viv.pipeline.cells import ROLES, Cell, Keyed, Part
from viv.pipeline.fingerprints import data_digest, digest
from viv.settings import Configurable, Count, Seed, Text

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
    drawn: dict[tuple[str, int], str] = {}
    result = {}
    for cell in cells:
        if (draw := (cell.dataset.identity, cell.seed)) not in drawn:
            drawn[draw] = data_digest(cell.data())
        each = Keyed(cell, digest(draw, drawn[draw], cell.generator.identity))
        result[each.key] = each
    return list(result.values())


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
