"""A saved table model: an encoder and a blend. A kind adds how its target is read and how its answers are shown."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from modelyard.components.features.blanks import refusing_blank
from modelyard.components.features.encoder import Encoder
from modelyard.components.features.job import TableJob
from modelyard.components.features.keys import Learned
from modelyard.components.features.unseen import UnseenValues
from modelyard.components.learners.ensemble import Blend, Ensemble
from modelyard.components.learners.explaining import reasons
from modelyard.components.learners.task import METRICS, Task
from modelyard.model import Answers, Loss, Model
from modelyard.model_format import Files
from modelyard.tables.table import Array, Table

IMPORTANT_SHARE = 0.05
EXAMPLE_CELLS = {"band": 1, "time": "09:00", "nested": None}


class Description(BaseModel):
    blend: Blend
    importance: dict[str, float]


class TableModel(Model):
    job: TableJob

    def __init__(self, job: TableJob, files: Files) -> None:
        super().__init__(job, files)
        self.encoder = Encoder.model_validate_json(files["encoder.json"])
        description = Description.model_validate_json(files["model.json"])
        self.blend, self.importance = description.blend, description.importance
        important = min(IMPORTANT_SHARE, max(self.importance.values()))
        self.relied_on = {
            encoding.column: encoding.read_as
            for encoding in self.encoder.encodings
            if self.importance[encoding.column] >= important and encoding.blank_share < 0.5
        }

    @abstractmethod
    def labels(self, table: Table) -> Array:
        """The table's true targets, as the task numbers them."""

    @abstractmethod
    def output_columns(self, answers: Array) -> Answers:
        """From raw answers."""

    @abstractmethod
    def headline(self, answers: Array, original: Array) -> Array:
        """The one number a row that reasons explain, given the rows' `original` answers."""

    @property
    def task(self) -> Task:
        return self.blend.task

    @property
    def columns(self) -> list[str]:
        return list(self.encoder.slots)

    def example_row(self) -> dict[str, Any]:
        own = {name: EXAMPLE_CELLS[read_as] for name, read_as in self.column_types.items() if read_as in EXAMPLE_CELLS}
        return super().example_row() | own

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.blend, self.files)

    @cached_property
    def learned(self) -> Learned:
        return Learned.from_files(self.files)

    def raw_answers(self, table: Table) -> Array:
        return self.ensemble(self.encoder.encode(table))

    def answer(self, batches: Iterable[Table], explain: bool) -> Iterator[tuple[Table, Answers]]:
        return ((table, self._answer_batch(table, matrix, explain)) for table, matrix in self._encoded(batches))

    def checked(self, batches: Iterable[Table]) -> Iterator[Table]:
        return (table for table, _ in self._encoded(batches))

    def _encoded(self, batches: Iterable[Table]) -> Iterator[tuple[Table, Array]]:
        unseen = UnseenValues(self.encoder, self.relied_on)
        for table in refusing_blank(batches, self.relied_on):
            matrix = self.encoder.encode(table)
            unseen.add(table, matrix)
            yield table, matrix
        unseen.check()

    def _answer_batch(self, table: Table, matrix: Array, explain: bool) -> Answers:
        answers = self.ensemble(matrix)
        if not explain:
            return self.output_columns(answers)
        why = reasons(lambda changed: self.headline(self.ensemble(changed), answers), self.encoder, table, matrix)
        return self.output_columns(answers) | why

    def loss(self, table: Table, of: Self | None = None) -> Loss:
        return self._loss(self.rival_raw_answers(of, table) if of else self.raw_answers(table), table)

    def rival_raw_answers(self, rival: Self, table: Table) -> Array:
        return rival.raw_answers(table)

    def naive_loss(self, table: Table) -> Loss:
        return self._loss(self.task.naive_answers(len(table)), table)

    def _loss(self, answers: Array, table: Table) -> Loss:
        labels = self.labels(table)
        return lambda rows: self.task.loss(answers[rows], labels[rows])

    @property
    def loss_name(self) -> str:
        return self.task.loss_name

    @property
    def counts_errors(self) -> bool:
        return METRICS[self.task.metric].higher_is_better

    def has_learned(self, table: Table) -> Array:
        return np.asarray(self.learned.covers(table))
