"""From objects to records and back.

Loading imports nothing that the file names. It can only rebuild subclasses of `Storable` that
the program has already defined.
"""

import dataclasses
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, ClassVar, Self

from viv.errors import InputError
from viv.storage import archive
from viv.storage.archive import PathLike, Record
from viv.storage.migrations import migrate

# Every definition of each tag, oldest first. Running a notebook's cell again adds one.
_DEFINITIONS: defaultdict[str, list[type[Storable]]] = defaultdict(list)


class Storable:
    """An object whose attributes are plain values, arrays, tables or other storables.

    `class Thing(Storable, tag="thing")` declares a part of the format. Its fields are those of
    its dataclass, and those that it and its bases name in `stored`. A file holds exactly these.

    A class that declares no tag goes by its module and name, and all its attributes are saved.
    """

    stored: ClassVar[str] = ""
    _tag: ClassVar[str]
    _declared: ClassVar[bool]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        cls._tag, cls._declared = tag or _full_name(cls), tag is not None
        for earlier in _DEFINITIONS[cls._tag]:
            if _full_name(earlier) != _full_name(cls):
                raise InputError(f"The tag {tag!r} belongs to {_full_name(earlier)} already.")
        _DEFINITIONS[cls._tag].append(cls)

    @classmethod
    def declared_fields(cls) -> list[str]:
        own: list[str] = []
        if dataclasses.is_dataclass(cls):
            own = [field.name for field in dataclasses.fields(cls)]
        return own + " ".join(vars(base).get("stored", "") for base in cls.__mro__[::-1]).split()

    @classmethod
    def required_fields(cls, state: dict[str, Any]) -> list[str]:
        """Those without which `state` is damaged."""
        return cls.declared_fields()

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        restored = cls.__new__(cls)
        vars(restored).update(state)
        return restored

    def save(self, path: PathLike) -> None:
        """Write this object to `path`. `viv.load` reads it back."""
        write(self, path)


def write(value: Any, path: PathLike) -> None:
    archive.dump(value, path, _to_record)


def read(path: PathLike) -> Any:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        return archive.load(path, lambda record, version: _from_record(migrate(record, version)))
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except Exception as error:
        # Damage can surface as any error, in the archive, a migration or a constructor.
        raise InputError(f"{path} is damaged, or is not a file that viv saved.") from error


def _to_record(value: Any) -> Record:
    name = type(value).__name__
    if not isinstance(value, Storable):
        raise InputError(f"A {name} cannot be saved: keep fitted state in arrays.")
    state = value.state()
    if value._declared:
        if extra := state.keys() - value.declared_fields():
            raise InputError(f"{name}.{min(extra)} cannot be saved: it is no declared field.")
        if missing := set(value.required_fields(state)) - state.keys():
            raise InputError(f"This {name} cannot be saved: it has no {min(missing)}.")
    return Record(value._tag, state)


def _from_record(record: Record) -> Storable:
    cls, state = _find(record.tag), archive.map_records(record.fields, _from_record)
    if cls._declared and (missing := set(cls.required_fields(state)) - state.keys()):
        raise ValueError(f"a {record.tag} lacks {min(missing)}")
    return cls.from_state(state)


def _find(tag: str) -> type[Storable]:
    """A class that goes by its name is also found after a move within its package."""
    tags = [tag] if tag in _DEFINITIONS else [t for t in _DEFINITIONS if _ends(t) == _ends(tag)]
    if not tags:
        raise InputError(
            f"The file holds a {tag}. Import that class before loading it. If there is no such "
            "class, the file is damaged."
        )
    if len(tags) > 1:
        raise InputError(f"The file holds a {tag}, which may be any of {', '.join(tags)}.")
    definitions = _DEFINITIONS[tags[0]]
    if len(definitions) > 1:
        warnings.warn(f"{tag} was defined more than once. The newest is used.", stacklevel=2)
    return definitions[-1]


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _ends(tag: str) -> tuple[str, str]:
    """The package and the class of a full name."""
    return tag.partition(".")[0], tag.rpartition(".")[2]
