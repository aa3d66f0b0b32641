"""An outage is never the user's mistake, and never leaves an old result looking new."""

import asyncio
import errno
import http.server
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.api_core import exceptions
from retraining import candidate, register
from samples import customers

import modelyard
from modelyard import ServiceError, UserError, locations, storage
from modelyard.pipelines.outcome import failure_of, result_of
from modelyard.pipelines.progress import Display, Progress
from modelyard.registry import store
from modelyard.registry.gate import questions
from modelyard.serving import web


@pytest.fixture
def registry_that_answers(monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(self.server.status)

        do_POST = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        yield lambda status: setattr(server, "status", status)
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "error", "reply"), [(500, ServiceError, 503), (429, ServiceError, 503), (403, UserError, 400)]
)
def test_a_registry_that_is_down_is_told_from_one_that_refuses(registry_that_answers, status, error, reply):
    registry_that_answers(status)
    with pytest.raises(error, match="MLflow failed"):
        modelyard.load("shoes")

    async def endpoint(request):
        modelyard.export_edits("shoes")

    # Once a browser test has run, Playwright holds this thread's event loop.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, web.answering(endpoint)(None)).result().status_code == reply


def test_a_locked_local_registry_is_an_outage():
    with pytest.raises(ServiceError, match="database is locked"), store.connected():
        raise sqlite3.OperationalError("database is locked")


@pytest.mark.parametrize(
    ("failure", "error"), [(exceptions.ServiceUnavailable, ServiceError), (exceptions.Forbidden, UserError)]
)
def test_a_bucket_that_is_down_is_told_from_one_that_refuses(monkeypatch, failure, error):
    def client():
        raise failure("no")

    monkeypatch.setattr(locations, "_client", client)
    with pytest.raises(error, match="Cloud Storage failed"):
        locations.read_bytes("gs://bucket/data.csv")


def test_a_full_disk_is_an_outage_in_python_too():
    with pytest.raises(ServiceError, match="No space left"), storage.written_whole(Path("out.csv")):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_the_gate_does_not_blame_the_champion_for_an_outage(monkeypatch):
    job = {"kind": "quantity", "target": "pairs", "members": ["lightgbm"], "time_budget": 0.2}
    register(candidate(customers(900)[:600], **job))

    def fail(*arguments):
        raise ServiceError("the bucket", "It is down.", "Try again.")

    monkeypatch.setattr(questions, "check_data", fail)
    with pytest.raises(ServiceError):
        register(candidate(customers(900), **job))


@pytest.mark.parametrize(
    "event", [{"event": "not scored", "warning": "No."}, {"event": "outage", "error": ["a", "b", "c"]}]
)
def test_scores_of_an_earlier_run_are_set_aside_when_scoring_fails(event):
    (folder := storage.outputs_of("shoes")).mkdir(parents=True)
    (folder / "population.csv").write_text("last month")
    result = dict.fromkeys(["promoted", "verdict", "reason", "metrics", "run_id"], "") | {"name": "shoes", "version": 2}
    progress = Progress([], [], Display())
    progress.record(
        {"event": "registered", "result": result | {"warnings": []}, "report": "", "summary": "", "language": "en"}
    )
    progress.record(event)
    if event["event"] == "outage":
        assert isinstance(failure_of(progress, ""), ServiceError)
    else:
        assert result_of(progress).warnings == ["No."]
    assert [path.name for path in folder.glob("*.csv")] == ["stale-population.csv"]


@pytest.mark.parametrize(
    ("edited", "retrains"),
    [
        ("serving/web.py", False),
        ("serving/static/review.js", False),
        ("cli/main.py", False),
        ("components/learners/nets.py", True),
    ],
)
def test_only_code_that_trains_is_part_of_the_cache_key(monkeypatch, edited, retrains):
    before, files = storage.code_digest(), storage.code_files()
    assert f"modelyard/{edited}" in files
    Path("edited").write_text("# Changed.")
    monkeypatch.setattr(storage, "code_files", lambda: files | {f"modelyard/{edited}": Path("edited")})
    assert (storage.code_digest() != before) == retrains
