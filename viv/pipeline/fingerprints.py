"""Hashes of everything that a result depends on, so that a stale one is never reused."""

import ast
import hashlib
import json
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import numpy as np
from hydra.utils import get_object

from viv.data import Replication

NUMERICAL = ("torch", "pytorch-lightning", "numpy", "scipy", "pandas", "scikit-learn")
LIBRARIES = ("viv-iv", *NUMERICAL, "hydra-core", "mlflow")


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


@cache
def versions() -> dict[str, str]:
    return {"python": sys.version.split()[0]} | {name: version(name) for name in LIBRARIES}


def data_digest(data: Replication) -> str:
    content = hashlib.sha256()
    for split in (data.train, data.test):
        for array in (*vars(split.sample).values(), split.truth.z, split.truth.paper_target):
            content.update(np.ascontiguousarray(array).tobytes())
    return content.hexdigest()


@cache
def code_digest(target: str) -> str:
    """Of the numerical libraries' versions, and of the files that `target` is made of."""
    hashes = sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in source_files(target))
    return digest(hashes, [versions()[name] for name in NUMERICAL])


def source_files(target: str) -> set[Path]:
    """The module that defines `target`, and all that it imports, directly or not, from viv and
    from its own package or folder."""
    start = get_object(target).__module__
    top = start.partition(".")[0]
    if top.replace("_", "-") in NUMERICAL or not _file(start):
        return set()
    homes = [_home("viv"), _home(top)]
    files: dict[str, Path] = {}
    waiting = [start]
    while waiting:
        name = waiting.pop()
        if name not in files and _home(name.partition(".")[0]) in homes and (file := _file(name)):
            files[name] = file
            waiting += _imports(name, file)
    return set(files.values())


@cache
def _file(module: str) -> Path | None:
    try:
        spec = find_spec(module)
    except ImportError, ValueError:  # not a module, or an optional one that is absent
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@cache
def _home(top_level: str) -> Path | str:
    """A package's folder, or the folder that a lone module shares with its neighbours."""
    return file.parent if (file := _file(top_level)) else top_level


@cache
def _imports(module: str, file: Path) -> list[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    statements = _statements(ast.parse(file.read_bytes()))
    return [name for node in statements for name in _named(node, package)]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """At any depth. Most of a syntax tree is expressions, which cannot hold an import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from _statements(child)


def _named(node: ast.AST, package: str) -> Iterator[str]:
    """The modules that a statement imports. A package may hand out a class from another one."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield (base := resolve_name("." * node.level + (node.module or ""), package))
        loaded = sys.modules.get(base)
        if loaded is None or hasattr(loaded, "__path__"):
            for alias in node.names:
                yield f"{base}.{alias.name}"
                if origin := getattr(getattr(loaded, alias.name, None), "__module__", None):
                    yield origin
