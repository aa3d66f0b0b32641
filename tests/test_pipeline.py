"""The real KFP DAG against a real MLflow store."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import requests
import yaml
from conftest import COMMAND
from mlflow import MlflowClient
from samples import customers, write_job
from servers import mlflow_server, serving

import modelyard
from modelyard import UserError
from modelyard.registry import store

QUICK = {"members": ["lightgbm"], "ignore": ["socks"], "id": "customer_id"}
UNCACHED = ["fingerprint", "register and gate"]


def ran(result):
    return [step.name for step in result.steps if not step.cached]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, cli):
    """A survey job with every family of member, under a path that KFP would rewrite."""
    folder = tmp_path_factory.mktemp("run") / "python3.11 プロジェクト"
    table = customers(1200)
    table["pairs"] = table.pairs.where(table.index < 800)
    settings = {"id": "customer_id", "auxiliary": ["socks"], "holdout": "holdout.parquet", "population": "members.csv"}
    job = write_job(folder, table, **settings)
    customers(400, seed=1, start=5000).to_parquet(folder / "holdout.parquet")
    members = customers(900, seed=2, start=9000).drop(columns=["pairs", "socks"]).assign(plan="plus")
    members.to_csv(folder / "members.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODELYARD_HOME", str(folder / "home"))
        finished = cli("run", job, "--json", "--require-promotion")
    return job, json.loads(finished.stdout), finished.stderr


@pytest.fixture
def survey(first_run, monkeypatch):
    monkeypatch.setenv("MODELYARD_HOME", str(first_run[0].parent / "home"))
    return first_run


def test_a_first_run_makes_a_champion_and_shows_tidy_progress(survey):
    _, result, progress = survey
    assert (result["name"], result["version"], result["promoted"]) == ("shoes", 1, True)
    assert "there was no champion" in result["reason"]
    assert result["metrics"]["brier"] < 0.8 * result["metrics"]["naive_brier"]
    names = [step["name"] for step in result["steps"] if not step["cached"] and step["seconds"] >= 0]
    assert {
        "pretrain",
        *(f"train thresholds: {name}" for name in ("score", "neural", "multitask", "finetuned")),
    } <= set(names)
    assert progress.count("✓") == len(names) == len(result["steps"])
    assert "400 rows with an empty target were left out" in progress
    assert "KFP" not in progress


def test_fit_and_the_pipeline_give_the_same_model(survey):
    registered = modelyard.load("shoes").files
    assert registered == modelyard.load("shoes/1").files
    assert registered.pop("profile.json")
    assert modelyard.fit(survey[0]).files == registered


def test_a_copy_saved_under_its_name_does_not_pass_for_the_champion(survey):
    modelyard.load("shoes").save("shoes")
    with pytest.raises(UserError, match="both a folder and a registered model"):
        modelyard.load("shoes")
    assert len({modelyard.load(name).digest for name in ("./shoes", Path("shoes"), "shoes@champion")}) == 1


def test_the_population_is_scored_by_the_champion(survey):
    scores = pd.read_csv(survey[1]["scores"], dtype={"customer_id": str, "range": str})
    members = pd.read_csv(survey[0].parent / "members.csv", dtype=str)
    pd.testing.assert_frame_equal(scores, modelyard.load("shoes").predict(members))


def test_the_report_has_every_section(survey, open_report):
    page = open_report(survey[1]["report"])
    assert page.inner_text("#verdict strong") == "The model beats the naive guess."
    assert page.locator("svg").count() == 5
    assert page.inner_text("#importance th") == "age"
    assert page.inner_text("#population tbody tr").split()[::2][:2] == ["plan", "plus"]
    board = page.locator("#leaderboard tbody th").all_inner_texts()
    assert (board[0], board[-1]) == ("The blend", "Baseline: one plain booster a threshold")
    assert {"Fine-tuned net", "Multi-task net", "Neural net", "LightGBM, one score"} <= set(board)


def test_mlflow_holds_the_run(survey):
    client = MlflowClient(store.tracking_uri())
    run = client.get_run(survey[1]["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.metrics == survey[1]["metrics"]
    assert {"target", "thresholds", "digest.data", "digest.code", "version.lightgbm"} <= set(run.data.params)
    assert {"report.html", "job.json", "leaderboard.json"} <= {
        file.path for file in client.list_artifacts(run.info.run_id)
    }
    trials = client.load_table(run.info.experiment_id, "trials.json", [run.info.run_id])
    assert len(trials) >= 3
    assert {"state", "loss", "num_leaves"} <= set(trials.columns)


def test_mlflow_loads_and_serves_the_champion(survey):
    import mlflow

    rows = pd.read_csv(survey[0].parent / "members.csv", dtype={"customer_id": str})[:30]
    expected, environment = modelyard.load("shoes").predict(rows), {"MLFLOW_TRACKING_URI": store.tracking_uri()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", store.tracking_uri())
        pd.testing.assert_frame_equal(mlflow.pyfunc.load_model("models:/shoes@champion").predict(rows), expected)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    records = json.loads(rows.to_json(orient="records"))
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/shoes@champion",
        "--env-manager",
        "local",
    ]
    with serving(*command, **environment) as address:
        for key in ("dataframe_records", "instances"):
            reply = requests.post(f"{address}/invocations", json={key: records}, timeout=60)
            pd.testing.assert_frame_equal(pd.DataFrame(reply.json()["predictions"]), expected)


def test_the_ui_shows_the_run(survey, browser):
    run = MlflowClient(store.tracking_uri()).get_run(survey[1]["run_id"]).info
    with serving(COMMAND, "ui") as address, browser.new_page() as page:
        page.goto(f"{address}/#/experiments/{run.experiment_id}/runs/{run.run_id}")
        page.get_by_text("naive_brier").first.wait_for(timeout=60_000)
        report = requests.get(f"{address}/get-artifact", {"path": "report.html", "run_uuid": run.run_id}, timeout=60)
    assert "The model beats the naive guess." in report.text


def test_predict_from_file_to_file(survey, cli):
    members = survey[0].parent / "members.csv"
    assert (
        json.loads(cli("predict", "shoes", members, "-o", "out.parquet", "--explain", "--json").stdout)["rows"] == 900
    )
    answers = pd.read_parquet("out.parquet")
    assert answers.customer_id[0] == "009000"
    assert answers.reason_1.notna().all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shoe", "Did you mean 'shoes'"),
        ("shoes/9", "no version 9"),
        ("shoes@challenger", "no challenger"),
        ("a/b/c", "neither"),
    ],
)
def test_an_unknown_model_is_named(survey, name, message):
    with pytest.raises(UserError, match=message):
        modelyard.load(name)


def test_reruns_redo_only_what_changed(tmp_path, cli):
    table = customers(1500)
    job = write_job(tmp_path, table, **QUICK)
    first = modelyard.run(job)
    thresholds = modelyard.load("shoes").job.thresholds

    unchanged = modelyard.run(job)
    assert (ran(unchanged), unchanged.version, unchanged.promoted) == (UNCACHED, 1, True)
    assert [step.name for step in unchanged.steps] == ran(first)

    japanese = modelyard.run(job, language="ja")
    assert (ran(japanese), japanese.version) == (["fingerprint", "evaluate", "register and gate"], 1)
    assert "単純な予想" in Path(japanese.report).read_text("utf-8")

    table.loc[0, "age"] += 1
    edited = modelyard.run(write_job(tmp_path, table, **QUICK))
    assert (ran(edited), edited.version) == (ran(first), 2)

    # Ten times the quantities would propose other thresholds, and without `age` the model is worse.
    champion = modelyard.load("shoes").files
    table.loc[table.pairs > 8, "pairs"] *= 10
    job = write_job(tmp_path, table, **QUICK | {"ignore": ["socks", "age"]})
    worse = json.loads(cli("run", job, "--json", "--require-promotion", status=3).stdout)
    assert (worse["version"], worse["promoted"]) == (3, False)
    assert "is worse than the champion" in worse["reason"]
    assert modelyard.load("shoes@challenger").job.thresholds == thresholds
    assert modelyard.load("shoes").files == champion


def test_a_time_split_rolls_forward_and_ships_the_latest_rows(tmp_path):
    table = customers(1500).sort_values("joined", ignore_index=True)
    settings = QUICK | {"time": "joined", "time_budget": 2}
    first = modelyard.run(write_job(tmp_path, table[:1350], **settings))
    assert "refit on all rows" in ran(first)
    assert "trained again with these latest rows" in Path(first.report).read_text("utf-8")
    assert len(modelyard.load("shoes").learned.sets[0][1]) == 1350
    assert ran(modelyard.run(tmp_path / "job.yaml")) == UNCACHED

    later, fresh = modelyard.run(write_job(tmp_path, table, **settings)), (table.joined > table.joined[1349]).sum() // 2
    assert later.metrics["held_out_rows"] == fresh
    assert f"on {fresh} rows new to both" in later.reason
    assert later.promoted


def test_a_failing_step_is_named_with_its_cause(tmp_path, cli, monkeypatch):
    Path("broken").mkdir()
    Path("broken/lightgbm.py").write_text("raise OSError('libgomp is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    message = cli("run", write_job(tmp_path, customers(), **QUICK), status=1).stderr
    assert "The step 'train thresholds: score' failed: OSError: libgomp is missing" in message
    assert "Traceback" not in message
    assert "Traceback" in Path(message.split("The full log is ")[1].strip()).read_text("utf-8")


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_automl_runs_against_a_shared_server(tmp_path, monkeypatch, open_report, kind):
    table = pd.concat([customers(), customers()[:90].assign(customer_id=lambda frame: "x" + frame.customer_id)])
    table["pairs"] = np.where(table.pairs > 4, "<b>many</b>", "few") if kind == "binary" else table.pairs
    job = write_job(tmp_path, table, kind="automl", id="customer_id", ignore=["socks"], time_budget=2)
    with mlflow_server(f"sqlite:///{tmp_path}/server.db", "kept") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        result = modelyard.run(job)
        assert result.promoted
        assert modelyard.load("shoes").job.task == kind
    assert not (tmp_path / "home/mlflow.db").exists()
    page = open_report(result.report)
    assert page.locator("svg").count() == (3 if kind == "binary" else 2)
    assert page.locator("#confusion th", has_text="<b>many</b>").count() == (2 if kind == "binary" else 0)
    assert "repeat a training row" in page.inner_text(".leak")
    assert page.locator("#plan tbody th").all_inner_texts() == ["pairs", *table.columns[:-1]]


def test_compile_needs_no_settings_and_writes_a_pipeline_a_kind(cli):
    from kfp.components import load_component_from_file

    cli("compile", "-o", "compiled")
    assert sorted(path.name for path in Path("compiled").iterdir()) == [
        "automl.yaml",
        "batch-prediction.yaml",
        "catalog.yaml",
        "linker.yaml",
        "quantity.yaml",
    ]
    assert set(load_component_from_file("compiled/automl.yaml").component_spec.inputs) == {
        "job",
        "overrides",
        "receipt",
    }
    text = Path("compiled/quantity.yaml").read_text("utf-8")
    tasks = yaml.safe_load(text)["root"]["dag"]["tasks"]
    assert [name for name in ("fingerprint", "split", "register") if not tasks[name]["cachingOptions"]] == [
        "fingerprint",
        "register",
    ]
    [loop] = [task for task in tasks.values() if "parameterIterator" in task]
    assert not loop.get("iteratorPolicy")
    assert "name: train thresholds" in text
    assert "pip install" not in text
