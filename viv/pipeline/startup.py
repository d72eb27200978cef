"""The slow imports, made only when a command has work to do."""

import gc
from functools import cache
from importlib import import_module


@cache
def import_libraries() -> None:
    """The garbage collector would spend a quarter of this time on objects that never die. The
    store's code is loaded here so that forked workers need not each load it."""
    gc.disable()
    try:
        import_module("viv.pipeline.app")
        import_module("mlflow.store.tracking.sqlalchemy_store")
        gc.freeze()
    finally:
        gc.enable()
