"""Build the images, run a compiled pipeline in one, and ask the other. `make test-images` runs this."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess

import floors
import pytest
import requests
from samples import customers, write_job
from servers import free_port, wait_until
from stand_ins import standing_in

import modelyard
from modelyard.registry.deployment import deploy
from modelyard.settings import CloudSettings, DeploySettings

pytestmark = pytest.mark.images
HAS_BUILDAH = bool(shutil.which("buildah"))


@contextlib.contextmanager
def built(name, *options):
    """The command that runs something in a container of the image, with these options."""
    tag, extra = f"localhost/modelyard-{name}-test", shlex.split(os.environ.get("BUILD_OPTIONS", ""))
    build = ["buildah", "build", "--isolation", "chroot"] if HAS_BUILDAH else ["docker", "build"]
    build += ["--build-arg", "BASE_IMAGE"] * ("BASE_IMAGE" in os.environ)
    subprocess.run(
        [*build, "--network", "host", *extra, "-f", f"images/{name}.Dockerfile", "-t", tag, "."],
        cwd=floors.ROOT,
        check=True,
    )
    if not HAS_BUILDAH:
        yield ["docker", "run", "--rm", "--network", "host", "--entrypoint", "", *options, tag]
        return
    container = subprocess.check_output(["buildah", "from", "--pull-never", tag], text=True).strip()
    try:
        yield ["buildah", "run", "--isolation", "chroot", "--network", "host", *options, container, "--"]
    finally:
        subprocess.run(["buildah", "rm", container], check=True)


def test_a_quantity_job_goes_from_the_training_image_to_the_serving_image(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    with (
        built("train", "--volume", "{disk}:{disk}") as training,
        built("serving") as serving,
        standing_in(tmp_path, monkeypatch, training),
    ):
        result = modelyard.run(write_job(tmp_path, customers(), id="customer_id", auxiliary=["socks"]), on="vertex")
        assert result.promoted
        assert {"train thresholds: score", "train thresholds: neural"} <= {step.name for step in result.steps}

        check = "import importlib.util as u, os; print(os.getuid(), u.find_spec('torch'), u.find_spec('tensorflow'))"
        assert subprocess.check_output([*serving, "python", "-c", check], text=True).split() == ["1000", "None", "None"]
        manifest, port = deploy("shoes", "kserve", CloudSettings(), DeploySettings()).manifest, free_port()
        variables = {
            "AIP_STORAGE_URI": next(word for word in manifest.split() if word.startswith("gs://")),
            "AIP_HTTP_PORT": port,
            "AIP_HEALTH_ROUTE": "/v1/endpoints/1/deployedModels/2",
            "AIP_PREDICT_ROUTE": "/v1/endpoints/1/deployedModels/2:predict",
            **{name: os.environ[name] for name in ("STORAGE_EMULATOR_HOST", "NO_GCE_CHECK", "MLFLOW_TRACKING_URI")},
        }
        command = [
            *serving,
            "env",
            *(f"{name}={value}" for name, value in variables.items()),
            "modelyard",
            "serve",
            "--name",
            "shoes",
        ]
        rows, address = customers(3, seed=1), f"http://127.0.0.1:{port}"

        def is_healthy():
            assert server.poll() is None
            with contextlib.suppress(requests.ConnectionError):
                return requests.get(address + variables["AIP_HEALTH_ROUTE"], timeout=60).ok

        with subprocess.Popen(command, start_new_session=True) as server:
            try:
                wait_until(is_healthy)
                body = {"instances": json.loads(rows.to_json(orient="records", date_format="iso"))}
                said = requests.post(address + variables["AIP_PREDICT_ROUTE"], json=body, timeout=60).json()[
                    "predictions"
                ]
            finally:
                os.killpg(server.pid, signal.SIGTERM)
        assert [row["expected"] for row in said] == pytest.approx(
            modelyard.load("shoes").predict(rows).expected.tolist()
        )
