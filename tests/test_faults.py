"""After any fault the champion loads, nothing half-written looks whole, and the next run reuses what had finished."""

import contextlib
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from conftest import COMMAND
from retraining import retrain
from samples import customers, write_job
from servers import free_port, mlflow_server, wait_until

import modelyard

QUICK = {"members": ["lightgbm"], "ignore": ["socks"], "id": "customer_id", "thresholds": [1, 3]}
STEPS = ["fingerprint", "check and split", "build features", "plan", "pretrain", "train thresholds", "assemble"]
STEPS += ["evaluate", "register and gate"]


@pytest.fixture
def job(tmp_path):
    """A job whose model already has a champion."""
    retrain(customers(1500)[:300], kind="quantity", target="pairs", **QUICK)
    return write_job(tmp_path, customers(1500), **QUICK)


def ran(result):
    return {step.name for step in result.steps if not step.cached}


def marked_processes(mark):
    def environment(path):
        try:
            return path.read_bytes()
        except OSError:
            return b""

    return [path for path in Path("/proc").glob("[0-9]*/environ") if f"RUN_MARK={mark}".encode() in environment(path)]


HOLD = """
import os, sys, time

if "modelyard.pipelines.kfp_process" in sys.orig_argv:
    from modelyard.pipelines import status

    def emit(event, emit=status.emit, **fields):
        if event == "finished" and fields["step"].startswith(os.environ["HELD_STEP"]):
            open("held", "w").close()
            time.sleep(100)
        emit(event, **fields)

    status.emit = emit
"""


@contextlib.contextmanager
def held_in(step, job):
    """A run that waits at the end of that step, when its files are written but KFP does not yet know."""
    Path("held").unlink(missing_ok=True)
    Path("hold").mkdir(exist_ok=True)
    Path("hold/sitecustomize.py").write_text(HOLD)
    paths = os.pathsep.join(filter(None, [str(Path("hold").absolute()), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"RUN_MARK": str(Path.cwd()), "HELD_STEP": step, "PYTHONPATH": paths}
    with subprocess.Popen([COMMAND, "run", job], stderr=subprocess.PIPE, text=True, env=environment) as process:
        wait_until(Path("held").exists, pause=0.01)
        yield process


def test_a_signal_during_each_step(job, tmp_path):
    """Each run gets as far as the next step, from the cache."""
    for step, ending in itertools.product(STEPS, [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]):
        with held_in(step, job) as process:
            assert len(marked_processes(tmp_path)) > 1
            process.send_signal(ending)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode
        wait_until(lambda: not marked_processes(tmp_path), seconds=10)
        assert modelyard.load("shoes").job.thresholds == ["1", "3"]
        assert not list(tmp_path.glob("home/outputs/*/*"))
    result = modelyard.run(job)
    assert result.promoted
    assert ran(result) == {"fingerprint", "register and gate"}


def test_a_step_that_the_system_kills_is_named(job, tmp_path):
    with held_in("build features", job) as process:
        [kfp] = psutil.Process(process.pid).children()
        [worker] = kfp.children()
        worker.kill()
        assert "The step 'build features' was killed, perhaps for lack of memory" in process.stderr.read()
    assert process.returncode == 1


def test_the_cache_forgets_only_what_no_run_has_used_for_a_month(job, home):
    modelyard.run(job)
    [used] = home.glob("cache/modelyard-*")
    (unused := home / "cache/modelyard-quantity-2020").mkdir()
    for folder in (used, unused):
        os.utime(folder, (0, 0))
    assert ran(modelyard.run(job)) == {"fingerprint", "register and gate"}
    assert (used.exists(), unused.exists()) == (True, False)


def test_a_full_disk_a_lost_registry_and_damaged_files(job, home, cli, monkeypatch):
    def on_a_full_disk(size, *command):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        finished = subprocess.run([COMMAND, *command], capture_output=True, text=True, check=False, preexec_fn=limit)
        assert (finished.returncode, "Free some space" in finished.stderr) == (4, True), finished.stderr

    customers(20_000).to_csv("many.csv", index=False)
    Path("out.csv").write_text("old")
    on_a_full_disk(100_000, "predict", "shoes", "many.csv", "-o", "out.csv")
    assert Path("out.csv").read_text() == "old"
    on_a_full_disk(60_000, "run", job)
    assert modelyard.models()[0]["champion"] == 1
    champion = modelyard.load("shoes")

    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "that the server is up" in cli("run", job, status=4).stderr
        champion.save("draft")
        with pytest.raises(modelyard.ServiceError, match=r"Write \./draft"):
            modelyard.load("draft")
        assert modelyard.load("./draft").digest == champion.digest
    first = modelyard.run(job)
    assert first.promoted

    [graph, *_] = sorted(home.glob("cache/**/train-part*/**/graph.onnx"))
    graph.write_bytes(graph.read_bytes()[:-9] + b"corrupted")
    second = modelyard.run(job)
    assert (second.version, second.metrics["brier"]) == (first.version, first.metrics["brier"])
    assert len([name for name in ran(second) if name.startswith("train")]) == 1
    assert "build features" not in ran(second)

    for entry in home.glob("cache/.kfp_cache/*.json"):
        entry.write_bytes(b"\xff[")
    shutil.rmtree(max(home.glob("artifacts/models/*"), key=os.path.getmtime))
    assert "shoes/2" in cli("predict", "shoes", "many.csv", "-o", "out.csv", status=2).stderr
    repaired = modelyard.run(job)
    assert (repaired.version, repaired.promoted) == (3, True)
    assert modelyard.load("shoes").job.thresholds == ["1", "3"]


def test_a_registry_that_goes_away_during_a_run(tmp_path, monkeypatch):
    job, database = write_job(tmp_path, customers(), **QUICK), f"sqlite:///{tmp_path}/server.db"
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with mlflow_server(database, "kept") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        process = subprocess.Popen([COMMAND, "run", job], stderr=subprocess.PIPE, text=True)
        next(line for line in process.stderr if "fingerprint" in line)
    assert "that the server is up" in process.communicate()[1]
    assert process.returncode == 4
    with mlflow_server(database, "kept") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        result = modelyard.run(job)
    assert (result.promoted, ran(result)) == (True, {"fingerprint", "register and gate"})


def test_four_runs_at_once_in_an_empty_home(tmp_path):
    job = write_job(tmp_path, customers(), **QUICK)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    processes = [
        subprocess.Popen([COMMAND, "run", job, "--json"], stdout=subprocess.PIPE, env=environment) for _ in range(4)
    ]
    results = [json.loads(process.communicate()[0]) for process in processes]
    assert {(result["version"], result["promoted"]) for result in results} == {(1, True)}
    assert [entry["action"] for entry in modelyard.history("shoes")] == ["gate"]
    assert ran(modelyard.run(job)) == {"fingerprint", "register and gate"}
