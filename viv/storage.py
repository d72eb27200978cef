"""Saved files: a NumPy archive of plain arrays and one JSON manifest.

Loading unpickles nothing and imports nothing that the file names. It can only rebuild
subclasses of `Storable` that the program has already defined.
"""

import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from viv.errors import InputError

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]


class Storable:
    """An object whose attributes are plain values, arrays, tables or other storables."""

    classes: ClassVar[dict[str, type["Storable"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Storable.classes[cls.stored_name()] = cls

    @classmethod
    def stored_name(cls) -> str:
        """Package and class only, so that moving a class between modules breaks no file."""
        return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        restored = cls.__new__(cls)
        vars(restored).update(state)
        return restored

    def save(self, path: PathLike) -> None:
        """Write this object to `path`. `viv.load` reads it back."""
        arrays: dict[str, Any] = {}
        manifest = json.dumps({"version": FORMAT_VERSION, "object": _pack(self, arrays)})
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, manifest=np.frombuffer(manifest.encode(), np.uint8), **arrays)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch name that takes the place of `path` only if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike) -> Any:
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            manifest = json.loads(arrays["manifest"].tobytes())
            if manifest["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {manifest['version']}, and this release reads "
                    f"up to {FORMAT_VERSION}. Upgrade viv to open it."
                )
            return _unpack(manifest["object"], arrays)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not a file that viv saved.") from error


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype != object:
            arrays[name := f"array{len(arrays)}"] = value
            return {"array": name}
        case list():
            return [_pack(item, arrays) for item in value]
        case tuple():
            return {"tuple": _pack(list(value), arrays)}
        case dict():
            return {"dict": [_pack([key, item], arrays) for key, item in value.items()]}
        case pd.DataFrame():
            return {"table": _pack(value.to_dict("list"), arrays)}
        case Storable():
            return {"class": value.stored_name(), "state": _pack(value.state(), arrays)}
    raise InputError(f"A {type(value).__name__} cannot be saved: keep fitted state in arrays.")


def _unpack(packed: Any, arrays: Any) -> Any:
    match packed:
        case list():
            return [_unpack(item, arrays) for item in packed]
        case {"array": name}:
            return arrays[name]
        case {"tuple": items}:
            return tuple(_unpack(items, arrays))
        case {"dict": pairs}:
            return dict(_unpack(pairs, arrays))
        case {"table": columns}:
            return pd.DataFrame(_unpack(columns, arrays))
        case {"class": name, "state": state}:
            if name not in Storable.classes:
                raise InputError(f"The file holds a {name}. Import that class before loading it.")
            return Storable.classes[name].from_state(_unpack(state, arrays))
    return packed
