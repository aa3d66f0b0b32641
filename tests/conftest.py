import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

import modelyard

if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    # Each worker keeps to its own cores, since boosters and nets that share one slow down many times over.
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, own := cores[int(worker[2:]) % workers :: workers] or cores)
    os.environ["OMP_NUM_THREADS"] = str(len(own))
gc.set_threshold(50_000)  # With torch and TensorFlow loaded, each collection is slow.
os.environ["NO_GCE_CHECK"] = "true"
for variable in ("MLFLOW_TRACKING_URI", "MODELYARD_EMBEDDINGS"):
    os.environ.pop(variable, None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

COMMAND = str(Path(sys.executable).with_name("modelyard"))


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("downloads"):
            item.add_marker(pytest.mark.enable_socket)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test starts in an empty folder, with an empty registry."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODELYARD_HOME", str(tmp_path / "home"))
    yield tmp_path / "home"
    if mlflow := sys.modules.get("mlflow"):
        with mock.patch.dict(os.environ):  # Registering a version in this process sets MLflow's global addresses.
            mlflow.set_tracking_uri(None)
            mlflow.set_registry_uri(None)


@pytest.fixture(scope="session")
def cli():
    def run(*arguments, status=0):
        finished = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
        assert finished.returncode == status, finished.stderr
        return finished

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("Install Chromium to run the browser tests.")
    with sync_playwright() as playwright:
        # No name resolves, so the browser cannot leave this machine.
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )


@pytest.fixture
def open_page(browser):
    """Opens a page, and checks that it asks no other server for anything and that none of its scripts fails."""
    page, trouble, allowed = browser.new_page(), [], ["data:"]
    page.on("request", lambda request: request.url.startswith(tuple(allowed)) or trouble.append(request.url))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)

    def opened(address):
        allowed.append(address)
        page.goto(address)
        return page

    yield opened
    page.close()
    assert not trouble


@pytest.fixture
def open_report(open_page):
    return lambda path: open_page(Path(path).absolute().as_uri())


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    from shop import save_encoder

    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def catalog(encoder, tmp_path_factory):
    """It indexes 120 products that it never saw, by their photos alone."""
    from shop import catalog_job, products

    job = catalog_job(encoder, clicks="clicked", impressions="shown")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODELYARD_HOME", str(tmp_path_factory.mktemp("catalog")))
        return modelyard.fit(data=products(), index=products(120, 1, 1000).select("sku", "photo"), **job)
