"""How the gate checks the data and the refit of a table model."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.components.evaluation.data_checks.sample import Column, periods_of
from modelyard.components.evaluation.gate_policy import GatePolicy, Measures, refit_is_worse
from modelyard.components.evaluation.leaks import model_leak
from modelyard.components.evaluation.metrics import rank_correlation, roc_curve
from modelyard.components.features.encoder import CategoryEncoding
from modelyard.components.features.keys import Identity, content_hashes
from modelyard.components.features.splits import times
from modelyard.components.learners.model import TableModel
from modelyard.components.learners.task import SIGNAL_CLASSES
from modelyard.model import Loss
from modelyard.tables.handover import UNIT, load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words

T = TypeVar("T", bound=TableModel)

MAX_GROWTH, STRETCHES = 2, 10
MAX_REFIT_ROWS = 10_000


class TablePolicy(GatePolicy[T]):
    skill_name = Words("correlation with it", "実際の値との相関")

    def __init__(self, model: T) -> None:
        super().__init__(model)
        self.error_name = Words("Brier score", "ブライアスコア")
        if model.task.shape == "number":
            self.error_name = Words("RMSE, allowing for growth,", "成長分を除いた RMSE")

    @abstractmethod
    def target(self, table: Table) -> Column: ...

    @abstractmethod
    def truth(self, table: Table) -> Array:
        """The perfect predictions. A class that the model does not know is a row of zeros."""

    @abstractmethod
    def label_hashes(self, table: Table) -> Array: ...

    @property
    def learned_rows(self) -> int:
        return len(self.model.learned.sets[0][1])

    def columns(self, table: Table) -> list[Column]:
        columns = [self.target(table)]
        for encoding in self.model.encoder.encodings:
            column = Column.read(table, encoding.column, encoding.read_as, self.model.importance[encoding.column])
            if isinstance(encoding, CategoryEncoding):
                codes, levels = encoding.codes(table), np.array([*encoding.levels, None], object)
                unseen = codes == len(encoding.levels)
                # A value that the model reads as one of its levels is that level, however it is spelled.
                column = replace(column, values=np.where(unseen, column.values, levels[codes]), unseen=unseen)
            columns.append(column)
        return columns

    def row_hashes(self, table: Table) -> RowHashes:
        identity = Identity.of(self.model.job)
        inputs = {encoding.column: encoding.read_as for encoding in self.model.encoder.encodings} | identity.time
        return RowHashes(identity.names(table) + content_hashes(table, inputs), self.label_hashes(table))

    def times(self, table: Table) -> Array | None:
        return times(self.model.job, table) if self.model.job.time else None

    def clusters_in_time(self, table: Table) -> Array:
        """A rainy day or a sale makes all its rows wrong together, so whole stretches of time are resampled."""
        stretches = periods_of(times(self.model.job, table), STRETCHES)
        if len(stretches) < STRETCHES / 2:
            return super().clusters_in_time(table)
        clusters = np.empty(len(table), int)
        for number, rows in enumerate(stretches):
            clusters[rows] = number
        return clusters

    def predictions(self, table: Table) -> list[Column]:
        answers = self.model.raw_answers(table)
        return [Column("prediction", "number", answers[:, 0] if answers.shape[1] == 1 else self._headline(answers))]

    def _headline(self, answers: Array) -> Array:
        task = self.model.task
        if task.shape == "classes" and task.width == 2:
            return answers[:, task.rarer_class]
        return self.model.headline(answers, answers)

    def measures(self, table: Table) -> Measures:
        task, answers, truth = self.model.task, self.model.raw_answers(table), self.truth(table)
        is_number = task.shape == "number"

        def error_of(predicted: Array, allow_growth: bool) -> Loss:
            def error(rows: Array) -> float:
                some, growth = predicted[rows], 1.0
                if allow_growth:
                    growth = np.clip((some * truth[rows]).sum() / ((some**2).sum() or 1), 1 / MAX_GROWTH, MAX_GROWTH)
                return float(((growth * some - truth[rows]) ** 2).mean() ** (0.5 if is_number else 1))

            return error

        naive_error = error_of(task.naive_answers(len(table)), allow_growth=False)
        return Measures(
            error_of(answers, is_number), naive_error, self._skill(table, answers, truth), np.arange(len(table))
        )

    def _skill(self, table: Table, answers: Array, truth: Array) -> Loss:
        """It looks only at the order of the predictions, which a higher or lower level leaves alone."""
        task = self.model.task
        if task.shape != "classes":
            predicted = answers[:, 0] if task.shape == "number" else self._headline(answers)
            return rank_correlation(predicted, self.target(table).values)
        common = np.argsort(task.naive)[::-1][: 1 if task.width == 2 else SIGNAL_CLASSES]

        def gini(rows: Array) -> float:
            present = [n for n in common if 0 < truth[rows, n].mean() < 1]
            areas = [roc_curve(truth[rows, n], answers[rows, n]).area for n in present]
            return 2 * float(np.average(areas, weights=np.array(task.naive)[present] + 1e-9)) - 1 if present else 0

        return gini

    def leaking_columns(self, table: Table) -> list[str]:
        model = self.model
        leak = model_leak(model.raw_answers(table), self.truth(table), model.task.shape == "number", model.importance)
        return leak.columns if leak else []

    def refit_fault(self, refit: T, rows: Path) -> Words | None:
        """The refit is tried on both sides of the split, since wild labels in the latest rows can spoil either."""
        held_out_share = None
        for side in ("holdout", "training"):
            table = load_table(rows, side).sample(MAX_REFIT_ROWS)
            truth, naive = self.truth(table), self.model.task.naive_answers(len(table))
            answers = (self.model.raw_answers(table), refit.raw_answers(table), naive)
            errors, refit_errors, naive_errors = (((some - truth) ** 2).mean(axis=1) for some in answers)
            kept = np.arange(len(table))
            if self.model.task.shape == "number":  # The wild rows themselves would hide what they did to the rest.
                kept = np.flatnonzero(errors <= np.quantile(errors, 0.99))
            own, naive_error = errors[kept].mean(), naive_errors[kept].mean()
            # On its training rows the evaluated model is flattered, so the bar is what it did on unseen ones.
            expected = own if held_out_share is None else max(own, min(held_out_share, 1) * naive_error)
            held_out_share = own / (naive_error or 1)
            allowed = expected + np.clip((naive_error - expected) / 2, 0.02 * expected, expected)
            found = compare(_mean_of(refit_errors), _mean_of(errors), table[UNIT].to_numpy(), kept)
            if not found.loss - found.margin() <= allowed:  # A NaN fails too.
                return refit_is_worse(Words("mean squared error", "平均二乗誤差"), found.loss, found.rival_loss)
        return None


def _mean_of(values: Array) -> Loss:
    return lambda rows: float(values[rows].mean())
