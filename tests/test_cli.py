import os
import shutil
import subprocess
import sys
from pathlib import Path

import floors
import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import customers, write_job

import modelyard
from modelyard.cli.app import refuse_overwriting
from modelyard.job_file import load_job

DEMO_ROWS = {"automl": 7000, "linker": 6000, "catalog": 50}
"""Whole, these demos would take minutes on one core."""


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (600, {"data": "nope.csv"}, "There is no file"),
        (600, {"treshold": 1}, "Did you mean 'thresholds'?"),
        (600, {"group": "customer"}, "(`group`): "),
        (600, {"target": "plan"}, "row 1, column 'plan'"),
        (600, {"thresholds": [1, 900]}, "No row reaches 900"),
        (10, {}, "Only 10 rows"),
    ],
)
def test_bad_input_exits_2_with_one_message_and_no_registry(cli, tmp_path, home, rows, settings, message):
    finished = cli("run", write_job(tmp_path, customers(rows), **settings), "--json", status=2)
    [line] = finished.stderr.splitlines()
    assert line.startswith("Error: ")
    assert message in line
    assert not finished.stdout
    assert not (home / "mlflow.db").exists()


def test_init_drafts_the_job_that_leaving_things_open_would_give(cli):
    table = customers().rename(columns={"pairs": "足数: #1"}).assign(household_id=np.arange(600) // 2)
    table.to_csv("靴 2024.csv", index=False, encoding="cp932")
    printed = cli("init", "靴 2024.csv", "--target", "足数: #1", "-o", "jobs/shoes.yaml").stdout
    assert printed == Path("jobs/shoes.yaml").read_text("utf-8")
    assert "# time: joined" in printed
    job = load_job("jobs/shoes.yaml")
    assert (job.name, job.kind, job.id, job.group) == ("靴-2024", "quantity", "customer_id", "household_id")
    assert modelyard.fit("jobs/shoes.yaml", thresholds=[], time_budget=1).job.thresholds == job.thresholds
    assert "already exists" in cli("init", "靴 2024.csv", "--target", "age", "-o", "jobs/shoes.yaml", status=2).stderr


def test_init_chooses_automl_for_labels(cli):
    customers().to_parquet("data.parquet")
    cli("init", "data.parquet", "--target", "plan")
    job = load_job("job.yaml")
    assert (job.kind, job.task, job.metric) == ("automl", "multiclass", "log_loss")


@pytest.fixture
def saved():
    table = customers()[["age", "plan", "pairs"]]
    modelyard.fit(kind="quantity", data=table, target="pairs", time_budget=1).save("saved")
    return table


def test_predict_never_overwrites_its_input_or_leaves_half_a_file(cli, saved):
    saved.assign(age=None).to_csv("in.csv", index=False)
    assert "the input file" in cli("predict", "saved", "in.csv", "-o", "./in.csv", status=2).stderr
    assert "blank in 'age'" in cli("predict", "saved", "in.csv", "-o", "out.csv", status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "saved"]


@pytest.mark.parametrize("source", ["parts/a.xlsx#April", "parts", "parts/*.xlsx"])
def test_no_sheet_or_part_of_the_input_is_overwritten(source):
    Path("parts").mkdir()
    Path("parts/a.xlsx").touch()
    refuse_overwriting(source, "a.xlsx")
    with pytest.raises(modelyard.UserError, match="the input file"):
        refuse_overwriting(source, "./parts/a.xlsx")


def test_predict_needs_no_more_memory_for_ten_times_the_rows(saved):
    script = (
        "import atexit, sys; from modelyard.cli.main import main;"
        "atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])); main()"
    )
    peaks = []
    for copies in (50, 500):
        pl.concat([pl.from_pandas(saved.assign(padding="x" * 700))] * copies).write_csv("in.csv")
        command = [sys.executable, "-c", script, "predict", "saved", "in.csv", "-o", "out.parquet"]
        peaks.append(int(subprocess.run(command, capture_output=True, text=True, check=True).stdout))
    assert len(pd.read_parquet("out.parquet")) == 300_000
    assert 1024 * (peaks[1] - peaks[0]) < 0.6 * Path("in.csv").stat().st_size


def test_help_imports_nothing_heavy():
    script = "import sys, modelyard.cli.main; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "polars", "pandas", "pydantic", "kfp", "mlflow"} & set(imported)


@pytest.mark.parametrize("kind", ["quantity", "automl", "linker", pytest.param("catalog", marks=pytest.mark.downloads)])
def test_the_demo_runs_from_a_wheel_outside_the_checkout(wheel_site, kind):
    if kind in DEMO_ROWS:
        [table] = wheel_site.glob(f"modelyard/examples/{kind}/*.parquet")
        pl.read_parquet(table, n_rows=DEMO_ROWS[kind], memory_map=False).write_parquet(table)
    command = [sys.executable, wheel_site / "bin/modelyard", "demo", kind]
    finished = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(wheel_site)}, capture_output=True, text=True, check=False
    )
    assert "version 1 is champion" in finished.stderr, finished.stderr
    assert str(wheel_site) in finished.stderr
    assert Path(finished.stderr.split("Report: ")[1].splitlines()[0]).is_file()
    assert "actual" in finished.stdout


@pytest.fixture(scope="module")
def wheel_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(floors.ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    site = folder / "python3.11/site-packages"
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, folder / "source"], check=True)
    return site


def test_the_floor_check_catches_an_upward_and_a_sideways_import(tmp_path):
    sources = {
        "components/automl/a.py": "from modelyard.components.thresholds import train",
        "components/automl/b.py": "from modelyard.components.features.job import TableJob",
        "modelyard/c.py": "def f():\n    from modelyard import registry",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [line.split(":")[0] for line in floors.violations(tmp_path)] == ["modelyard/c.py", "components/automl/a.py"]


def test_the_readmes_python_example_runs(cli):
    customers().drop(columns="socks").to_csv("customers.csv", index=False)
    customers(30, seed=1).to_csv("new.csv", index=False)
    cli("init", "customers.csv", "--target", "pairs")
    names = {}
    exec((floors.ROOT / "README.md").read_text("utf-8").split("```python")[1].split("```")[0], names)
    assert names["result"].promoted
    assert list(names["answers"].columns) == list(modelyard.load("draft").predict(pd.read_csv("new.csv")).columns)
