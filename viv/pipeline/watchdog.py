"""A small process that outlives a command, and closes its runs if it was killed outright."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The seconds that a killed command's workers may take to follow it.
PATIENCE = 2


@contextmanager
def watched(folder: Path) -> Iterator[None]:
    """Enter this before starting workers. It imports nothing heavy unless it is needed."""
    with subprocess.Popen(
        [sys.executable, "-P", __file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


if __name__ == "__main__":
    sys.stdin.read()  # returns when the command has gone
    from viv.pipeline.store import Store

    if (output := Path(sys.argv[1])).is_dir():
        Store(output).close_orphans(PATIENCE)
