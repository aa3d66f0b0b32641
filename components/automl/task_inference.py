"""Is a numeric target a set of classes or a quantity? Rules and a small model each give an opinion."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modelyard.components.automl.job import TaskName
from modelyard.components.automl.target_shape import TargetShape
from modelyard.components.learners.ensemble import sigmoid
from modelyard.components.learners.graph_runner import Graph
from modelyard.words import Words

TASK_MODEL = Path(__file__).with_name("task_model.onnx")
FEW, MANY = 10, 100
OVERRULING_CHANCE = 0.8
JAPANESE = {"binary": "二値分類", "multiclass": "多クラス分類", "regression": "回帰"}


class Opinion(NamedTuple):
    task: TaskName
    reason: Words
    certain: bool = False


def by_rules(shape: TargetShape) -> Opinion:
    n = f"{shape.distinct:,.0f}"
    if shape.distinct == 2:
        return Opinion("binary", Words("it has two values", "値が 2 種類です"), certain=True)
    if not shape.whole:
        reason = Words(f"it has {n} values, some with fractions", f"小数を含む {n} 種類の値があります")
        return Opinion("regression", reason, certain=shape.distinct > FEW)
    if shape.distinct > MANY or shape.distinct_share > 0.4:
        reason = Words(f"it has {n} different numbers", f"{n} 種類の数値があります")
        return Opinion("regression", reason, certain=shape.distinct_share > 0.4 or shape.distinct > 5 * MANY)
    if shape.distinct <= FEW:
        return Opinion("multiclass", Words(f"it has only {n} whole numbers", f"整数が {n} 種類だけです"))
    if shape.is_count or shape.density < 0.9 or shape.smoothness > 0.6:
        return Opinion(
            "regression", Words(f"its {n} values spread like a quantity", f"{n} 種類の値が数量らしい分布です")
        )
    return Opinion("multiclass", Words(f"its {n} values look like codes", f"{n} 種類の値が分類コードに見えます"))


@cache
def _task_model() -> Graph:
    return Graph(TASK_MODEL.read_bytes())


def by_model(shape: TargetShape) -> tuple[TaskName, float]:
    """The model's task, and its chance."""
    is_quantity = float(sigmoid(_task_model()(np.array([shape], np.float32)))[0, 0])
    if is_quantity > 0.5:
        return "regression", is_quantity
    return "binary" if shape.distinct == 2 else "multiclass", 1 - is_quantity


def infer_task(shape: TargetShape) -> Opinion:
    """The rules' task, unless they are unsure and the model is confident of another."""
    rules, (guess, chance) = by_rules(shape), by_model(shape)
    if guess == rules.task:
        en, ja = rules.reason
        return rules._replace(reason=Words(f"{en}; rules and model agree", f"{ja}。ルールとモデルの判定は一致しました"))
    reason = Words(
        f"the two checks disagree. Rules say {rules.task}, as {rules.reason.en}; the model says {guess} ({chance:.0%})",
        f"判定が分かれました。ルールは{JAPANESE[rules.task]}（{rules.reason.ja}）、モデルは{JAPANESE[guess]}（{chance:.0%}）です",
    )
    return Opinion(guess if chance >= OVERRULING_CHANCE and not rules.certain else rules.task, reason)
