"""What the gate needs to know of a kind in order to check its data and the model that ships."""

from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.data_checks.profile import PROFILE
from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.features.rows import ALL_ROWS
from modelyard.job import Job
from modelyard.model import Loss, Model
from modelyard.model_format import Files
from modelyard.tables.handover import load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words

M = TypeVar("M", bound=Model)

REFIT_TOLERANCE = 0.05


class Measures(NamedTuple):
    """The figures of a `Score`. The first three are functions of the positions of a table's rows."""

    error: Loss
    naive_error: Loss
    skill: Loss
    rows: Array
    """The positions of the rows that can be scored."""
    parts: dict[str, tuple[float, float]] = {}
    level: tuple[float, float] | None = None


class GatePolicy(ABC, Generic[M]):
    """It reads tables as its own model does, so the champion's policy sees new data through the champion's eyes."""

    error_name: Words
    skill_name: Words
    USUAL_RELABELLED_SHARE: ClassVar[float] = 0
    """The share of rows whose labels people edit between two exports in any case."""
    INHERITED: ClassVar[tuple[str, ...]] = ()
    """The job keys that `with_champion` fills in from what the champion learned, which change with every promotion."""

    def __init__(self, model: M) -> None:
        self.model = model

    @classmethod
    def moving_keys(cls) -> set[str]:
        """The keys that differ between runs of one job file as its champion changes."""
        return {"holdout_from", "holdout_share", *cls.INHERITED}

    @classmethod
    def with_champion(cls, job: Any, champion: Any) -> Job:
        """The resolved job with what it must take from the champion for the two to be judged fairly."""
        return cast(Job, job)

    @classmethod
    def champion_digest(cls, job: Any) -> str | None:
        """A digest of whatever `with_champion` added to the job's rows, for the cache."""
        return None

    @abstractmethod
    def columns(self, table: Table) -> list[Column]:
        """The target, if there is one, and then the inputs."""

    @abstractmethod
    def predictions(self, table: Table) -> list[Column]: ...

    @abstractmethod
    def row_hashes(self, table: Table) -> RowHashes: ...

    @abstractmethod
    def measures(self, table: Table) -> Measures: ...

    @abstractmethod
    def times(self, table: Table) -> Array | None:
        """Each row's time, if the job has one."""

    @property
    @abstractmethod
    def learned_rows(self) -> int:
        """The model learned from at least this many rows."""

    @property
    def label_columns(self) -> list[str]:
        """The columns whose values the row hashes take for the label."""
        return [self.model.job.answer_column]

    def clusters_in_time(self, table: Table) -> Array:
        """Held-out rows whose errors come together, when a model is tested on a later period."""
        return self.model.clumps(table)

    def data(self, rows: Path) -> Table:
        """The rows of the job's `data` that have a target, from the folder that the split wrote."""
        job = self.model.job
        if job.refits:
            return load_table(rows / ALL_ROWS, "training")
        return load_table(rows, "training") if isinstance(job.holdout, str) else both_sides(rows)

    @property
    def weights(self) -> Files:
        """The files that training made, as opposed to an index and the data profile."""
        return {name: content for name, content in self.model.files.items() if name != PROFILE}

    def with_evaluated_settings(self, refit: M) -> M:
        """The refit, with whatever it must keep of this model in order to act as the gate judged it."""
        return refit

    def index_changes(self, champion: M) -> list[Words]:
        """Signs that this model's index was built from a broken table."""
        return []

    def leaking_columns(self, table: Table) -> list[str]:
        """The columns that this model relies on, if it predicts these rows nearly perfectly."""
        return []

    def added_importance(self, champion: M) -> dict[str, float]:
        """The importance of each column that this model uses and the champion does not."""
        return {}

    def refit_departure(self, refit: M, held_out: Table) -> Words | None:
        """A sign that the latest rows have taught the refit something very different about the future."""
        return None

    def refit_fault(self, refit: M, rows: Path) -> Words | None:
        """Why the refit cannot stand in for this evaluated model. It learned the held-out rows, so it should win."""
        model, held_out = self.model, load_table(rows, "holdout")
        paired = compare(model.loss(held_out, of=refit), model.loss(held_out), model.clumps(held_out))
        if paired.loss - paired.margin() <= paired.rival_loss + REFIT_TOLERANCE:
            return None
        return refit_is_worse(Words(model.loss_name, model.loss_name), paired.loss, paired.rival_loss)


def refit_is_worse(measure: Words, loss: float, evaluated_loss: float) -> Words:
    return Words(
        f"is clearly worse ({measure.en} {loss:.4g} against {evaluated_loss:.4g})",
        f"明らかに劣っています（{measure.ja} は {loss:.4g} 対 {evaluated_loss:.4g}）",
    )


def both_sides(rows: Path) -> Table:
    training, held_out = load_table(rows, "training"), load_table(rows, "holdout")
    frame = pl.concat([training.frame, held_out.frame], how="diagonal_relaxed")
    return replace(training, frame=frame, row_numbers=np.append(training.row_numbers, held_out.row_numbers))
