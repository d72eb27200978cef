"""Faults of the machine, as opposed to those of a cell or of the input. They stop a command."""

import errno
import os

from mlflow.exceptions import MlflowException
from sqlalchemy.exc import DBAPIError

DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EIO)
GO_ON = "Finished cells are kept, and the same command goes on from here."


def machine_fault(error: BaseException) -> str | None:
    """One line for the user, if the error is such a fault."""
    if isinstance(error, OSError) and error.errno in DISK:
        return f"{error.filename or 'A file'} cannot be used: {error.strerror}. {GO_ON}"
    if not isinstance(error, MlflowException | DBAPIError):
        return None
    text = str(error)
    if "API request to" in text and "failed with error code" not in text:
        return f"The MLflow server at {_server()} does not answer. {GO_ON}"
    if "disk is full" in text:
        return f"The MLflow database cannot grow, since the disk is full. {GO_ON}"
    if "malformed" in text or "not a database" in text:
        return (
            "The MLflow database is damaged, and was left as it is. Restore mlflow.db from a "
            "backup, or move it away to start anew."
        )
    return f"The MLflow store failed: {text.splitlines()[0][:200]}. {GO_ON}"


def _server() -> str:
    """Without any password in its address."""
    return os.environ.get("MLFLOW_TRACKING_URI", "").rpartition("@")[2]
