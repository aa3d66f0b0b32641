"""The model that a user would get from LightGBM alone."""

import lightgbm
import numpy as np

from modelyard.components.learners.boosters import FIXED, view_of
from modelyard.components.learners.dataset import Dataset
from modelyard.components.learners.ensemble import Head, Member
from modelyard.components.learners.member import BoosterRecipe, Trained
from modelyard.components.learners.tree_export import booster_trees, to_onnx
from modelyard.process import cores

BASELINE_ROWS = 300_000
"""Its hundred small trees gain little from more, and on millions of rows would take longer than the model itself."""


def plain_baseline(dataset: Dataset) -> Trained:
    """LightGBM as it comes: one booster, or one for each threshold. Reports show it beside the members."""
    task, parameters = dataset.task, FIXED | {"num_threads": cores()}
    if task.shape == "ordinal":
        targets, objective, head = list(task.truth(dataset.labels).T), {"objective": "binary"}, Head(link="sigmoid")
    else:
        plain = BoosterRecipe(name="", title=("", ""), family="", parameters={}, rounds=0)
        _, target, _, objective, head, _ = view_of(plain, dataset)
        targets = [target]
    targets = [target[:BASELINE_ROWS] for target in targets]  # Rows lie in hashed order, so this is a sample.
    classes = int(objective.get("num_class", 1))
    binned = lightgbm.Dataset(dataset.matrix[:BASELINE_ROWS], targets[0], params=parameters).construct()
    trees = [
        tree._replace(first_output=tree.first_output + number)
        for number, target in enumerate(targets)
        for tree in booster_trees(
            lightgbm.train(parameters | objective, binned.set_label(target)).model_to_string(), classes
        )
    ]
    graph = to_onnx(trees, dataset.matrix.shape[1], classes * len(targets))
    return Trained(Member(name="baseline", head=head), graph, np.empty(0))
