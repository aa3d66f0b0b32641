import json
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import customers
from sklearn import metrics
from sklearn.ensemble import ExtraTreesRegressor

import modelyard
from modelyard.components.automl import members as automl_members
from modelyard.components.learners import boosters, member, planning
from modelyard.components.learners.blending import blend
from modelyard.components.learners.dataset import Dataset, Outline
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.ensemble import Head, Member
from modelyard.components.learners.graph_runner import Graph
from modelyard.components.learners.member import Trained
from modelyard.components.learners.net_layers import Nets, Ramps
from modelyard.components.learners.task import Task
from modelyard.components.learners.tree_export import booster_trees, chain_to_onnx, forest_trees, to_onnx
from modelyard.components.thresholds import members as quantity_members
from modelyard.components.thresholds import train
from modelyard.job_file import load_job


@pytest.fixture
def problem():
    random = np.random.default_rng(0)
    matrix = random.normal(size=(800, 4)).astype(np.float32)
    labels = (matrix[:, 0] > 0).astype(int) + (matrix[:, 1] > 0.5)
    matrix[random.random(800) < 0.2, 1] = np.nan
    return matrix, labels


def test_boosting_ends_on_a_target_that_is_learned_perfectly(problem):
    matrix, _ = problem
    training = lightgbm.Dataset(matrix[:100].round(), matrix[:100, 0].round() > 0)
    validation = training.create_valid(matrix[100:160].round(), matrix[100:160, 0].round() > 0)
    parameters = boosters.FIXED | {"objective": "binary", "learning_rate": 0.03, "lambda_l2": 3, "min_data_in_leaf": 2}
    boosted = boosters.boost(parameters, (training, validation), 3000, Deadline.after(None), lightgbm.Booster.update)
    assert boosted.loss < 0.05
    assert boosted.rounds < 1000


def test_an_exported_booster_answers_as_lightgbm_does(problem):
    matrix, labels = problem
    booster = lightgbm.train(
        {"objective": "multiclass", "num_class": 3, "verbose": -1}, lightgbm.Dataset(matrix, labels), 20
    )
    graph = Graph(to_onnx(list(booster_trees(booster.model_to_string(), 3)), 4, 3))
    matrix[:50, 0] = np.nan
    np.testing.assert_allclose(graph(matrix), booster.predict(matrix, raw_score=True), atol=1e-5)


@pytest.mark.parametrize("uses_position", [True, False])
def test_an_exported_chain_scores_each_position_as_lightgbm_does(problem, uses_position):
    matrix, labels = problem
    pairs = np.column_stack([np.repeat(matrix, 3, axis=0), np.tile(range(3), len(matrix)) * uses_position])
    reached = np.repeat(labels, 3) >= pairs[:, -1] + (not uses_position)
    parameters = {"objective": "binary", "feature_fraction": 0.6, "verbose": -1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(pairs, reached), 20)
    graph = Graph(chain_to_onnx(list(booster_trees(booster.model_to_string(), 1)), 4, 3))
    np.testing.assert_allclose(graph(matrix).ravel(), booster.predict(pairs, raw_score=True), atol=1e-5)


def test_an_exported_forest_answers_as_scikit_learn_does(problem):
    matrix, labels = problem
    forest = ExtraTreesRegressor(10, min_samples_leaf=3, random_state=0).fit(matrix, np.eye(3)[labels])
    np.testing.assert_allclose(
        Graph(to_onnx(list(forest_trees(forest)), 4, 3))(matrix), forest.predict(matrix), atol=1e-5
    )


@pytest.mark.parametrize("hidden", [[], [8, 8]])
def test_an_exported_net_answers_as_torch_does(problem, hidden):
    matrix, _ = problem
    nets = Nets(Ramps.fit(matrix, 5), [*hidden, 3], 2, torch.Generator().manual_seed(0))
    nets.weights.normal_(generator=nets.generator)
    expected = nets.scores(nets.weights, torch.as_tensor(matrix)).mean(dim=0)[:, :2]
    np.testing.assert_allclose(Graph(nets.to_onnx(2))(matrix), expected, atol=1e-3)


@pytest.mark.parametrize("width", [2, 4])
def test_metrics_agree_with_scikit_learn(width):
    random = np.random.default_rng(0)
    labels = random.choice(width, 500, p=np.arange(width, 0, -1) / sum(range(width + 1)))
    answers = random.integers(1, 5, (500, width)) + np.eye(width)[labels]
    answers, two = answers / answers.sum(axis=1, keepdims=True), width == 2
    truth, scores = (labels, answers[:, 1]) if two else (np.eye(width)[labels], answers)
    expected = {
        "log_loss": metrics.log_loss(labels, answers),
        "accuracy": metrics.accuracy_score(labels, answers.argmax(axis=1)),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, answers.argmax(axis=1)),
        "f1": metrics.f1_score(labels, answers.argmax(axis=1), average="binary" if two else "macro"),
        "roc_auc": metrics.roc_auc_score(truth, scores),
        "average_precision": metrics.average_precision_score(truth, scores),
    }
    task = Task.of("classes", width, "log_loss", labels)
    assert {name: task.measure(answers, labels, name) for name in expected} == pytest.approx(expected)


def test_a_blend_keeps_the_members_that_help_and_drops_the_rest():
    random = np.random.default_rng(0)
    labels = random.normal(size=4000)
    noise = {"good": 0.5, "also good": 0.5, "useless": 30}
    trained = [
        Trained(Member(name=name, head=Head(link="identity")), b"", (labels + random.normal(0, size, 4000))[:, None])
        for name, size in noise.items()
    ]
    kept = blend(Task.of("number", 1, "rmse", labels), trained, labels).members
    assert {one.name: one.weight for one in kept} == pytest.approx({"good": 0.5, "also good": 0.5}, abs=0.06)


def test_calibration_mends_an_overconfident_member():
    random = np.random.default_rng(0)
    odds = random.normal(size=20_000)
    labels = (random.random(20_000) < 1 / (1 + np.exp(-odds))).astype(int)
    overconfident = 1 / (1 + np.exp(-3 * odds[:, None]))
    trained = Trained(Member(name="bold", head=Head(link="chain")), b"", overconfident)
    mended = blend(Task.of("ordinal", 1, "brier", labels), [trained], labels).calibrated(overconfident)
    assert abs(mended[:, 0] - 1 / (1 + np.exp(-odds))).max() < 0.03


def outline_of(rows, slots, shape):
    task = Task(shape=shape, width=4, metric="brier", naive=[0.25] * 4)
    return Outline(
        task=task, rows=rows, dense_slots=slots, flag_slots=slots, folds=min(max(rows // 15_000, 5), 20), by_time=False,
        pairs_per_row=2, skewed=False, other_labels=3, pretraining_rows=0,
    )  # fmt: skip


@given(st.integers(30, 3_000_000), st.integers(1, 500), st.floats(0.5, 3600), st.booleans())
def test_a_plan_shares_out_no_more_than_the_budget(rows, slots, budget, is_quantity):
    menu, shape = (quantity_members.menu, "ordinal") if is_quantity else (automl_members.menu, "classes")
    recipes = planning.plan(menu, outline_of(rows, slots, shape), planning.Allowance(budget, 0, 10, seed=0))
    assert 0 < sum(recipe.seconds for recipe in recipes) <= budget
    assert len({recipe.validated for recipe in recipes}) == 1


def test_more_budget_buys_more_members_and_more_trials():
    short, long = (
        planning.plan(quantity_members.menu, outline_of(50_000, 20, "ordinal"), planning.Allowance(budget, 0, 10, 0))
        for budget in (4, 300)
    )
    assert [recipe.name for recipe in short] == ["score"]
    assert {recipe.family for recipe in long} == {"lightgbm", "neural", "multitask"}
    assert long[0].trials > 10 > short[0].trials


@pytest.mark.parametrize("name", ["score", "chain", "neural"])
def test_a_member_stops_when_its_time_is_up(name):
    job = train.settle(load_job(None, {"kind": "quantity", "target": "pairs", "data": customers(2000)}), None)
    train.split(job, Path("rows"), hold_out=False)
    train.prepare(job, Path("rows"), Path("features"))
    recipe = json.loads(train.plan(job, Path("features"))[name])
    for folder, seconds in (("hurried", 0), ("unhurried", None)):
        member.train_part(json.dumps(recipe | {"seconds": seconds}), Path("features"), None, Path(folder))
    hurried, unhurried = (member.load_parts([Path(folder)])[0][1] for folder in ("hurried", "unhurried"))
    assert len(hurried.trials) <= 1
    assert hurried.out_of_fold.std(axis=0).min() > 0.01
    assert not np.allclose(hurried.out_of_fold, unhurried.out_of_fold, atol=0.02)


@pytest.mark.parametrize(
    ("family", "names"),
    [("lightgbm", {"score", "chain"}), ("neural", {"neural", "smooth"}), ("multitask", {"multitask"})],
)
def test_each_family_learns_on_its_own(family, names):
    table = customers(1000).assign(tier=lambda frame: np.where(frame.socks > 4, "heavy", "light"))
    table.loc[::3, ["socks", "tier"]] = None
    model = modelyard.fit(
        kind="quantity", data=table, target="pairs", thresholds=[2], auxiliary=["socks", "tier"], members=family
    )
    assert {one.name for one in model.blend.members} <= names
    rows = customers(2000, seed=1)
    errors = model.predict(rows.drop(columns="socks")).p_ge_2 - (rows.pairs >= 2)
    assert (errors**2).mean() < 0.65 * (rows.pairs >= 2).var()


def test_the_chain_tells_thresholds_apart_in_a_table_of_one_column():
    random = np.random.default_rng(0)
    size = random.random(3000)
    labels = (size > 0.3) * 1 + (size > 0.7)
    task, nothing = Task.of("ordinal", 2, "brier", labels), np.empty((0, 0))
    counts = {"rows": 3000, "dense_slots": 1, "flag_slots": 0, "folds": 5, "other_labels": 0, "pretraining_rows": 0}
    outline = Outline(task=task, by_time=False, pairs_per_row=2, skewed=False, **counts)
    dataset = Dataset(outline, size[:, None].astype(np.float32), labels, np.arange(3000) % 5, *[nothing] * 3)
    [recipe] = [recipe for recipe in quantity_members.menu(outline, 0) if recipe.name == "chain"]
    assert task.loss(boosters.train(recipe, dataset, None, Deadline()).out_of_fold, labels[::5]) < 0.01


def test_a_refit_under_a_time_split_counts_growth_once():
    random, rows = np.random.default_rng(0), 1500
    matrix = np.column_stack([np.arange(rows), random.normal(size=rows)]).astype(np.float32)
    labels = np.exp(2 * matrix[:, 0] / rows + 0.3 * matrix[:, 1]).astype(float)
    sizes = dict.fromkeys(["flag_slots", "other_labels", "pretraining_rows"], 0) | {
        "dense_slots": 2,
        "pairs_per_row": 1,
    }
    outline = Outline(task=Task.of("number", 1, "rmse", labels), rows=rows, folds=5, by_time=True, skewed=True, **sizes)
    folds, nothing = np.arange(rows)[::-1] * 5 // rows, np.empty((0, 0))
    settings = {"parameters": {"learning_rate": 0.2}, "rounds": 100, "on_logs": True, "refit": True}
    recipe = member.BoosterRecipe(name="trees", title=("", ""), family="lightgbm", **settings)
    trained = boosters.train(
        recipe, Dataset(outline, matrix, labels, folds, nothing, nothing, nothing), None, Deadline()
    )
    assert trained.member.head(Graph(trained.graph)(matrix)).mean() == pytest.approx(labels.mean(), rel=0.03)
