"""Save a small registry as this release writes it, for later releases to open. One already there is kept."""

import json
import os
import sqlite3
import tarfile
import tempfile
from pathlib import Path

from retraining import retrain
from samples import customers
from shop import catalog_job, products, save_encoder

import modelyard
from modelyard.components.linker.generated_listings import listings

ARCHIVE = Path(__file__).absolute().parent / "saved" / f"registry-{modelyard.__version__}.tar.xz"
QUANTITY = {"kind": "quantity", "target": "pairs", "id": "customer_id", "ignore": ["socks"], "thresholds": [1, 3]}
LINKER = {"kind": "linker", "target": "master_id", "id": "record_id", "precision": 0.5, "time_budget": 2}


def fill_registry(root):
    """Returns the rows that each model is asked about."""
    table = customers(900)
    for rows, gate in ((400, "auto"), (600, "auto"), (900, "manual")):
        retrain(table[:rows], name="shoes", members=["lightgbm"], time_budget=0.3, gate=gate, **QUANTITY)
    modelyard.promote("shoes", 2, force=True)
    modelyard.rollback("shoes", reason="The export was cut short.")

    records = listings(420, 15)
    retrain(records[:300], name="programmes", **LINKER)
    modelyard.promote("programmes", 1, force=True)
    modelyard.import_edits("programmes", records[300:302])  # Short edits are parameters, and long ones artifacts.
    modelyard.import_edits("programmes", records[302:380])
    modelyard.undo_edits("programmes", modelyard.export_edits("programmes")["edit_id"][:1])

    retrain(products(60), name="shop", **catalog_job(save_encoder(root / "encoder"), time_budget=2))
    modelyard.promote("shop", 1, force=True)
    modelyard.add_items("shop", products(2, 1, 500))
    modelyard.remove_items("shop", ["00003"])
    return {
        "shoes": customers(20, seed=1),
        "programmes": records[295:310].to_pandas(),
        "shop": products(4, 2).to_pandas(),
    }


def save():
    root = Path(tempfile.mkdtemp(prefix="registry-"))
    os.chdir(root)
    os.environ.update(MODELYARD_HOME=str(root / "home"), MODELYARD_USER="tester", USER="tester", LOGNAME="tester")
    asked, expected = fill_registry(root), root / "expected"
    expected.mkdir()
    for name, rows in asked.items():
        rows.to_parquet(expected / f"{name}-rows.parquet")
        modelyard.load(name).predict(rows).to_parquet(expected / f"{name}-answers.parquet")
        modelyard.export_edits(name).write_parquet(expected / f"{name}-edits.parquet")
    facts = {
        "root": str(root),
        "models": modelyard.models(),
        "history": {name: modelyard.history(name) for name in asked},
    }
    (expected / "facts.json").write_text(json.dumps(facts, indent=1))
    # As text, so that a test can replace the absolute paths that MLflow records.
    (root / "home/mlflow.sql").write_text("\n".join(sqlite3.connect(root / "home/mlflow.db").iterdump()), "utf-8")
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for name in ("expected", "encoder", "home/mlflow.sql", "home/artifacts"):
            archive.add(root / name, name)


if not ARCHIVE.exists():
    save()
