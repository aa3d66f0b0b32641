"""The settings of an AutoML job."""

from typing import Literal

from modelyard.components.features.job import TableJob
from modelyard.components.learners.task import Metric

TaskName = Literal["binary", "multiclass", "regression"]

CLASS_METRICS: tuple[Metric, ...] = (
    "log_loss",
    "accuracy",
    "balanced_accuracy",
    "f1",
    "roc_auc",
    "average_precision",
    "brier",
)
NUMBER_METRICS: tuple[Metric, ...] = ("rmse", "mae")


class AutomlJob(TableJob):
    task: TaskName | None = None
    metric: Metric | None = None

    @property
    def possible_metrics(self) -> tuple[Metric, ...]:
        """The first is the default."""
        return NUMBER_METRICS if self.task == "regression" else CLASS_METRICS

    def drafted(self) -> dict[str, tuple[object, str]]:
        return {
            "task": (self.task, "binary, multiclass or regression."),
            "metric": (self.metric, f"Or {', '.join(self.possible_metrics[1:])}."),
        }


JOB = AutomlJob
