"""A trained AutoML model."""

from typing import Self

import numpy as np

from modelyard.components.automl.job import AutomlJob
from modelyard.components.automl.target import Classes
from modelyard.components.learners.model import TableModel
from modelyard.components.learners.task import METRICS
from modelyard.model import Answers, Model
from modelyard.model_format import Files
from modelyard.tables.columns import numbers
from modelyard.tables.table import Array, Table

CLASSES = "classes.json"


class AutomlModel(TableModel):
    job: AutomlJob

    def __init__(self, job: AutomlJob, files: Files) -> None:
        super().__init__(job, files)
        self.classes = Classes.model_validate_json(files[CLASSES]) if CLASSES in files else None

    def labels(self, table: Table) -> Array:
        if self.classes:
            return self.classes.positions(self.job, table)
        return numbers(table, self.job.target, self.job.types[self.job.target])

    def output_columns(self, answers: Array) -> Answers:
        if not self.classes:
            return {"prediction": answers[:, 0]}
        chances = {f"p_{name}": column for name, column in zip(self.classes.typed, answers.T, strict=True)}
        return {"prediction": self.classes.values[self.task.choose(answers)], **chances}

    def headline(self, answers: Array, original: Array) -> Array:
        return answers[np.arange(len(answers)), self.task.choose(original)]

    def rival_raw_answers(self, rival: Self, table: Table) -> Array:
        """Over this model's classes, of which the rival may lack some."""
        answers = rival.raw_answers(table)
        if not self.classes or not rival.classes:
            return answers
        if METRICS[self.task.metric].judges_choice:
            answers = rival.task.truth(rival.task.choose(answers))
        theirs = dict(zip(rival.classes.keys, answers.T, strict=True))
        return np.column_stack([theirs.get(key, np.zeros(len(table))) for key in self.classes.keys])

    def differs_from(self, champion: Model) -> str | None:
        if isinstance(champion, AutomlModel) and (champion.classes is None) != (self.classes is None):
            return f"its task is {champion.job.task}"
        return super().differs_from(champion)


MODEL = AutomlModel
