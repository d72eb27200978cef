"""Long-lived local worker processes, which never outlive the sweep."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

from joblib import cpu_count


@contextmanager
def pool(workers: int | None, cells: int) -> Iterator[tuple[ProcessPoolExecutor | None, int]]:
    """Yields the pool and its size. One worker needs no pool.

    Enter this before opening the store: forking saves each worker seconds of imports, but a
    database connection must not cross a fork.
    """
    size = min(workers or cpu_count(), cells)
    if size <= 1:
        yield None, 1
        return
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    executor = ProcessPoolExecutor(size, context, _follow_parent)
    try:
        executor.submit(int).result()
        yield executor, size
    except BaseException:
        for child in multiprocessing.active_children():
            child.kill()
            child.join()
        raise
    finally:
        executor.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it was killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
