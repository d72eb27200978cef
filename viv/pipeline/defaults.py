"""The value of a setting that nobody gave: the constructor's, unless the preset has another.

The files in conf/ list each setting as `${default:name}`, so that Hydra can show and complete it
while the value stays in one place. Only resolving one imports the class.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.utils import get_class
from omegaconf import DictConfig, ListConfig, OmegaConf

from viv.errors import InputError

PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package, and a checkout beside it.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"
ROLES = ("dataset", "generator", "backbone")
Config = Mapping[str, Any]


def register_resolver() -> None:
    OmegaConf.register_new_resolver("default", _resolve, replace=True)


def is_default(key: str, value: Any) -> bool:
    """Whether a config's unresolved value leaves the setting alone."""
    return bool(value == f"${{default:{key}}}")


def target_class(node: Config) -> Any:
    target = node.get("_target_")
    try:
        return get_class(str(target))
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot import _target_ {target!r} ({error.__cause__ or error}). Is its folder on "
            "PYTHONPATH?"
        ) from None


def constructor_defaults(cls: Any) -> dict[str, Any]:
    found = {}
    for field in dataclasses.fields(cls):
        if field.default is not dataclasses.MISSING:
            found[field.name] = plain(field.default)
        elif field.default_factory is not dataclasses.MISSING:
            found[field.name] = plain(field.default_factory())
    return found


def from_preset(config: Config, role: str) -> dict[str, Any]:
    """A preset names classes, in lower case, and also applies to their subclasses."""
    preset, cls = config["preset"], target_class(config[role])
    if not (own := _entries(preset.get(role, {}), cls)):
        return {}
    known = constructor_defaults(cls)
    settings = {key: value for key, value in preset.get("shared", {}).items() if key in known}
    for methods in _entries(preset, target_class(config["dataset"])):
        own += _entries(methods, cls)
    return settings | {key: value for entry in own for key, value in entry.items()}


def from_top_level(config: Config, role: str) -> dict[str, Any]:
    """`accelerator` and `trainer`, for a method that has them."""
    known = constructor_defaults(target_class(config[role]))
    trainer = {key: value for key, value in config["trainer"].items() if value is not None}
    shared = {"accelerator": config["accelerator"], "trainer": trainer}
    return {key: value for key, value in shared.items() if key in known}


def plain(value: Any) -> Any:
    """A setting as a config would hold it. An object becomes its `_target_` and its fields."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case Mapping():
            return {str(key): plain(each) for key, each in value.items()}
        case list() | tuple() | ListConfig():
            return [plain(each) for each in value]
        case set() | frozenset():
            return sorted(map(plain, value), key=str)
    named = value if hasattr(value, "__qualname__") else type(value)
    target = {"_target_": f"{named.__module__}.{named.__qualname__}"}
    if named is value:
        return target
    if dataclasses.is_dataclass(value):
        return target | {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return target if type(value).__repr__ is object.__repr__ else str(value)


def _entries(by_class: Config, cls: type) -> list[Any]:
    """Those of the class and its bases, the most general first."""
    named = {key.replace("_", ""): value for key, value in by_class.items()}
    return [named[key] for base in cls.__mro__[::-1] if (key := base.__name__.lower()) in named]


def _resolve(key: str, *, _parent_: DictConfig, _root_: DictConfig) -> Any:
    config: Any = _root_
    role = next(role for role in ROLES if config[role] is _parent_)
    values = constructor_defaults(target_class(config[role]))
    value = (values | from_top_level(config, role) | from_preset(config, role)).get(key)
    return (
        OmegaConf.create(plain(value)) if isinstance(value, Mapping | list | ListConfig) else value
    )
