"""Hashes of everything that a result depends on, so that a stale one is never reused."""

import hashlib
import json
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from viv.data import Replication

LIBRARIES = (
    "viv-iv",
    "torch",
    "pytorch-lightning",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "pyfixest",
    "hydra-core",
    "mlflow",
)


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
def source_digest(top_level: str) -> str:
    """A package's Python files, or a lone module and the files beside it, which it may import."""
    module = sys.modules[top_level]
    if hasattr(module, "__path__"):
        files = [file for folder in module.__path__ for file in Path(folder).rglob("*.py")]
    else:
        files = list(Path(str(module.__file__)).parent.glob("*.py"))
    return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in sorted(files)])
