"""The one contract that every kind's model keeps."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import polars as pl

from modelyard.edits import Action, Edit
from modelyard.errors import UserError
from modelyard.job import SECTIONS, Job
from modelyard.job_file import job_from_settings
from modelyard.kinds import kind_named
from modelyard.model_format import Files, read_model, write_model
from modelyard.settings import ReadSettings
from modelyard.storage import digest
from modelyard.tables.columns import ColumnType
from modelyard.tables.handover import UNIT
from modelyard.tables.options import ReadOptions
from modelyard.tables.parts import parts_of
from modelyard.tables.reading import read_batches
from modelyard.tables.table import MANY_COLUMNS, Array, Table, find_header, frame_of, is_pandas
from modelyard.tables.writing import write_table
from modelyard.words import Words, tell

EXAMPLES = {"number": 1, "decimal": 1, "boolean": True, "date": "2024-04-01 09:00"}

Frame = TypeVar("Frame")
Answers = dict[str, Array]
Loss = Callable[[Array], float]
"""A model's loss on the rows, of a table that it has already answered, at the given positions."""


class Evaluation(NamedTuple):
    metrics: dict[str, float]
    report: str
    """One offline HTML page."""
    tables: dict[str, list[dict[str, Any]]]
    """Rows to keep with the run, such as the leaderboard."""
    unmeasured: Sequence[str] = ()
    """Metrics that a better model would have had, such as the precision of one that links nothing."""
    warnings: Sequence[Words] = ()


class _RowsLeftOut(Exception):
    """The reader left a row out of a file without ids."""


def place_columns(source: str) -> list[str]:
    """Name the output columns that say where in the input a row is."""
    return ["file", "row"] if len(parts_of(source)) > 1 else ["row"]


class Model(ABC):
    naive_name = "the naive guess"
    must_beat_naive = True
    """Otherwise it is enough to match it."""
    takes_edits = False
    gains_from_merging = True
    """Whether many rows take little longer than one, so that a server should predict waiting requests together."""
    most_served_rows = 50_000
    is_served = False
    """Whether its input comes over the network. Then no cell is taken for a path, and a bad row is an error."""

    def __init__(self, job: Job, files: Files) -> None:
        self.job, self.files = job, files
        self.relied_on: dict[str, ColumnType] = {}
        """The columns, with their types, that an input must not leave blank throughout."""

    def __repr__(self) -> str:
        return f"<modelyard {self.job.kind} model over {len(self.columns)} columns>"

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """The input columns that `predict` needs."""

    @property
    def optional_columns(self) -> list[str]:
        """Those that can change an answer, but need not be there."""
        return []

    @cached_property
    def column_types(self) -> dict[str, str]:
        types = self.job.model_dump()["types"]
        return {name: types[name] for name in self.columns}

    def example_row(self) -> dict[str, Any]:
        return {name: EXAMPLES.get(read_as.partition("_")[0], "example") for name, read_as in self.column_types.items()}

    def warm_up(self) -> None:
        """Load all that is loaded on first use, and so also show that the model works."""
        list(self.answer([Table.of(pl.DataFrame([self.example_row()]))], False))

    def with_edits(self, edits: Sequence[Edit]) -> Self:
        """This version with its name's edits replayed, in place of any that it had."""
        return self

    def edits_from(self, table: Table, action: Action | None) -> list[Edit]:
        """The edits that a table of the user's own rows stands for."""
        cause = f"A {self.job.kind} model has no {'products' if action else 'edits'}."
        raise UserError(table.source, cause, "Linkers take decisions, and catalogs take products.")

    def check_edits(self) -> None:
        """Raise what replaying its edits would."""
        raise UserError("the model", f"A {self.job.kind} model has no edits.", "Name a linker or a catalog.")

    def checked(self, batches: Iterable[Table]) -> Iterator[Table]:
        """The batches, with the checks of the input as a whole that `answer` makes, but no predictions."""
        return iter(batches)

    @abstractmethod
    def answer(self, batches: Iterable[Table], explain: bool) -> Iterator[tuple[Table, Answers]]:
        """Each batch with its output columns. A fault of the input as a whole is raised after the last batch."""

    @abstractmethod
    def loss(self, table: Table, of: Any = None) -> Loss:
        """What the gate judges this model on, or the same measure `of` a rival. Lower is better."""

    @abstractmethod
    def naive_loss(self, table: Table) -> Loss:
        """The same loss for the guess that a first model must beat."""

    def versus(self, champion: Any, table: Table) -> dict[str, tuple[Loss, Loss]]:
        """This model's and the champion's losses, by name. The first decides; the rest must not be clearly worse."""
        return {self.loss_name: (self.loss(table), self.loss(table, of=champion))}

    @property
    def counts_errors(self) -> bool:
        """Whether the tolerance is a share of a count of errors, which is far noisier than a smooth loss."""
        return True

    def tolerance_scale(self, champion_loss: float) -> float:
        """What the gate's tolerance is a share of."""
        return champion_loss

    def objection(self, table: Table) -> Words | None:
        """Why these held-out rows bar it from being champion, however it compares."""
        return None

    def clumps(self, table: Table) -> Array:
        """Held-out rows whose errors come together, and which are therefore resampled as one."""
        return table[UNIT].to_numpy()

    @property
    @abstractmethod
    def loss_name(self) -> str: ...

    def differs_from(self, champion: "Model") -> str | None:
        """Why the two answer different questions, if they do."""
        ours, theirs = self.job.model_dump(), champion.job.model_dump()
        return next(
            (f"its {key} is {theirs[key]!r}" for key in ("kind", "target") if ours.get(key) != theirs.get(key)), None
        )

    def object_type(self, column: str) -> Any:
        """The type of an output column that is held as objects, so that a batch of nulls has it too."""
        return str

    @abstractmethod
    def has_learned(self, table: Table) -> Array:
        """Which of the table's rows this model learned from."""

    @property
    def digest(self) -> str:
        return digest("".join(name + digest(content) for name, content in sorted(self.files.items())))

    def predict(self, frame: Frame, explain: bool = False) -> Frame:
        """One row of answers for each row, in order, in the kind of frame that came in.

        `explain` adds each row's top three reasons.
        """
        wanted = None if self.job.rename else self.columns + self.optional_columns
        [(table, answers)] = self.answer([self.job.prepared(Table.of(frame, columns=wanted))], explain)
        return cast(Frame, self._pandas(frame, answers) if is_pandas(frame) else self._polars(table, answers))

    def read_options(self, stated: ReadSettings | None = None) -> ReadOptions:
        """Say how to read a file for this model. `stated` is what the user says about this one file."""
        options = self.job.read_options(filter(None, [*self.columns, *self.optional_columns, self.job.id]), stated)
        # An answer too many does less harm than one too few, unless the training table shows that labels are usual.
        return options._replace(guesses_labels=bool(self.job.read.labels))

    def predict_file(
        self, source: str, output: str | Path, explain: bool = False, stated: ReadSettings | None = None
    ) -> int:
        """Predict a table a batch at a time, write the predictions, and return their number."""
        options = self.read_options(stated)

        def batches_without_gaps() -> Iterator[Table]:
            for batch in read_batches(source, options):
                if self.needs_row_numbers(batch):
                    raise _RowsLeftOut
                yield batch

        try:
            return write_table(self.predict_batches(batches_without_gaps(), explain), output)
        except _RowsLeftOut:  # Starting again costs little, and spares every clean file a second reading.
            batches = read_batches(source, options)
            return write_table(self.predict_batches(batches, explain, place_columns(source)), output)

    def needs_row_numbers(self, batch: Table) -> bool:
        """Tell whether the batch's predictions could not be matched with its rows by id or by position."""
        return batch.has_gap and not (self.job.id and any(map(batch.find, self.job.names_of(self.job.id))))

    def predict_batches(
        self, batches: Iterable[Table], explain: bool = False, places: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        """Predict each batch. `places` are the `place_columns` to put before the predictions."""
        for number, (table, answers) in enumerate(self.answer(map(self.job.prepared, batches), explain)):
            if not number and places:
                tell("Some rows were left out, so the column 'row' says which row each prediction is for.")
            elif not number and self.job.id and not table.find(self.job.id):
                tell(f"{table.source} has no column {self.job.id!r}, so the answers have no id. Their order is kept.")
            frame = self._polars(table, answers)
            if places:
                rows = pl.DataFrame({"row": table.row_numbers}).with_columns(file=pl.lit(table.source))
                frame = rows.select(places).hstack(frame.drop(places, strict=False))
            yield frame

    def save(self, folder: str | os.PathLike[str]) -> None:
        write_model(Path(folder), self.job.model_dump(mode="json", exclude=set(SECTIONS)), self.files)

    def _polars(self, table: Table, answers: Answers) -> pl.DataFrame:
        ids = [table[self.job.id]] if self.job.id and table.find(self.job.id) else []
        # The chances of many classes come last, and for a few rows are quicker to convert together.
        last = list(answers)[1:] if len(answers) > max(MANY_COLUMNS, len(table)) else []
        last = last if all(answers[name].dtype == np.float64 for name in last) else []
        own = list(answers)[: len(answers) - len(last)]
        frame = pl.DataFrame(ids + [self._series(name, answers[name]) for name in own])
        return frame.hstack(frame_of(np.array([answers[name] for name in last]).T, last)) if last else frame

    def _series(self, name: str, values: Array) -> pl.Series:
        if values.dtype == object:
            return pl.Series(name, values.tolist(), self.object_type(name))
        return pl.Series(name, values, nan_to_null=True)

    def _pandas(self, frame: Any, answers: Answers) -> Any:
        import pandas as pd

        headers = [name for name in frame.columns if isinstance(name, str)]
        found = (find_header(name, headers) for name in self.job.names_of(self.job.id)) if self.job.id else ()
        header = next(filter(None, found), None)
        ids = {header: frame[header].array.copy()} if header else {}
        return pd.DataFrame(ids | answers, index=frame.index, copy=False)


def load_folder(folder: str | Path) -> Model:
    manifest, files = read_model(str(folder))
    job = job_from_settings(manifest["job"], str(folder))
    return kind_named(job.kind).model_class(job, files)
