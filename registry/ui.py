"""MLflow's own pages, over this home's store."""

import os
import socket
import sys

from modelyard.errors import UserError
from modelyard.registry import store
from modelyard.words import tell

HOST = "127.0.0.1"


def serve_ui(port: int) -> None:
    """Become MLflow's server process, so that signals reach it and nothing is left behind."""
    if store.tracking_uri().startswith("http"):
        tell(f"Runs are recorded on a shared server. Open {store.place()}")
        return
    if not store.exists():
        raise UserError(store.place(), "Nothing has been recorded here yet.", "Run a job first, or set MODELYARD_HOME.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(f"port {port}", f"{os.strerror(error.errno or 0)}.", "Choose another with --port.") from None
    tell(f"MLflow's pages will be at http://{HOST}:{port} in a few seconds. Ctrl-C stops them.")
    # By default the server starts several workers and a job runner, which take 3 GB.
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_BACKEND_STORE_URI": store.tracking_uri()}
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--uvicorn-opts", "--log-level warning"]
    options += ["--no-serve-artifacts", "--default-artifact-root", str(store.artifact_root())]
    os.execve(sys.executable, [sys.executable, "-P", "-m", "mlflow", "server", *options], os.environ | settings)
