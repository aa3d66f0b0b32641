"""The members that an AutoML job may train."""

from functools import partial
from typing import Any

from modelyard.components.learners.dataset import Outline
from modelyard.components.learners.member import ForestRecipe, Recipe
from modelyard.components.learners.planning import booster, net
from modelyard.words import Words

MANY_CLASSES = 10
"""Boosters grow a tree a class, so beyond this the net comes first."""
FINE_LEAVES = {"min_data_in_leaf": 5, "feature_fraction": 0.4, "lambda_l2": 1.0}
RANDOM_CUTS = {"extra_trees": True, "feature_fraction": 0.9, "bagging_fraction": 0.8, "bagging_freq": 1}


def by_default(outline: Outline) -> tuple[int, float]:
    """The effort and the seconds for a job without a budget."""
    return 1 if outline.rows < 60_000 else 0, 10


def menu(outline: Outline, effort: int) -> list[Recipe]:
    logs, small = outline.skewed, outline.rows < 5000
    sized_booster, sized_net = partial(booster, outline=outline, effort=effort), partial(net, outline=outline)
    boosted = sized_booster("lightgbm", Words("LightGBM", "LightGBM"), on_logs=logs, tuned=True, parameters=FINE_LEAVES)
    nets: dict[str, Any] = {"effort": effort, "copies": 3} if small else {"effort": effort}
    neural = sized_net("neural", Words("Neural net", "ニューラルネット"), **nets)
    coarse = sized_net("smooth", Words("Neural net, coarse bins", "ニューラルネット（粗い区間）"), bins=3, **nets)
    linear = sized_net("linear", Words("Linear model", "線形モデル"), effort=0, family="linear", hidden=[], bins=1)
    title = Words("LightGBM, shallow trees", "LightGBM（浅い木）")
    shallow = sized_booster("shallow", title, leaves=0.3, on_logs=logs, parameters={"min_data_in_leaf": 10})
    title = Words("LightGBM, deep trees with random cuts", "LightGBM（深い木、ランダムな分割）")
    deep = sized_booster("deep", title, leaves=2, parameters=RANDOM_CUTS)
    forest = ForestRecipe(
        name="forest",
        title=Words("Forest of random trees", "ランダムな木の森"),
        family="forest",
        trees=(80, 100, 300, 500)[effort] if small else 60,
        leaf_rows=1 + outline.rows * outline.task.width // 15_000 + outline.rows // 5000,
    )
    first: list[Recipe] = [boosted, neural] if outline.task.width <= MANY_CLASSES else [neural, boosted]
    if small:
        return [*first, forest, coarse, linear, deep, shallow]
    return [*first, shallow, linear, deep, forest, coarse]
