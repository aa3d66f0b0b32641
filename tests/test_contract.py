"""What every kind's model must do."""

import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import polars as pl
import pytest
from samples import customers
from shop import catalog_job, products

import modelyard
from modelyard import UserError
from modelyard.components.learners.deadline import Deadline
from modelyard.components.linker.generated_listings import listings
from modelyard.kinds import KINDS

SAVED = Path(__file__).parent / "saved"
TRAINING_LIBRARIES = {"torch", "tensorflow", "kfp", "lightgbm", "mlflow", "sklearn"}


@pytest.fixture(scope="module", params=KINDS)
def case(request, encoder):
    """A job's settings, its table, and new rows."""
    if request.param == "catalog":
        return (
            catalog_job(encoder, clicks="clicked", impressions="shown"),
            products().to_pandas(),
            products(40, 1, 500).to_pandas(),
        )
    if request.param == "linker":
        table = listings(1600, 40).to_pandas()
        return (
            {"kind": "linker", "target": "master_id", "id": "record_id", "precision": 0.9, "time_budget": 2},
            table[:1500],
            table[1500:],
        )
    job = {"kind": request.param, "target": "pairs", "id": "customer_id", "ignore": "socks"}
    return job, customers(), customers(1200, seed=1)


def fit(job, table, home):
    with (
        mock.patch.object(Deadline, "passed", job["kind"] == "catalog"),
        mock.patch.dict("os.environ", MODELYARD_HOME=str(home)),
    ):
        return modelyard.fit(data=table, **job)


@pytest.fixture(scope="module")
def model(case, tmp_path_factory):
    return fit(*case[:2], tmp_path_factory.mktemp("home"))


@pytest.fixture
def rows(case, model):
    return case[2][[model.job.id, *model.columns]]


def assert_same(one, other):
    one, other = (
        frame.reset_index(drop=True).convert_dtypes(convert_integer=False, convert_floating=False)
        for frame in (one, other)
    )
    pd.testing.assert_frame_equal(one, other, atol=1e-4)


def test_saved_equals_loaded(model, rows):
    model.save("saved")
    pd.testing.assert_frame_equal(modelyard.load("saved").predict(rows), model.predict(rows), check_exact=True)
    assert {path.suffix for path in Path("saved").iterdir()} <= {".json", ".onnx", ".npz", ".parquet"}
    assert not any(b"000123" in path.read_bytes() for path in Path("saved").glob("learned*"))


def test_the_same_seed_and_rows_give_the_same_answers(case, model, rows, home):
    again = fit(case[0], case[1].sample(frac=1, random_state=0), home)
    pd.testing.assert_frame_equal(again.predict(rows), model.predict(rows), check_exact=True)


def test_one_row_equals_the_batch(model, rows):
    assert_same(pd.concat(model.predict(rows[n : n + 1]) for n in range(20)), model.predict(rows)[:20])


def test_frames_come_back_as_they_came(model, rows):
    rows = rows.set_axis(rows.index[::-1])
    answers = model.predict(rows)
    assert answers.index.equals(rows.index)
    assert answers.columns[0] == model.job.id
    assert answers[model.job.id].equals(rows[model.job.id])
    assert_same(model.predict(pl.from_pandas(rows)).to_pandas(), answers)
    assert list(model.predict(rows[:0]).columns) == list(answers.columns)


def test_a_missing_column_is_named(model, rows):
    with pytest.raises(UserError, match=f"no column '{model.columns[0]}'"):
        model.predict(rows.drop(columns=model.columns[0]))


def test_predicting_imports_no_training_library(model, rows):
    model.save("saved")
    rows.to_parquet("rows.parquet")
    script = (
        "import sys, polars, modelyard;"
        "modelyard.load('saved').predict(polars.read_parquet('rows.parquet')); print(*sys.modules)"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in imported
    # A catalog's encoder runs in torch, and transformers imports scikit-learn.
    assert TRAINING_LIBRARIES & set(imported) <= ({"torch", "sklearn"} if model.job.kind == "catalog" else set())


def test_saving_never_replaces_other_files(model):
    model.save("saved")
    model.save("saved")
    Path("saved/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="would replace other files"):
        model.save("saved")


def test_a_damaged_or_newer_model_is_refused(model):
    model.save("saved")
    Path("saved/learned.npz").write_text("{}")
    with pytest.raises(UserError, match=r"learned\.npz.*damaged"):
        modelyard.load("saved")
    manifest = json.loads(Path("saved/manifest.json").read_bytes())
    Path("saved/manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(UserError, match="format 99"):
        modelyard.load("saved")


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param(path, id=path.name, marks=[pytest.mark.downloads] * ("catalog" in path.name))
        for path in sorted(SAVED.glob("format-*"))
    ],
)
def test_models_saved_by_earlier_releases_give_the_same_answers(folder):
    expected, model = pd.read_parquet(folder / "answers.parquet"), modelyard.load(folder / "model")
    assert_same(model.predict(pd.read_parquet(folder / "rows.parquet")), expected)
