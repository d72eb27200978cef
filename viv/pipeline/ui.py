"""`task=ui`: the MLflow UI, on loopback. MLFLOW_PORT changes its port."""

import os
import socket
import subprocess
import sys
import time
import webbrowser

import requests

from viv.errors import InputError
from viv.pipeline.store import Store
from viv.pipeline.terminal import say

HOST = "127.0.0.1"
# Without the first two, the server starts 17 processes.
LEAN = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PYTHONWARNINGS": "ignore",
}


def serve(store: Store) -> None:
    if store.artifacts is None:
        say(f"The runs are on the server at {store.uri}.")
        return
    port = _free_port(os.environ.get("MLFLOW_PORT", "5000"))
    command = [sys.executable, "-m", "mlflow", "server", "--host", HOST, "--workers", "1"]
    command += ["--backend-store-uri", store.uri, "--artifacts-destination", store.artifacts]
    command += ["--uvicorn-opts", "--log-level warning"]
    say("Starting the MLflow UI...")
    with subprocess.Popen(command, env=os.environ | LEAN) as server:
        try:
            while not _answers(port):
                if server.poll() is not None:
                    raise InputError("The MLflow server stopped before it was ready.")
                time.sleep(0.2)
            page = f"experiments/{store.experiment}/runs?workflowType=machine_learning"
            say(f"The MLflow UI is ready: http://{HOST}:{port}/#/{page}\nCtrl-C stops it.")
            if sys.stdout.isatty() and (sys.platform != "linux" or "DISPLAY" in os.environ):
                webbrowser.open(f"http://{HOST}:{port}/#/{page}")
            server.wait()
        except KeyboardInterrupt:
            return
        finally:
            server.terminate()


def _free_port(text: str) -> int:
    try:
        socket.create_server((HOST, int(text))).close()
    except (OSError, OverflowError, ValueError) as error:
        raise InputError(f"Port {text} cannot be used ({error}). Set MLFLOW_PORT.") from None
    return int(text)


def _answers(port: int) -> bool:
    with requests.Session() as session:
        session.trust_env = False  # no proxy stands between two local processes
        try:
            return session.get(f"http://{HOST}:{port}/health", timeout=2).ok
        except requests.RequestException:
            return False
