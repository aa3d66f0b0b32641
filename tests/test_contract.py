"""What every kind's model must do."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import customers

import modelyard
from modelyard import UserError

JOBS = {
    "quantity": {"kind": "quantity", "target": "pairs", "auxiliary": "socks"},
    "regression": {"kind": "automl", "target": "pairs", "task": "regression", "ignore": "socks"},
    "classes": {"kind": "automl", "target": "size", "ignore": ["socks", "pairs"]},
}
SAVED = Path(__file__).parent / "saved"


def fit(case, table=None):
    table = customers() if table is None else table
    if case == "classes":
        table = table.assign(size=np.select([table.pairs < 1, table.pairs < 4], ["S", "M"], "L"))
    return modelyard.fit(data=table, id="customer_id", **JOBS[case])


@pytest.fixture(scope="module", params=JOBS)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def model(case):
    return fit(case)


@pytest.fixture
def rows():
    return customers(1200, seed=1).drop(columns=["pairs", "socks"])


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), atol=1e-5)


def test_saved_equals_loaded(model, rows):
    model.save("saved")
    pd.testing.assert_frame_equal(modelyard.load("saved").predict(rows), model.predict(rows), check_exact=True)
    assert {path.suffix for path in Path("saved").iterdir()} <= {".json", ".onnx", ".npz"}
    assert not any(b"000123" in path.read_bytes() for path in Path("saved").glob("learned*"))


def test_the_same_seed_and_rows_give_the_same_model(case, model):
    assert fit(case, customers().sample(frac=1, random_state=0)).files == model.files


def test_one_row_equals_the_batch(model, rows):
    assert_same(pd.concat(model.predict(rows[n : n + 1]) for n in range(20)), model.predict(rows)[:20])


def test_frames_come_back_as_they_came(model, rows):
    rows = rows.set_axis(rows.index[::-1])
    answers = model.predict(rows)
    assert answers.index.equals(rows.index)
    assert answers.columns[0] == "customer_id"
    assert answers.customer_id.equals(rows.customer_id)
    assert_same(model.predict(pl.from_pandas(rows)).to_pandas(), answers)
    assert list(model.predict(rows[:0]).columns) == list(answers.columns)


def test_column_order_extra_columns_and_spelling_do_not_matter(model, rows):
    messy = rows[rows.columns[::-1]].assign(
        extra=object(),
        age=rows.age.map("{}歳".format),
        member=rows.member.map({True: "TRUE", False: "FALSE"}),
        joined=rows.joined.dt.strftime("%Y年%m月%d日"),
        plan=rows.plan.astype("category"),
    )
    assert_same(model.predict(messy.rename(columns={"income": " Income"})), model.predict(rows))


def test_unseen_and_missing_values_get_an_answer(model, rows):
    odd = rows[:5].assign(plan="never seen", age=[None, 1e300, -5, np.inf, 30], joined=None, note=None, member=None)
    assert np.isfinite(model.predict(odd).select_dtypes("number")).all(axis=None)


def test_a_missing_column_is_named(model, rows):
    with pytest.raises(UserError, match="no column 'plan'"):
        model.predict(rows.drop(columns="plan"))


def test_an_important_feature_gone_blank_stops_the_batch(model, rows):
    with pytest.raises(UserError, match="All 1,200 rows are blank in 'age'"):
        model.predict(rows.assign(age="N/A"))
    assert len(model.predict(rows.assign(age=rows.age.where(rows.index == 7)))) == 1200


def test_reasons_name_what_drives_the_answer(model, rows):
    assert next(iter(model.importance)) == "age"
    explained = model.predict(rows[:50].assign(age=79), explain=True)
    assert explained.reason_1.str.startswith("age = 79 (+").mean() > 0.6
    assert list(explained.columns[-3:]) == ["reason_1", "reason_2", "reason_3"]


def test_predicting_imports_no_training_library(model, rows):
    model.save("saved")
    rows.to_parquet("rows.parquet")
    script = (
        "import sys, polars, modelyard;"
        "modelyard.load('saved').predict(polars.read_parquet('rows.parquet')); print(*sys.modules)"
    )
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxruntime" in imported
    assert not {"torch", "tensorflow", "kfp", "lightgbm", "mlflow", "sklearn"} & set(imported)


def test_saving_never_replaces_other_files(model):
    model.save("saved")
    model.save("saved")
    Path("saved/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="would replace other files"):
        model.save("saved")


def test_a_damaged_or_newer_model_is_refused(model):
    model.save("saved")
    Path("saved/encoder.json").write_text("{}")
    with pytest.raises(UserError, match=r"encoder\.json.*damaged"):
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
