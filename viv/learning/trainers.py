"""From a method's `trainer` setting to Lightning's Trainer."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pytorch_lightning as pl
import torch
from pytorch_lightning import callbacks as hooks
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from viv.errors import InputError, unknown

ARGUMENTS = [*inspect.signature(pl.Trainer).parameters, "ckpt_path"]
# Each is off unless such a callback is given, so that a fit writes and prints nothing.
SWITCHES = {
    "enable_checkpointing": hooks.Checkpoint,
    "enable_progress_bar": hooks.ProgressBar,
    "enable_model_summary": hooks.ModelSummary,
}
NOT_PLAIN = ("callbacks", "logger", "plugins", "profiler", "ckpt_path", *SWITCHES)
ANNOUNCERS = (
    "pytorch_lightning.utilities.rank_zero",
    "pytorch_lightning.accelerators.cuda",
    "lightning_fabric.utilities.rank_zero",
)
_UNUSED_STATES: WeakKeyDictionary[pl.Callback, dict[str, Any]] = WeakKeyDictionary()


def check_arguments(arguments: dict[str, Any]) -> None:
    if strange := [key for key in arguments if key not in ARGUMENTS]:
        raise unknown("trainer argument", strange[0], ARGUMENTS)
    if strange := [each for each in _callbacks(arguments) if not isinstance(each, pl.Callback)]:
        raise InputError(f"{strange[0]!r} is not a Lightning callback.")
    if path := arguments.get("ckpt_path"):
        _require_file(path)


def plain_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """The numbers and words that shape a fit, without what watches, writes or resumes it."""
    return {
        key: value
        for key, value in arguments.items()
        if key not in NOT_PLAIN and isinstance(value, int | float | str)
    }


def trained_network(checkpoint: str) -> tuple[str, str]:
    """The class of the method that wrote a checkpoint, and the name of its network."""
    _require_file(checkpoint)
    try:
        return torch.load(checkpoint, "cpu", weights_only=True)["viv_network"]
    except Exception as error:
        raise InputError(f"{checkpoint} is damaged, or is no checkpoint that viv wrote.") from error


def new_trainer(arguments: dict[str, Any], recipe: pl.Callback, **defaults: Any) -> pl.Trainer:
    callbacks = _callbacks(arguments)
    for callback in callbacks:
        _forget_other_networks(callback)
    defaults |= {
        switch: any(isinstance(each, kind) for each in callbacks)
        for switch, kind in SWITCHES.items()
    }
    defaults |= {"devices": 1, "logger": False, "num_sanity_val_steps": 0}
    # This environment keeps Lightning from taking over the signals of a Slurm job.
    defaults["plugins"] = [LightningEnvironment()]
    given = {key: value for key, value in arguments.items() if key != "ckpt_path"}
    given["callbacks"] = [recipe, *callbacks]
    trainer = pl.Trainer(**defaults | given)
    if trainer.world_size > 1:
        raise InputError("A method trains on one device. Spread a sweep's cells instead.")
    return trainer


def _require_file(checkpoint: str) -> None:
    if not Path(checkpoint).is_file():
        raise InputError(f"There is no checkpoint {checkpoint}.")


def _callbacks(arguments: dict[str, Any]) -> list[Any]:
    """One callback, a list, or a mapping by name as Hydra projects write them."""
    given = arguments.get("callbacks") or []
    if isinstance(given, Mapping):
        return list(given.values())
    return list(given) if isinstance(given, list | tuple) else [given]


def _forget_other_networks(callback: pl.Callback) -> None:
    """One network's best loss says nothing of the next one's. `last.ckpt` stays the newest."""
    if isinstance(callback, hooks.EarlyStopping):
        callback.load_state_dict(_UNUSED_STATES.setdefault(callback, callback.state_dict()))
    elif isinstance(callback, hooks.ModelCheckpoint):
        callback.best_k_models, callback.best_model_path = {}, ""


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Silence Lightning's announcements, and give the signals that it swallows their meaning."""
    levels = {logger: logger.level for logger in map(logging.getLogger, ANNOUNCERS)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    except MisconfigurationException as error:
        raise InputError(f"Lightning refuses these trainer settings. {error}") from None
    except SIGTERMException:
        raise SystemExit(143) from None
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
