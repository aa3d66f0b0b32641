"""Remote runs and deployments, with the real SDKs against stand-ins on loopback."""

import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import floors
import google.auth.credentials
import pandas as pd
import polars as pl
import pytest
import yaml
from retraining import candidate, register
from samples import customers, write_job
from shop import catalog_job, products
from stand_ins import BUCKET, StandIn, standing_in

import modelyard
from modelyard import UserError, locations
from modelyard.errors import StepError
from modelyard.job_file import load_job
from modelyard.pipelines.fingerprint import settled, take_fingerprint
from modelyard.pipelines.uploads import Uploader
from modelyard.registry import cloud_run, vertex
from modelyard.registry.deployment import deploy
from modelyard.settings import CloudSettings, DeploySettings
from modelyard.tables.reading import read_table

QUICK = {"members": ["lightgbm"], "ignore": ["socks"], "id": "customer_id", "thresholds": [1, 3]}


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, standing_in(tmp_path_factory.mktemp("cloud"), patch) as both:
        yield both


@pytest.fixture
def cloud(stand_ins):
    stand_ins[1].schedules.clear()
    return stand_ins[1]


class Expiring(google.auth.credentials.Credentials):
    renewals = 0

    def refresh(self, request):
        self.renewals += 1
        self.token, self.expiry = f"token-{self.renewals}", datetime.now(UTC).replace(tzinfo=None) + timedelta(hours=1)


def test_a_job_runs_on_vertex_through_faults_and_is_deployed_then_reruns_on_kubeflow(stand_ins, cloud, tmp_path, cli):
    resources = {"default": {"memory": "4G"}, "train": {"cpu": 8, "gpu": 1}}
    customers(30, seed=2).to_csv("members.csv", index=False)
    job = write_job(
        tmp_path,
        customers(),
        **QUICK,
        name="靴",
        population="members.csv",
        deploy="vertex",
        cloud={"resources": resources},
    )
    stand_ins[0].faults += [("POST /upload", 429), ("GET /download", 503)]
    cloud.faults += [("POST /v1", 429), ("POST /v1", 503), ("GET /v1", 503)]
    finished = cli("run", job, "--on", "vertex", "--json", "--require-promotion")
    result = json.loads(finished.stdout)
    assert not cloud.faults + stand_ins[0].faults
    assert "console.cloud.google.com/vertex-ai/locations/asia-northeast1/pipelines/runs/" in finished.stderr
    assert "train thresholds: score" in [step["name"] for step in result["steps"]]
    assert "there was no champion" in Path(result["report"]).read_text("utf-8")
    assert len(pd.read_csv(result["scores"])) == 30
    assert cloud.traffic(result["endpoint"].rpartition("/")[2]) == {"v1": 100}
    assert modelyard.fit(job).job.thresholds == modelyard.load("靴").job.thresholds
    trainer = cloud.specs[-1]["deploymentSpec"]["executors"]["exec-train-part"]["container"]
    assert trainer["image"] == "train@sha256:1"
    assert {"resourceCpuLimit": "8", "resourceMemoryLimit": "4G"}.items() <= trainer["resources"].items()
    assert trainer["resources"]["accelerator"]["resourceType"] == "NVIDIA_TESLA_T4"
    assert not [line for line in stand_ins[0].requests if re.search("POST /storage/v1/b$|/iam", line)]

    cloud.faults += [("POST /apis/v2beta1/runs", 503), ("GET /apis/v2beta1/runs", 401)]
    again = modelyard.run(job, on="kubeflow")
    assert not cloud.faults
    assert (again.version, again.promoted, again.metrics) == (1, True, result["metrics"])


def test_a_failed_remote_run_names_its_step(cloud, tmp_path, monkeypatch):
    Path("broken").mkdir()
    Path("broken/lightgbm.py").write_text("raise OSError('libgomp is missing')")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path / "broken"), os.environ.get("PYTHONPATH", "")]))
    with pytest.raises(
        StepError, match=r"(?s)'train thresholds: \w+' failed: OSError: libgomp.*FAILED.*console\.cloud"
    ):
        modelyard.run(write_job(tmp_path, customers(seed=3), **QUICK), on="vertex")


@pytest.mark.parametrize(
    ("variables", "settings", "message"),
    [
        ({"MLFLOW_TRACKING_URI": ""}, {}, "Set MLFLOW_TRACKING_URI to an MLflow server"),
        ({"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}, {}, "cannot reach this registry"),
        ({"MLFLOW_TRACKING_PASSWORD": "secret"}, {}, "would be written into the pipeline"),
        ({"MODELYARD_REGION": "", "MODELYARD_IMAGE": ""}, {}, "missing: region, image"),
        ({"MODELYARD_BUCKET": "absent"}, {}, "no such bucket"),
        ({"MODELYARD_SERVING_IMAGE": ""}, {"deploy": "vertex"}, "missing: serving_image"),
        ({}, {"target": "nothing"}, "no column 'nothing'"),
        ({}, {"cloud": {"resources": {"train": {"cpus": 2}}}}, "Did you mean 'cpu'"),
        ({}, {"schedule": "monthly"}, "not a schedule"),
        ({}, {"schedule": "0 3 1 * *"}, "today's copy for ever"),
    ],
)
def test_what_can_be_checked_is_refused_before_submitting(cloud, tmp_path, monkeypatch, variables, settings, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    runs = len(cloud.specs)
    with pytest.raises(UserError, match=message):
        modelyard.run(write_job(tmp_path, customers(), **QUICK), on="vertex", **settings)
    assert len(cloud.specs) == runs


@pytest.mark.parametrize("on", ["vertex", "kubeflow"])
def test_a_schedule_is_updated_and_each_firing_sees_new_data(cloud, tmp_path, monkeypatch, on):
    monkeypatch.setattr(vertex, "credentials", lambda kept=Expiring(): kept)  # noqa: B008
    cloud.faults += [("GET /v1", 401)] * (on == "vertex")
    job = f"gs://{BUCKET}/{on}/job.yaml"
    locations.upload(write_job(tmp_path, customers(), **QUICK), job)
    locations.upload(tmp_path / "data.parquet", f"gs://{BUCKET}/{on}/data.parquet")
    for cron in ("0 3 1 * *", "0 4 * * 1"):
        modelyard.run(job, on=on, schedule=cron)
    [schedule] = cloud.schedules.values()
    if on == "vertex":
        assert (schedule.cron, cloud.tokens[-1]) == (cron, "Bearer token-2")
        fired = schedule.create_pipeline_job_request.pipeline_job.runtime_config.parameter_values["job"]
    else:
        assert schedule["trigger"]["cron_schedule"]["cron"] == f"0 {cron}"
        fired = schedule["runtime_config"]["parameters"]["job"]
    before = take_fingerprint(fired, "{}").digests
    assert take_fingerprint(fired, "{}").digests == before
    customers(seed=1).to_parquet("new.parquet")
    locations.upload(Path("new.parquet"), f"gs://{BUCKET}/{on}/data.parquet")
    assert take_fingerprint(fired, "{}").digests != before


def test_deployments_share_traffic_undo_a_failure_and_follow_a_rollback(cloud, cli):
    made = [
        candidate(customers(1500)[:rows], name="boots", kind="quantity", target="pairs", **QUICK)
        for rows in (300, 1500)
    ]

    def deployed(traffic=100, dry_run=False, **settings):
        return deploy("boots", "vertex", CloudSettings(**settings), DeploySettings(traffic=traffic), dry_run).changes

    def writes():
        return [line for line in cloud.requests if not line.startswith("GET") and not line.endswith(":predict")]

    register(made[0])
    before = writes()
    assert deployed(dry_run=True) == deployed(dry_run=False)
    assert len(writes()) == len(before) + 3
    assert (deployed(), len(writes()), cloud.traffic("boots")) == ([], len(before) + 3, {"v1": 100})

    register(made[1])
    with pytest.raises(UserError, match=r"failed its check.*The change was undone"):
        deployed(50, serving_image="broken")
    assert cloud.traffic("boots") == {"v1": 100}
    deployed(30)
    assert cloud.traffic("boots") == {"v1": 70, "v2": 30}
    deployed()
    assert cloud.traffic("boots") == {"v2": 100}
    assert "Only the champion" in cli("deploy", "boots/1", "--on", "kserve", status=2).stderr
    [container] = yaml.safe_load(cli("deploy", "boots", "--on", "kserve").stdout)["spec"]["predictor"]["containers"]
    assert modelyard.load(container["args"][5]).files == modelyard.load("boots/2").files

    [left] = modelyard.rollback("boots").still_serving
    assert left.startswith("InferenceService default/boots still serves version 2")
    assert cloud.traffic("boots") == {"v1": 100}

    modelyard.promote("boots", 2)
    deployed(50)
    cloud.faults += [("PATCH", 403)]
    assert "endpoints/boots may still serve version 2" in modelyard.rollback("boots").still_serving[0]


def test_batch_prediction_keeps_the_order_over_shards(cloud, cli):
    model, output = Path(__file__).parent / "saved/format-2-quantity/model", f"gs://{BUCKET}/answers.parquet"
    table = customers(250, seed=4).astype(object)
    table.loc[:99, list(modelyard.load(model).relied_on)] = None  # The first shard has nothing in them.
    table.to_csv("new.csv", index=False)
    progress = cli("predict", model, "new.csv", "-o", output, "--on", "vertex", "--shard-rows", 100).stderr
    assert "predict: shard 3 of 3" in progress
    assert read_table(output).frame.equals(modelyard.load(model).predict(read_table("new.csv").frame))


def test_only_a_tables_parts_are_uploaded_from_its_folder(cloud):
    Path("exports").mkdir()
    customers().to_csv("exports/april.csv", index=False)
    Path("exports/salaries.pdf").touch()
    address = Uploader(CloudSettings(bucket=BUCKET))("exports", is_table=True)
    assert locations.files_under(address) == [f"{address}/april.csv"]


def test_a_catalogs_photos_and_encoder_are_uploaded_and_its_cache_is_in_the_bucket(cloud, encoder, monkeypatch):
    table = products(60)
    for sku, content in table.select("sku", "photo").iter_rows():
        Path(f"{sku}.png").write_bytes(content)
    table.with_columns(photo=pl.col("sku") + ".png").write_csv("items.csv")
    job = load_job(None, catalog_job(encoder, data="items.csv", time_budget=1))
    address = Uploader(CloudSettings(bucket=BUCKET)).job(job, settled(job))
    assert str(Path.cwd()) not in locations.read_bytes(address).decode()
    for path in Path().glob("*.png"):
        path.unlink()
    monkeypatch.setenv("MODELYARD_EMBEDDINGS", f"gs://{BUCKET}/embeddings")
    model = modelyard.fit(address)
    assert model.search(table[7:8].select(image="photo"), 1)["id"].to_list() == ["00007"]
    assert model.job.encoder.startswith("gs://")
    assert locations.files_under(f"gs://{BUCKET}/embeddings")


def test_each_request_to_mlflow_behind_cloud_run_has_a_live_token(monkeypatch):
    from mlflow import MlflowClient

    class Empty(StandIn):
        def reply(self, request, body):
            return 200, {}, b"{}"

    credentials, server = Expiring(), Empty()
    monkeypatch.setattr(cloud_run, "identity", lambda audience: credentials)
    monkeypatch.setenv("MLFLOW_TRACKING_AUTH", "cloud_run")
    with server.listening() as address:
        for hours_later in (0, 0, 1):
            credentials.expiry = credentials.expiry and credentials.expiry - timedelta(hours=hours_later)
            MlflowClient(address).search_experiments()
    assert server.tokens[-3:] == ["Bearer token-1", "Bearer token-1", "Bearer token-2"]


def test_the_manuals_own_dag_runs(monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    write_job(tmp_path, customers(), **QUICK)
    customers(30, seed=1).to_csv("new.csv", index=False)
    Path("own.py").write_text((floors.ROOT / "docs/cloud.md").read_text("utf-8").split("```python")[1].split("```")[0])
    subprocess.run([sys.executable, "own.py"], check=True)
    assert len(pd.read_csv("answers.csv")) == 30


def test_the_build_and_the_workflow_are_valid():
    for schema, path in (("cloudbuild", "cloudbuild.yaml"), ("github-workflows", "examples/github-actions.yaml")):
        subprocess.run(
            [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}", floors.ROOT / path],
            check=True,
        )
    build = yaml.safe_load((floors.ROOT / "cloudbuild.yaml").read_text())
    # Scripts are not substituted, and a commit's variables are empty in a manual build.
    substituted = json.dumps([build["substitutions"], [step.get("env") for step in build["steps"]]])
    assert set(re.findall(r"\$\{?(\w+)", substituted)) == {*build["substitutions"], "PROJECT_ID", "BUILD_ID"}
    for step in build["steps"]:
        assert not re.search(r"\$\{?_", step["script"])
        subprocess.run(["bash", "-n"], input=step["script"], text=True, check=True)


def test_the_serving_locks_agree_with_what_the_tests_run_on():
    tested = set((floors.ROOT / "constraints.txt").read_text().split())
    for lock in (floors.ROOT / "images").glob("*.lock"):
        assert set(lock.read_text().split()) <= tested
    assert not re.search("torch|tensorflow", (floors.ROOT / "images/serving.lock").read_text())
