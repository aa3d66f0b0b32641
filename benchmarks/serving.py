"""`modelyard serve` beside `mlflow models serve`, with the same model and one worker each. It needs wrk.

usage: python benchmarks/serving.py FOLDER [--seconds 8]
"""

import argparse
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import requests
from measure import read_job, test_table, timed

import modelyard
from modelyard.registry import store

BIN = Path(sys.executable).parent
UNITS = {"us": 1e-3, "ms": 1, "s": 1e3}


@contextlib.contextmanager
def server(*command: object) -> Iterator[tuple[str, dict[str, float]]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "MLFLOW_TRACKING_URI": store.tracking_uri()}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "start_new_session": True}
    start, address = time.perf_counter(), f"http://127.0.0.1:{port}"
    with subprocess.Popen([*map(str, command), "--port", str(port)], env=environment, **quiet) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(requests.ConnectionError):
                    requests.get(f"{address}/health", timeout=60).raise_for_status()
                    break
                time.sleep(0.02)
            ready, own = time.perf_counter() - start, psutil.Process(process.pid)
            memory = sum(one.memory_info().rss for one in (own, *own.children(recursive=True)))
            yield address, {"ready_s": ready, "megabytes": memory / 2**20}
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def wrk(address: str, body: str, connections: int, seconds: int, scratch: Path) -> tuple[float, float]:
    """Requests a second, and the median latency in milliseconds."""
    script = f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [==[{body}]==]'
    (scratch / "post.lua").write_text(script)
    options = ["-t1", f"-c{connections}", f"-d{seconds}", "--latency", "-s", scratch / "post.lua"]
    said = subprocess.run(["wrk", *options, address], capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in said, said
    latency, unit = re.search(r"50%\s+([\d.]+)(\w+)", said).groups()
    return float(re.search(r"Requests/sec:\s+([\d.]+)", said)[1]), float(latency) * UNITS[unit]


def main(folder: Path, seconds: int, scratch: Path) -> None:
    os.environ["MODELYARD_HOME"] = str(scratch)
    name, rows = modelyard.run(folder / "job.yaml").name, test_table(folder, read_job(folder))[0]
    (model := modelyard.load(name)).save(scratch / "saved")
    bare = {
        n: 1e3 * np.median([timed(lambda some=some: model.predict(some))[1] for _ in range(200)])
        for n, some in ((1, rows[:1]), (1000, rows[:1000]))
    }
    print("bare prediction, ms", json.dumps(bare))
    mlflow = ["models", "serve", "-m", f"models:/{name}@champion", "--env-manager", "local", "--workers", 1]
    servers = {
        "modelyard, by name": ([BIN / "modelyard", "serve", name], "/predict", "instances"),
        "modelyard, from a folder": ([BIN / "modelyard", "serve", scratch / "saved"], "/predict", "instances"),
        "mlflow": ([BIN / "mlflow", *mlflow], "/invocations", "dataframe_records"),
    }
    for title, (command, path, key) in servers.items():
        with server(*command) as (address, figures):
            bodies = {n: f'{{"{key}": {rows[:n].to_json(orient="records", date_format="iso")}}}' for n in bare}
            figures["requests_a_second"] = wrk(address + path, bodies[1], 16, seconds, scratch)[0]
            for n, body in bodies.items():
                figures[f"overhead_ms_{n}"] = wrk(address + path, body, 1, seconds, scratch)[1] - bare[n]
        print(title, json.dumps({key: round(value, 2) for key, value in figures.items()}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(args.folder, args.seconds, Path(scratch))
