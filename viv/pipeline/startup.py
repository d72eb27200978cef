"""The slow imports, made only when a command has work to do."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def importing() -> Iterator[None]:
    """The garbage collector would spend a quarter of this time on objects that never die."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
        if len(sys.modules) > modules:
            gc.freeze()
    finally:
        gc.enable()


@atexit.register
def _end_quietly() -> None:
    """Frozen objects are never freed, and torch's compiler lists its own as leaks at the very end.
    Freeing them would take seconds. The command's messages and tracebacks are out by now."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def import_libraries() -> None:
    """The store's code is loaded here so that forked workers need not each load it. torch waits
    until a cell is planned that needs it."""
    with importing():
        import_module("viv.pipeline.app")
        import_module("mlflow.store.tracking.sqlalchemy_store")
