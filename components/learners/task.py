"""What the learners are asked for, and how their answers are scored.

Answers are (rows, width) arrays: the chance of reaching each threshold, the chance of each class, or one number.
Labels are a range's position, a class's position, or the number.
"""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from modelyard.components.evaluation.metrics import cross_table, precision_recall_curve, roc_curve
from modelyard.tables.table import Array

Metric = Literal[
    "brier", "log_loss", "accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision", "rmse", "mae"
]
Shape = Literal["ordinal", "classes", "number"]
LEAST_CHANCE = 1e-7
SIGNAL_CLASSES = 8
RARE_CLASS_ROWS = 5


class MetricFacts(NamedTuple):
    name: str
    name_ja: str
    higher_is_better: bool = False
    judges_choice: bool = False
    """It looks only at the class that is chosen, not at the chances."""


METRICS: dict[Metric, MetricFacts] = {
    "brier": MetricFacts("Brier score", "ブライアスコア"),
    "log_loss": MetricFacts("log loss", "対数損失"),
    "accuracy": MetricFacts("accuracy", "正解率", True, True),
    "balanced_accuracy": MetricFacts("balanced accuracy", "平均再現率", True, True),
    "f1": MetricFacts("F1", "F1 値", True, True),
    "roc_auc": MetricFacts("ROC AUC", "ROC AUC", True),
    "average_precision": MetricFacts("average precision", "平均適合率", True),
    "rmse": MetricFacts("RMSE", "RMSE"),
    "mae": MetricFacts("MAE", "MAE"),
}


class Task(BaseModel):
    shape: Shape
    width: int
    metric: Metric
    naive: list[float]
    """The answer that knows nothing of the row: the training rows' base rates, mean or median."""
    leanings: list[float] = []
    """What each class's chance is multiplied by before the largest is chosen."""

    @classmethod
    def of(cls, shape: Shape, width: int, metric: Metric, labels: Array) -> Self:
        task = cls(shape=shape, width=width, metric=metric, naive=[])
        task.naive = [float(np.median(labels))] if metric == "mae" else task.truth(labels).mean(axis=0).tolist()
        return task

    def truth(self, labels: Array) -> Array:
        """The perfect answers."""
        if self.shape == "number":
            return labels[:, None]
        positions = np.arange(self.width)
        return (labels[:, None] > positions if self.shape == "ordinal" else labels[:, None] == positions) * 1.0

    def signal(self, labels: Array) -> Array:
        """The labels as a few standardised columns, which categories and text are encoded by."""
        if self.shape == "classes":
            common = np.argsort(self.naive)[::-1][: min(self.width - 1, SIGNAL_CLASSES) + (self.width > 2)]
            columns = (labels[:, None] == common) * 1.0
        else:  # By rank, so that outliers do not decide.
            _, position, counts = np.unique(labels, return_inverse=True, return_counts=True)
            columns = (np.cumsum(counts) - counts / 2)[position, None]
        return np.asarray((columns - columns.mean(axis=0)) / (columns.std(axis=0) + 1e-12))

    def naive_answers(self, rows: int) -> Array:
        return np.tile(self.naive, (rows, 1))

    def choose(self, answers: Array) -> Array:
        return np.asarray((answers * (self.leanings or 1)).argmax(axis=1))

    @property
    def loss_name(self) -> str:
        facts = METRICS[self.metric]
        return f"1 − {facts.name}" if facts.higher_is_better else facts.name

    def loss(self, answers: Array, labels: Array, metric: Metric | None = None) -> float:
        """The metric, turned so that lower is better."""
        value = self.measure(answers, labels, metric := metric or self.metric)
        return 1 - value if METRICS[metric].higher_is_better else value

    def measure(self, answers: Array, labels: Array, metric: Metric) -> float:
        if METRICS[metric].judges_choice:
            return self._of_choices(self.choose(answers), labels, metric)
        if metric in ("roc_auc", "average_precision"):
            curve = roc_curve if metric == "roc_auc" else precision_recall_curve
            areas = [curve(labels == n, answers[:, n]).area for n in self._judged(labels) if (labels != n).any()]
            return float(np.mean(areas or [0.5]))
        if metric == "log_loss":
            return float(-np.log(answers[np.arange(len(labels)), labels].clip(LEAST_CHANCE)).mean())
        errors = answers - self.truth(labels)
        if metric == "mae":
            return float(abs(errors).mean())
        return float((errors**2).mean() ** (0.5 if metric == "rmse" else 1))

    @property
    def rarer_class(self) -> int:
        """Of two; the second if they are even."""
        return int(self.naive[1] <= self.naive[0])

    def _judged(self, labels: Array) -> Array:
        """The classes that a per-class metric averages over: the rarer of two, else all that occur."""
        return np.array([self.rarer_class]) if self.width == 2 else np.unique(labels)

    def _of_choices(self, chosen: Array, labels: Array, metric: Metric) -> float:
        if metric == "accuracy":
            return float((chosen == labels).mean())
        counts = cross_table(labels, chosen, (self.width, self.width))
        right, actual, said = counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0)
        if metric == "balanced_accuracy":
            return float((right[actual > 0] / actual[actual > 0]).mean())
        return float((2 * right / (actual + said).clip(1))[self._judged(labels)].mean())
