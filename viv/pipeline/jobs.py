"""What Hydra composed for one cell, as plain values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from viv.errors import InputError
from viv.pipeline.defaults import ROLES, is_default


@dataclass(frozen=True)
class Job:
    """`config` is resolved, and lacks the settings that were left at their defaults. `choices`
    has the name chosen in each config group."""

    config: dict[str, Any]
    choices: dict[str, str]


def job_of(config: DictConfig) -> Job:
    """The job that Hydra is running."""
    values = _given(config, resolve=False)
    if "${" in repr(values):
        values = _given(config, resolve=True)
    return Job(values, dict(HydraConfig.get().runtime.choices))


def jobs_over_seeds(config: DictConfig, seeds: list[Any]) -> Iterator[Job]:
    """Hydra applies `seed=...` to the finished config, so one composition serves every seed."""
    HydraConfig.instance().set_config(config)
    values, choices = _given(config, resolve=False), dict(HydraConfig.get().runtime.choices)
    interpolated = "${" in repr(values)
    for seed in seeds:
        if interpolated:
            with open_dict(config):
                config.seed = seed
            yield job_of(config)
        else:
            yield Job(values | {"seed": seed}, choices)


def _given(config: DictConfig, resolve: bool) -> dict[str, Any]:
    task = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    raw: Any = OmegaConf.to_container(task)
    try:
        values: Any = OmegaConf.to_container(task, resolve=True) if resolve else raw
    except OmegaConfBaseException as error:
        raise InputError(str(error).splitlines()[0]) from None
    if lacking := [role for role in ROLES if not isinstance(values.get(role), dict)]:
        raise InputError(f"{lacking[0]} must be chosen.")
    for role in ROLES:
        unresolved = raw[role] if isinstance(raw[role], dict) else {}
        values[role] = {
            key: value
            for key, value in values[role].items()
            if not is_default(key, unresolved.get(key))
        }
    return values
