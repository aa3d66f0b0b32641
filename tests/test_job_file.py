from pathlib import Path

import pytest

from modelyard import UserError
from modelyard.job import Stage
from modelyard.job_file import load_job

START = "name: shoes\nkind: quantity\ndata: data.csv\n"


def job_of(text, **overrides):
    Path("jobs").mkdir(exist_ok=True)
    Path("jobs/data.csv").write_text("a,b\n1,2\n")
    Path("jobs/job.yaml").write_text(text, encoding="utf-8")
    return load_job("jobs/job.yaml", overrides)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (START + "target: b\ntreshold: [1]\n", ["line 5", "'treshold'", "Did you mean 'thresholds'?"]),
        (START + "taget: b\n", ["line 4", "Did you mean 'target'?"]),
        (START, ["'target' is missing"]),
        ("kind: quantity\ndata: data.csv\ntarget: b\n", ["'name' is missing"]),
        (START.replace("quantity", "quantiy") + "target: b\n", ["line 2", "Did you mean 'quantity'?"]),
        (START.replace("data.csv", "dta.csv") + "target: b\n", ["line 3", "no file", "Did you mean 'data.csv'?"]),
        (START.replace("shoes", "a' or 1") + "target: b\n", ["line 1", "letters, digits"]),
        (START + "target: b\ntarget: a\n", ["line 5", "twice"]),
        (START + "target: b\nthresholds: [1, two]\n", ["line 5", "list of numbers"]),
        (START + "target: b\nthresholds: [1, 1.0]\n", ["line 5", "once"]),
        (START + "target: b\nholdout: 20\n", ["line 5", "between 0 and 1"]),
        (START + "target: b\nmembers: [xgboost]\n", ["line 5", "'lightgbm'"]),
        (START + "target: b\nauxiliary: [b]\n", ["is the target"]),
        (START + "target: b\n  seed: 1\n", ["line 5", "not valid YAML"]),
        (START + "target: b\ntask: binary\n", ["line 5", "no key 'task'"]),
        (START + "target: b\nthresholds: [100, 1,500]\n", ["line 5", "1,500 would be read as two"]),
        (START + "target: b\ntypes: {a: text, a: number}\n", ["line 5", "'a' appears twice"]),
        (START + "target: b\ncloud: {resources: {train: {memory: 32GB}}}\n", ["line 5", "like 16G"]),
        (START.replace("data.csv", r'"data\new.csv"') + "target: b\n", ["line 3", "single quotes"]),
        ("- a\n", ["not a job file"]),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(text, expected):
    with pytest.raises(UserError) as raised:
        job_of(text)
    assert all(part in str(raised.value) for part in expected), raised.value


def test_values_mean_what_the_user_typed():
    job = job_of(
        "\ufeff" + START.replace("data.csv", r".\data.csv") + "target: no\nignore: 2024\nthresholds: [10, 2.50]\nid:\n"
    )
    assert (job.target, job.ignore, job.thresholds, job.id) == ("no", ["2024"], ["2.50", "10"], None)
    assert Path(job.data) == Path("jobs/data.csv").absolute()


def test_a_share_may_be_a_percentage_and_a_list_needs_no_spaces():
    job = job_of(START + "target: b\nholdout: 25%\nthresholds: [1,100,500]\n")
    assert (job.holdout, job.cuts) == (0.25, [1, 100, 500])


def test_keywords_override_the_file_and_their_paths_start_here():
    Path("other.csv").write_text("a,b\n1,2\n")
    job = job_of(START + "target: b\nseed: 1\n", seed=2, data=Path("other.csv"))
    assert (job.seed, Path(job.data)) == (2, Path("other.csv").absolute())


def test_a_stage_sees_only_the_settings_that_it_uses():
    job = job_of(START + "target: b\n")
    for change, first in [
        ({"language": "ja"}, Stage.REPORT),
        ({"time_budget": 9}, Stage.TRAINING),
        ({"seed": 1}, Stage.FEATURES),
    ]:
        changed = [job.replacing(**change).for_stage(stage) != job.for_stage(stage) for stage in Stage]
        assert changed == [stage >= first for stage in Stage]
