"""Causal effects when the treatment is confounded and nobody has an instrument."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from viv.errors import FitError, InputError

if TYPE_CHECKING:
    from viv.api import Result, estimate, load

__all__ = ["FitError", "InputError", "Result", "estimate", "load"]
__version__ = version("viv-iv")


def __getattr__(name: str) -> Any:
    # These need pandas and SciPy; `viv --help` must not wait for them.
    if name in __all__:
        return getattr(import_module("viv.api"), name)
    raise AttributeError(f"module 'viv' has no attribute {name!r}")
