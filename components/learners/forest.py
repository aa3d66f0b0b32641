"""A forest of extremely randomised trees. It fits the perfect answers directly, so one regressor serves every task."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from modelyard.components.learners.dataset import Dataset
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.ensemble import Head, Member
from modelyard.components.learners.member import ForestRecipe, Trained
from modelyard.components.learners.scaling import scaled
from modelyard.components.learners.tree_export import forest_trees, to_onnx, walking_cost
from modelyard.process import cores
from modelyard.tables.table import Array

TREES_BETWEEN_CHECKS = 40
DOUBT = 0.005
"""The share of each answer given to the base rates, since a forest often gives a class no chance at all."""


def train(recipe: ForestRecipe, dataset: Dataset, pretrained: Path | None, deadline: Deadline) -> Trained:
    task, matrix, folds = dataset.task, dataset.matrix, dataset.folds
    if task.shape == "number":
        target, head = scaled(dataset.labels, on_logs=False)
    else:
        target = task.truth(dataset.labels)
        head = Head(link="identity", scale=[1 - DOUBT], shift=[DOUBT * rate for rate in task.naive])

    def grown(rows: Array, until: Deadline) -> Any:
        forest = ExtraTreesRegressor(
            min_samples_leaf=recipe.leaf_rows,
            max_features=0.6 if task.shape == "number" else 0.33,
            random_state=recipe.seed,
            n_jobs=cores(),
            warm_start=True,
        )
        inputs, outputs = matrix[rows], target[rows]
        # A few trees first, in case the budget is tight.
        for trees in (cores(), *range(TREES_BETWEEN_CHECKS, recipe.trees, TREES_BETWEEN_CHECKS), recipe.trees):
            if trees > len(getattr(forest, "estimators_", [])):
                forest.set_params(n_estimators=trees).fit(inputs, outputs)
            if until.passed:
                break
        return forest.set_params(n_jobs=1)  # Threads would add the trees' answers up in any order.

    validated = np.flatnonzero(folds < recipe.validated)
    scores = np.zeros((len(validated), task.width))
    for fold in range(recipe.validated):
        forest = grown(folds != fold, deadline.share(0.7 / (recipe.validated + 1 - fold)))
        inside = folds[validated] == fold
        scores[inside] = forest.predict(matrix[validated[inside]]).reshape(-1, task.width)
    shipped = list(forest_trees(grown(np.ones(len(folds), bool), deadline.share(0.5))))
    graph = to_onnx(shipped, matrix.shape[1], task.width)
    return Trained(Member(name=recipe.name, head=head), graph, head(scores), walking_cost(shipped))
