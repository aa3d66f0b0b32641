"""A registry that an earlier release wrote opens whole, and goes on working."""

import json
import sqlite3
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import polars as pl
import pytest
from retraining import retrain
from samples import customers
from test_contract import assert_same

import modelyard
from modelyard.registry import store

JOB = {"kind": "quantity", "target": "pairs", "id": "customer_id", "ignore": ["socks"], "thresholds": [1, 3]}
JOB |= {"members": ["lightgbm"], "time_budget": 0.3}


@pytest.fixture(params=sorted((Path(__file__).parent / "saved").glob("registry-*")), ids=lambda path: path.name)
def facts(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    facts = json.loads(Path("expected/facts.json").read_text())
    for path in [Path("home/mlflow.sql"), *Path("home").rglob("manifest.json")]:
        path.write_text(path.read_text("utf-8").replace(facts["root"], str(tmp_path)), "utf-8")
    sqlite3.connect("home/mlflow.db").executescript(Path("home/mlflow.sql").read_text("utf-8")).connection.close()
    return facts


def test_its_versions_history_and_edits_are_all_there(facts):
    assert modelyard.models() == facts["models"]
    for name, history in facts["history"].items():
        assert modelyard.history(name) == history
        assert modelyard.export_edits(name).equals(pl.read_parquet(f"expected/{name}-edits.parquet"))
        rows, answers = (pd.read_parquet(f"expected/{name}-{part}.parquet") for part in ("rows", "answers"))
        assert_same(modelyard.load(name).predict(rows), answers)
    found = modelyard.load("shop").search(pl.DataFrame({"text": ["red"]}), k=100)["id"]
    assert ("00500" in found, "00003" in found) == (True, False)

    mlflow.set_tracking_uri(store.tracking_uri())
    pyfunc = mlflow.pyfunc.load_model("models:/shoes@champion")
    assert_same(
        pyfunc.predict(pd.read_parquet("expected/shoes-rows.parquet")),
        pd.read_parquet("expected/shoes-answers.parquet"),
    )


def test_its_champion_guards_the_gate_and_can_be_replaced_and_brought_back(facts):
    table = customers(3000)
    assert retrain(table.assign(pairs=table.pairs.to_numpy()[::-1]), **JOB).verdict.outcome == "awaiting approval"
    assert retrain(table, **JOB).verdict.promoted
    assert modelyard.rollback("shoes").version == 1
    assert modelyard.promote("shoes", 2).action == "promote"
