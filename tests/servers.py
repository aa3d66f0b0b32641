"""Real servers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Waited too long."
        time.sleep(pause)


@contextlib.contextmanager
def serving(*command, **environment):
    with running(*command, **environment) as (address, _):
        yield address


@contextlib.contextmanager
def running(*command, **environment):
    """Runs the command with `--port` added, and gives its address and its process once it listens."""
    port = free_port()
    process = subprocess.Popen(
        [*map(str, command), "--port", str(port)], env=os.environ | environment, start_new_session=True
    )

    def listens():
        assert process.poll() is None, "The server ended."
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens)
        yield f"http://127.0.0.1:{port}", process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def mlflow_server(database, artifacts):
    options = ["--workers", 1, "--backend-store-uri", database, "--artifacts-destination", artifacts]
    return serving(sys.executable, "-m", "mlflow", "server", *options, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
