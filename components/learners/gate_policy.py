"""How the gate checks the data and the refit of a table model."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.data_checks.column_changes import shown_number
from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.components.evaluation.data_checks.sample import Column, periods_of
from modelyard.components.evaluation.gate_policy import GatePolicy, Measures, refit_is_worse
from modelyard.components.evaluation.leaks import model_leak
from modelyard.components.evaluation.metrics import rank_correlation, roc_curve
from modelyard.components.features.encoder import CategoryEncoding
from modelyard.components.features.keys import Identity, content_hashes
from modelyard.components.features.splits import latest_time, times
from modelyard.components.learners.model import TableModel
from modelyard.components.learners.task import SIGNAL_CLASSES
from modelyard.model import Loss
from modelyard.tables.handover import UNIT, load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words

T = TypeVar("T", bound=TableModel)

MAX_GROWTH, STRETCHES = 2, 10
MAX_REFIT_ROWS, MIN_CLASS_ROWS = 10_000, 20
GINI_SPREAD = 0.65
"""Over the root of the smaller side's rows, this bounds the standard error of a Gini coefficient."""
MIN_LEVEL_ERRORS = 8
"""A mean counts only if it is this many standard errors above zero."""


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
        return [Column("prediction", "number", self._one_number(self.model.raw_answers(table)))]

    def _one_number(self, answers: Array) -> Array:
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
        skill, rows = self._skill(table, answers, truth), np.arange(len(table))
        parts, level = self._class_skills(answers, truth), self._level(table, answers)
        return Measures(error_of(answers, is_number), naive_error, skill, rows, parts, level)

    def class_names(self) -> list[str]:
        return []

    def _class_skills(self, answers: Array, truth: Array) -> dict[str, tuple[float, float]]:
        """Two classes of many can change places and leave the overall skill high."""
        skills, names = {}, self.class_names()
        for position, name in enumerate(names if len(names) > 2 else []):
            fewer = min(truth[:, position].sum(), (1 - truth[:, position]).sum())
            if fewer >= MIN_CLASS_ROWS:
                gini = 2 * roc_curve(truth[:, position], answers[:, position]).area - 1
                skills[f"the class {name!r}"] = (gini, GINI_SPREAD / fewer**0.5)
        return skills

    def _level(self, table: Table, answers: Array) -> tuple[float, float] | None:
        if self.model.task.shape == "classes":
            return None
        actual = self.target(table).values
        predicted = self._one_number(answers)
        is_well_known = actual.mean() > MIN_LEVEL_ERRORS * actual.std() / len(actual) ** 0.5
        has_level = actual.min() >= 0 and predicted.mean() > 0 and is_well_known
        return (float(actual.mean()), float(predicted.mean())) if has_level else None

    def _skill(self, table: Table, answers: Array, truth: Array) -> Loss:
        """It looks only at the order of the predictions, which a higher or lower level leaves alone."""
        task = self.model.task
        if task.shape != "classes":
            predicted = self._one_number(answers)
            return rank_correlation(predicted, self.target(table).values)
        common = np.argsort(task.naive)[::-1][: 1 if task.width == 2 else SIGNAL_CLASSES]

        def gini(rows: Array) -> float:
            present = [n for n in common if 0 < truth[rows, n].mean() < 1]
            areas = [roc_curve(truth[rows, n], answers[rows, n]).area for n in present]
            return 2 * float(np.average(areas, weights=np.array(task.naive)[present] + 1e-9)) - 1 if present else 0

        return gini

    def leaking_columns(self, table: Table) -> list[str]:
        model = self.model
        leak = model_leak(model.raw_answers(table), self.truth(table), model.task.shape, model.importance)
        return leak.columns if leak else []

    def added_importance(self, champion: T) -> dict[str, float]:
        return {name: share for name, share in self.model.importance.items() if name not in champion.importance}

    def refit_departure(self, refit: T, held_out: Table) -> Words | None:
        """Trees give every future date what they learned of the last one, so both models are asked about that date."""
        model, moments = self.model, times(self.model.job, held_out)
        table, name = held_out.sample(MAX_REFIT_ROWS), model.job.time or ""
        last = held_out[name].gather(np.full(len(table), np.argmax(moments == latest_time(moments))))
        ours, theirs = (one.raw_answers(table.with_columns(last)) for one in (model, refit))
        own, naive = (
            ((answers - self.truth(table)) ** 2).mean(axis=1)
            for answers in (model.raw_answers(table), model.task.naive_answers(len(table)))
        )
        usual = own <= np.quantile(own, 0.9)  # The broken rows themselves must not set the bar.
        if ((ours - theirs) ** 2).mean() <= max(naive[usual].mean() / 2, 4 * own[usual].mean()):
            return None
        before, after = (shown_number(self._one_number(answers).mean()) for answers in (ours, theirs))
        return Words(
            f"the latest values of {model.job.target!r} move the refit's mean prediction for the days ahead "
            f"from {before} to {after}",
            f"「{model.job.target}」の最新の値により、再学習後の今後の予測の平均が {before} から {after} に変わります",
        )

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
