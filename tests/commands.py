"""The command in a process group of its own, for tests that kill it."""

import multiprocessing
import os
import select
import signal
import time
from contextlib import contextmanager

from viv.pipeline.cli import main

# These imports take most of a short command's time, so the processes share them.
SERVER = multiprocessing.get_context("forkserver")
SERVER.set_forkserver_preload(
    ["viv.pipeline.app", "mlflow.store.tracking.sqlalchemy_store", "viv.generators.viv"]
)


@contextmanager
def running(folder, *arguments):
    """Yields the process and its output."""
    reader, writer = SERVER.Pipe(duplex=False)
    process = SERVER.Process(target=_run, args=(folder, list(arguments), writer))
    process.start()
    writer.close()
    try:
        with reader, open(reader.fileno(), closefd=False) as output:
            yield process, output
    finally:
        process.kill()
        process.join()


def rest_of(output, seconds):
    """The pipe must close in that time, which it does only when the workers have gone too."""
    closing = select.poll()
    closing.register(output, select.POLLHUP)
    assert closing.poll(1000 * seconds), "The command or one of its workers is still running."
    return output.read()


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def _run(folder, arguments, output):
    os.setsid()
    os.chdir(folder)
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    main(arguments)
