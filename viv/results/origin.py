"""What a result was made from, so that a page that is passed on can be traced."""

import os
from dataclasses import MISSING, fields
from datetime import date
from pathlib import Path
from typing import Any

from viv import __version__
from viv.settings import Configurable


def describe_origin(source: Any, settings: dict[str, Any], seed: int) -> dict[str, str]:
    """A file goes by its name alone, since its folder may say more than a reader should know."""
    if isinstance(source, str | os.PathLike):
        data = Path(source).name
    else:
        data = f"a {type(source).__module__.partition('.')[0]} table"
    return {
        "Data": data,
        "Settings": ", ".join(f"{name}={_text(value)}" for name, value in settings.items()),
        "Seed": str(seed),
        "Made": f"by viv {__version__} on {date.today().isoformat()}",
    }


def _text(value: Any) -> str:
    """A method is written as a call, with the settings that are not its defaults."""
    if not isinstance(value, Configurable):
        return str(value)
    changed = [
        f"{each.name}={getattr(value, each.name)}"
        for each in fields(value)
        if each.default is not MISSING and getattr(value, each.name) != each.default
    ]
    return f"{type(value).__name__}({', '.join(changed)})"
