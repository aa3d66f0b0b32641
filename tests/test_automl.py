from functools import partial

import numpy as np
import pandas as pd
import pytest
from samples import customers
from sklearn.metrics import balanced_accuracy_score, f1_score

import modelyard
from modelyard import UserError
from modelyard.components.automl import make_task_model, train
from modelyard.components.automl.target_shape import TargetShape
from modelyard.components.automl.task_inference import TASK_MODEL, by_model, by_rules, infer_task
from modelyard.job_file import load_job
from modelyard.tables.table import Table

RANDOM = np.random.default_rng(0)
quick_fit = partial(modelyard.fit, kind="automl", target="y", ignore=["pairs", "socks"], time_budget=1)


def settled(values, champion=None, **settings):
    table = customers(len(values)).assign(y=values)
    return train.settle(load_job(None, {"kind": "automl", "target": "y", "data": table, **settings}), champion)


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (RANDOM.choice(["yes", "no"], 500), "binary"),
        (RANDOM.choice([0.5, 7], 500), "binary"),
        (RANDOM.choice(["a", "b", "NA"], 500), "multiclass"),
        (RANDOM.integers(1, 6, 500), "multiclass"),
        (RANDOM.integers(0, 26, 5000), "multiclass"),
        (RANDOM.normal(size=500), "regression"),
        (RANDOM.normal(40, 9, 500).round(), "regression"),
        ([f"{n:,}円" for n in RANDOM.integers(1000, 90_000, 500)], "regression"),
    ],
)
def test_the_task_is_inferred_and_told(values, task, capsys):
    assert settled(values).task == task
    assert f"The task for 'y' is {task}: it" in capsys.readouterr().err


def test_a_count_is_regression_and_points_to_quantity(capsys):
    assert settled(np.random.default_rng(0).negative_binomial(0.8, 0.2, 5000)).task == "regression"
    assert "`kind: quantity`" in capsys.readouterr().err


def test_a_disagreement_is_told():
    shape = TargetShape.of(np.arange(9.0), np.array([3000, 1500, 700, 300, 130, 50, 20, 6, 1]))
    assert (by_rules(shape).task, by_model(shape)[0]) == ("multiclass", "regression")
    assert infer_task(shape).task == "regression"
    assert "disagree" in infer_task(shape).reason.en


def test_the_shipped_task_model_knows_targets_that_it_was_not_trained_on():
    shapes, are_quantities = make_task_model.generated(400, seed=1)
    assert TASK_MODEL.stat().st_size < 200_000
    assert (
        np.mean(
            [(by_model(shape)[0] == "regression") == truth for shape, truth in zip(shapes, are_quantities, strict=True)]
        )
        > 0.95
    )


def test_the_task_can_be_set_and_is_inherited():
    ratings = np.random.default_rng(0).integers(1, 6, 500)
    champion = quick_fit(data=customers(500).assign(y=ratings), task="regression")
    assert settled(ratings, champion).task == "regression"


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["same"] * 100, {}, "Every row has the same 'y'"),
        ([7.0] * 100, {}, "Every row has the same 'y'"),
        ([None] * 100, {}, "Only 0 rows"),
        (np.arange(100), {}, "looks like an id"),
        ([f"order-{n}" for n in range(100)], {}, "looks like an id"),
        ([f"a long review, number {n}" for n in range(100)], {}, "as an id or free text would"),
        (pd.date_range("2024-01-01", periods=100), {}, "holds dates"),
        (["a", "b", "c", "d"] * 25, {"task": "binary"}, "'y' has 4"),
        (["a", "b"] * 50, {"task": "regression"}, "row 1, column 'y': 'a' is not a number"),
        (["a", "b"] * 50, {"metric": "rmse"}, "rmse does not measure a binary task"),
    ],
)
def test_a_target_that_cannot_be_learned_is_refused(values, settings, message):
    with pytest.raises(UserError, match=message):
        settled(values, **settings)


@pytest.mark.parametrize(
    "names", [("007", "010"), ("None", "ＶＩＰ"), (-1, 1), (0.0, 1.0), (False, True), ("No", "Yes"), ("1", "2")]
)
def test_labels_come_back_as_typed(names):
    table = customers(300)
    table["y"] = [names[old] for old in (table.age > 50).tolist()]
    answers = quick_fit(data=table).predict(table)
    assert list(answers.columns) == ["prediction", *(f"p_{name}" for name in names)]
    assert answers.prediction.dtype == table.y.dtype
    assert (answers.prediction == table.y).mean() > 0.95


def test_whole_numbers_in_a_csv_file_come_back_as_numbers():
    table = customers(300).assign(y=lambda frame: frame.age // 30)
    table.to_csv("data.csv", index=False)
    assert (quick_fit(data="data.csv").predict(table).prediction == table.y).mean() > 0.95


def test_a_class_with_one_row_is_kept_and_told(capsys):
    table = customers(300).assign(y=lambda frame: np.where(frame.age > 50, "old", "young"))
    table.loc[0, "y"] = "unique"
    answers = quick_fit(data=table, time_budget=None).predict(table)
    assert "hardly ever be predicted: 'unique'" in capsys.readouterr().err
    np.testing.assert_allclose(answers[["p_old", "p_unique", "p_young"]].sum(axis=1), 1)


@pytest.mark.parametrize(("metric", "score"), [("f1", f1_score), ("balanced_accuracy", balanced_accuracy_score)])
def test_the_metric_decides_how_a_rare_class_is_chosen_and_chances_stay_true(metric, score):
    def table(seed):
        rows = customers(4000, seed)
        return rows.assign(y=np.random.default_rng(seed + 9).random(4000) < 0.25 * (rows.age > 68) + 0.005)

    rows = table(1)
    plain, tuned = (quick_fit(data=table(0), metric=name, time_budget=2).predict(rows) for name in ("log_loss", metric))
    assert score(rows.y, tuned.prediction) > score(rows.y, plain.prediction) + 0.2
    assert tuned.p_True.mean() == pytest.approx(rows.y.mean(), abs=0.015)


def test_mae_aims_at_the_median_and_rmse_at_the_mean(capsys):
    table = customers(2000).assign(y=np.random.default_rng(3).lognormal(3, 1, 2000))
    means = {
        metric: quick_fit(data=table, metric=metric, time_budget=3).predict(table).prediction.mean()
        for metric in ("mae", "rmse")
    }
    assert means == pytest.approx({"mae": table.y.median(), "rmse": table.y.mean()}, rel=0.08)
    assert "y: target; skewed" in capsys.readouterr().err


def test_the_plan_has_a_line_a_column_and_warns_of_a_leak(capsys):
    table = customers().assign(y=lambda frame: frame.pairs > 2, refund=lambda frame: frame.y * 100 + frame.age / 100)
    quick_fit(data=table)
    told = capsys.readouterr().err.splitlines()
    assert all(sum(line.startswith(f"{column}: ") for line in told) == 1 for column in table)
    assert [line[:30] for line in told if "leak" in line] == ["Possible leak: 'refund' alone "]


def test_a_champion_with_fewer_classes_can_be_compared():
    table = customers().assign(y=lambda frame: np.select([frame.age < 35, frame.age < 60], ["b", "c"], "a"))
    champion, challenger = quick_fit(data=table[table.y != "a"]), quick_fit(data=table)
    loss, rows = challenger.loss(Table.of(table), of=champion), np.arange(600)
    assert loss(rows[table.y != "a"]) < 0.3 < 5 < loss(rows[table.y == "a"])


@pytest.mark.parametrize(("rows", "shares"), [(2000, [1 / 60] * 60), (100, [0.2] * 5), (2000, [0.99, 0.01])])
def test_a_recoded_target_is_called_a_leak(rows, shares, capsys):
    codes = np.random.default_rng(0).choice(len(shares), rows, p=shares)
    quick_fit(data=customers(rows).assign(y=[f"y{code}" for code in codes], copy=[f"c{code}" for code in codes]))
    assert capsys.readouterr().err.count("Possible leak: 'copy'") == 1


@pytest.mark.parametrize(("names", "task"), [(["1.1", "1.10", "1.2"], "multiclass"), ([2**60 + 1, 2**60 + 2, 5], None)])
def test_labels_that_are_equal_as_floats_stay_apart(names, task):
    model = quick_fit(data=customers(300).assign(y=names * 100), task=task)
    assert set(model.classes.typed) == set(names)
