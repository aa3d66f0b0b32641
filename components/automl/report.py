"""Evaluate an AutoML model on its held-out rows."""

from pathlib import Path
from typing import Any

import numpy as np

from modelyard.components.automl.job import AutomlJob
from modelyard.components.automl.model import AutomlModel
from modelyard.components.automl.target import Classes
from modelyard.components.evaluation import charts
from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.curves import question_charts, questions
from modelyard.components.evaluation.metrics import cross_table
from modelyard.components.evaluation.page import render
from modelyard.components.learners.leaderboard import describe_training
from modelyard.components.learners.task import METRICS, Task
from modelyard.model import Evaluation
from modelyard.tables.handover import UNIT, load_table
from modelyard.tables.table import Array
from modelyard.words import Language, Words

SHOWN_CLASSES = 10


def evaluate(job: AutomlJob, model: AutomlModel, rows: Path, features: Path, parts: list[Path]) -> Evaluation:
    held_out, task = load_table(rows, "holdout"), model.task
    answers, labels, naive = model.raw_answers(held_out), model.labels(held_out), task.naive_answers(len(held_out))
    comparison = compare(model.loss(held_out), model.naive_loss(held_out), held_out[UNIT].to_numpy())
    measured = {
        metric: (task.measure(answers, labels, metric), task.measure(naive, labels, metric))
        for metric in dict.fromkeys([task.metric, *job.possible_metrics])
    }
    training = describe_training(model, held_out, rows, features, parts, job.language)
    if model.classes:
        sections = _class_sections(task, model.classes, answers, labels, job.language)
    else:
        sections = _number_sections(answers[:, 0], labels, job.language)
    report = render(
        "modelyard.components.automl",
        job.language,
        title=job.name,
        job=job,
        comparison=comparison,
        measured=[(METRICS[metric], *values) for metric, values in measured.items()],
        training=training,
        **sections,
    )
    metrics: dict[str, float] = {metric: ours for metric, (ours, _) in measured.items()}
    metrics |= {f"naive_{task.metric}": measured[task.metric][1], "gain_over_naive": comparison.gain}
    return Evaluation(metrics | training.metrics, report, training.tables, warnings=training.warnings)


def _class_sections(task: Task, classes: Classes, answers: Array, labels: Array, language: Language) -> dict[str, Any]:
    """The commonest classes in full, and any others as one."""
    shown = np.sort(np.argsort(task.naive, kind="stable")[::-1][:SHOWN_CLASSES])
    names = [str(classes.typed[position]) for position in shown]
    charted = [task.rarer_class] if task.width == 2 else list(range(len(shown)))
    truth, chances = task.truth(labels)[:, shown[charted]], answers[:, shown[charted]]
    asked = questions([names[n] for n in charted], truth, chances, are_chances=True)
    chosen, slot = task.choose(answers), np.full(task.width, len(shown))
    slot[shown] = np.arange(len(shown))
    if task.width > len(shown):
        names.append(Words("(any other)", "（その他）").spoken(language))
    confusion = cross_table(slot[labels], slot[chosen], (len(names), len(names)))
    return {"names": names, "confusion": confusion, "questions": asked, "charts": question_charts(asked, language)}


def _number_sections(predicted: Array, actual: Array, language: Language) -> dict[str, Any]:
    said, residuals = Words("Predicted", "予測値").spoken(language), actual - predicted
    drawn = {
        "actual": charts.scatter_chart(predicted, actual, said, Words("Actual", "実際の値").spoken(language), slope=1),
        "residuals": charts.scatter_chart(
            predicted, residuals, said, Words("Actual less predicted", "残差（実際 − 予測）").spoken(language), slope=0
        ),
    }
    return {"names": None, "charts": drawn, "typical_errors": np.quantile(abs(residuals), [0.5, 0.9])}
