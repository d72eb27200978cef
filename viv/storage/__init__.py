"""Saved files. docs/saved-files.md describes the format."""

from viv.storage.archive import FORMAT_VERSION, PathLike, replacing
from viv.storage.objects import Storable, read, write

__all__ = ["FORMAT_VERSION", "PathLike", "Storable", "read", "replacing", "write"]
