"""The file itself: a NumPy archive of plain arrays and one JSON manifest.

This module knows no class. An object is a `Record`, and nothing is ever unpickled.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viv.errors import InputError

FORMAT_VERSION = 2
PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Record:
    tag: str
    fields: dict[str, Any]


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


def dump(value: Any, path: PathLike, to_record: Callable[[Any], Record]) -> None:
    """`to_record` is asked about every value that is not plain."""
    arrays: dict[str, Any] = {}
    packed = _pack(value, arrays, to_record)
    manifest = {"version": FORMAT_VERSION, "sha256": _digest(packed, arrays), "object": packed}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)


def load(path: PathLike, from_record: Callable[[Record, int], Any]) -> Any:
    """`from_record` gets each outermost record, with the file's format version."""
    with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if archive.zip is None or archive.zip.testzip():
            raise ValueError("a checksum of the archive is wrong")
        arrays = dict(archive)
    manifest = json.loads(arrays.pop("manifest").tobytes())
    if (version := manifest["version"]) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade viv to open it."
        )
    if version != 1 and manifest["sha256"] != _digest(manifest["object"], arrays):
        raise ValueError("the content is not what was saved")
    return map_records(_unpack(manifest["object"], arrays), lambda each: from_record(each, version))


def map_records(value: Any, convert: Callable[[Record], Any]) -> Any:
    """A copy of `value` with each outermost record converted."""
    match value:
        case Record():
            return convert(value)
        case list() | tuple():
            return type(value)(map_records(item, convert) for item in value)
        case dict():
            return {key: map_records(item, convert) for key, item in value.items()}
    return value


def _digest(packed: Any, arrays: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(packed).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _pack(value: Any, arrays: dict[str, Any], to_record: Callable[[Any], Record]) -> Any:
    def pack(item: Any) -> Any:
        return _pack(item, arrays, to_record)

    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case np.ndarray() if value.dtype != object:
            arrays[name := f"array{len(arrays)}"] = value
            return {"array": name}
        case list():
            return [pack(item) for item in value]
        case tuple():
            return {"tuple": pack(list(value))}
        case dict():
            return {"dict": [pack([key, item]) for key, item in value.items()]}
        case pd.DataFrame():
            return {"table": pack(value.to_dict("list"))}
    record = to_record(value)
    return {"class": record.tag, "state": pack(record.fields)}


def _unpack(packed: Any, arrays: Mapping[str, Any]) -> Any:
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
        case {"class": str(tag), "state": {"dict": _} as fields}:
            return Record(tag, _unpack(fields, arrays))
        case dict():
            raise ValueError("the manifest holds an entry of no known kind")
    return packed
