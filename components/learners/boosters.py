"""LightGBM members."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import lightgbm
import numpy as np

from modelyard.components.learners.calibration import fit_head
from modelyard.components.learners.dataset import Dataset
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.ensemble import Head, Member
from modelyard.components.learners.graph_runner import Graph, in_chunks
from modelyard.components.learners.member import BoosterRecipe, Trained
from modelyard.components.learners.scaling import scaled, unbiased
from modelyard.components.learners.tree_export import (
    Tree,
    booster_trees,
    chain_cost,
    chain_to_onnx,
    to_onnx,
    walking_cost,
)
from modelyard.process import cores
from modelyard.tables.table import Array

# Column-wise histograms give the same trees on any number of cores.
FIXED: dict[str, Any] = {"verbose": -1, "deterministic": True, "force_col_wise": True, "feature_pre_filter": False}
CHECK_EVERY = 10
PATIENCE = 4
LEAST_SHARE = 0.1
"""Of the planned rounds. They are always trained, so that a busy machine cannot leave a constant model."""
NEGLIGIBLE = 1e-4
"""A check that lowers the loss by a smaller share is not worth its trees' time at prediction."""
UNNOTICEABLE_ROWS = 0.05
"""Nor is one that saves, over all validation rows, less than this many rows' first loss. On an easy target the loss
falls toward zero for ever."""

Round = Callable[[lightgbm.Booster], bool]
"""Adds a round of trees, and says whether nothing is left to learn."""


class View(NamedTuple):
    """The task as one problem for LightGBM."""

    matrix: Array
    target: Array
    rows: Array
    """The dataset's row behind each row of the matrix."""
    objective: dict[str, Any]
    head: Head
    one_round: Round = lightgbm.Booster.update


class Boosted(NamedTuple):
    booster: lightgbm.Booster
    rounds: int
    loss: float


def _chain_round(booster: lightgbm.Booster) -> bool:
    """Two trees in three may not look at the threshold, the last feature, so prediction walks them only once a row."""
    if booster.current_iteration() % 3 and not booster.update():
        return False
    others, share = [1] * (booster.num_feature() - 1), booster.params["feature_fraction"]
    is_finished = booster.reset_parameter({"feature_contri": [*others, 1], "feature_fraction": 1}).update()
    booster.reset_parameter({"feature_contri": [*others, 0], "feature_fraction": share})
    return is_finished


def view_of(recipe: BoosterRecipe, dataset: Dataset) -> View:
    task, matrix, labels = dataset.task, dataset.matrix, dataset.labels
    rows = np.arange(len(labels))
    if recipe.view == "chain":
        rows, positions = np.nonzero(labels[:, None] >= np.arange(task.width))
        pairs = np.concatenate([matrix[rows], positions[:, None]], axis=1, dtype=np.float32)
        return View(pairs, labels[rows] > positions, rows, {"objective": "binary"}, Head(link="chain"), _chain_round)
    if recipe.view == "score":
        return View(matrix, labels / task.width, rows, {"objective": "cross_entropy"}, Head(link="cumulative"))
    if task.shape == "number":
        values, head = scaled(labels, recipe.on_logs)
        return View(matrix, values, rows, {"objective": "l1" if task.metric == "mae" else "l2"}, head)
    if task.width == 2:
        return View(matrix, labels, rows, {"objective": "binary"}, Head(link="binary"))
    return View(matrix, labels, rows, {"objective": "multiclass", "num_class": task.width}, Head(link="softmax"))


def boost(
    parameters: dict[str, Any],
    sides: tuple[lightgbm.Dataset, lightgbm.Dataset | None],
    rounds: int,
    deadline: Deadline,
    one_round: Round,
    on_check: Callable[[int, float], None] | None = None,
) -> Boosted:
    """Add trees until the loss on the second side stops falling, or the rounds or the time run out."""
    training, validation = sides
    booster = lightgbm.Booster(parameters, training)
    if validation:
        booster.add_valid(validation, "validation")
    best, least_gain = Boosted(booster, 0, np.inf), 0.0
    for done in range(1, rounds + 1):
        last = one_round(booster) or done == rounds or (deadline.passed and done >= LEAST_SHARE * rounds)
        if done % CHECK_EVERY and not last:
            continue
        loss = booster.eval_valid()[0][2] if validation else 1 / done
        if validation and not best.rounds:
            least_gain = loss * UNNOTICEABLE_ROWS / validation.num_data()
        if loss < min(best.loss * (1 - NEGLIGIBLE), best.loss - least_gain):
            best = Boosted(booster, done, loss)
        if on_check:
            on_check(done, best.loss)
        if last or done - best.rounds >= max(PATIENCE * CHECK_EVERY, 2 / parameters["learning_rate"]):
            break
    return best


def train(recipe: BoosterRecipe, dataset: Dataset, pretrained: Path | None, deadline: Deadline) -> Trained:
    view = view_of(recipe, dataset)
    parameters = FIXED | view.objective | recipe.parameters | {"seed": recipe.seed, "num_threads": cores()}
    usable = view.rows < (recipe.most_rows or len(dataset.labels))  # Rows lie in hashed order, so this is a sample.
    target = view.target[usable].astype(np.float32)
    binned = lightgbm.Dataset(view.matrix[: usable.sum()], target, params=parameters, free_raw_data=False).construct()
    folds = dataset.folds[view.rows[usable]]
    sides = [(_subset(binned, folds != fold), _subset(binned, folds == fold)) for fold in range(recipe.validated)]

    trials: list[dict[str, Any]] = []
    if recipe.trials:
        from modelyard.components.learners.tuning import tune

        def trial(tried: dict[str, Any], until: Deadline, on_check: Callable[[int, float], None]) -> float:
            return boost(parameters | tried, sides[0], recipe.rounds, until, view.one_round, on_check).loss

        tuned, trials = tune(trial, recipe, len(dataset.labels), deadline.share(0.6))
        parameters |= tuned

    def on_fold(fold: int, threads: int, until: Deadline) -> Boosted:
        return boost(parameters | {"num_threads": threads}, sides[fold], recipe.rounds, until, view.one_round)

    bag = _cross_validate(on_fold, recipe.validated, deadline.share(0.55 if recipe.refit else 0.85))
    outputs, is_chain = view.objective.get("num_class", 1), recipe.view == "chain"
    shape = (dataset.matrix.shape[1], dataset.task.width if is_chain else outputs)
    export = chain_to_onnx if is_chain else to_onnx
    validated = np.flatnonzero(dataset.folds < recipe.validated)
    scores = np.zeros((len(validated), shape[1]))
    # One length for all: stopping each where its own fold is best would flatter the out-of-fold answers.
    rounds = round(np.mean([boosted.rounds for boosted in bag]))
    bagged = [_trees(boosted._replace(rounds=rounds), outputs) for boosted in bag]
    for fold, trees in enumerate(bagged):
        inside = dataset.folds[validated] == fold
        scores[inside] = in_chunks(Graph(export(trees, *shape)), dataset.matrix[validated[inside]])

    if recipe.refit:
        # More rows bear more trees.
        rounds = round(rounds / (1 - 0.5 / dataset.outline.folds))
        refitted = boost(parameters, (binned, None), rounds, deadline.share(0.9), view.one_round)
        bagged = [_trees(refitted, outputs)] if refitted.rounds >= 0.7 * rounds else bagged
    shipped = [tree._replace(values=tree.values / len(bagged)) for trees in bagged for tree in trees]

    head, labels = view.head, dataset.labels[validated]
    if recipe.view == "score":
        head = fit_head(dataset.task, scores, labels, slopes=dataset.task.width, caution=0.05)
    elif dataset.task.metric == "rmse":
        head = unbiased(head, scores, labels)
    cost = chain_cost(shipped, *shape) if is_chain else walking_cost(shipped)
    graph, out_of_fold = export(shipped, *shape), head(scores)
    if recipe.refit and dataset.outline.by_time and dataset.task.metric == "rmse":
        # The folds' shortfall includes the latest period's growth, which the refitted trees have learned already.
        head = unbiased(view.head, in_chunks(Graph(graph), dataset.matrix[validated]), labels)
    return Trained(Member(name=recipe.name, head=head), graph, out_of_fold, cost, trials)


def _subset(binned: lightgbm.Dataset, rows: Array) -> lightgbm.Dataset:
    return binned.subset(np.flatnonzero(rows).tolist()).construct()


def _cross_validate(on_fold: Callable[[int, int, Deadline], Boosted], folds: int, deadline: Deadline) -> list[Boosted]:
    """Folds side by side on a core each are quicker than one after another on all cores."""
    bag: list[Boosted] = []
    while waiting := range(len(bag), folds):
        wave, until = waiting[: cores()], deadline.share(1 / -(-len(waiting) // cores()))
        if 2 * len(wave) <= cores():
            # In this thread: a second team of OpenMP threads would make both sleep at every barrier.
            bag.append(on_fold(wave[0], cores(), deadline.share(1 / len(waiting))))
            continue
        with ThreadPoolExecutor(len(wave)) as pool:
            jobs = [pool.submit(on_fold, fold, 1, until) for fold in wave]
        bag += [job.result() for job in jobs]
    return bag


def _trees(boosted: Boosted, outputs: int) -> list[Tree]:
    return list(booster_trees(boosted.booster.model_to_string(num_iteration=boosted.rounds), outputs))
