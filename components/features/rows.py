"""Split a job's table, and hand the rows on to later steps as files."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.features.hashing import mixed
from modelyard.components.features.job import TableJob
from modelyard.components.features.keys import COPY, Identity, cell_hashes, content_hashes, has_few_possible_rows
from modelyard.components.features.splits import latest_time, sides, times
from modelyard.errors import UserError
from modelyard.tables.handover import UNIT, save_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words, tell

FEWEST_TRAINING_ROWS = 15
FEWEST_HELD_OUT_ROWS = 3
POPULATION_SAMPLE = 50_000
ALL_ROWS = "all"
"""The folder, beside a time split, of the rows that the refit learns from."""


class Summary(BaseModel):
    """What became of the table's rows."""

    training: int
    held_out: int
    unlabelled: int
    pending: int = 0
    """The unlabelled rows that come after the last labelled one."""
    pretraining: int = 0
    population: int = 0
    duplicates_across: int = 0
    last_time: float | None = None

    def notes(self) -> list[Words]:
        empty, taught = f"{self.unlabelled:,}", f"{self.pretraining:,}"
        left_out = Words(
            f"{empty} rows with an empty target were left out.", f"目的変数が空の {empty} 行は除外しました。"
        )
        apart = Words(
            f"Apart from the training rows, {taught} rows with other labels serve to pretrain a net.",
            f"学習用の行とは別に、他のラベルを持つ {taught} 行をネットの事前学習に使います。",
        )
        return [note for note, count in ((left_out, self.unlabelled), (apart, self.pretraining)) if count]


class Split(NamedTuple):
    training: Table
    """In an order that does not depend on the file's."""
    held_out: Table
    unlabelled: Table
    """Rows without a target that a learner may see."""


def split_rows(job: TableJob, labelled: Callable[[Table], Array], *, hold_out: bool) -> Split:
    identity, data = Identity.of(job), job.table("data")
    from_file = hold_out and isinstance(job.holdout, str)
    *given, data = _with_units(identity, [job.table("holdout"), data] if from_file else [data])
    units, has_label = data[UNIT].to_numpy(), labelled(data)
    if from_file:
        held_out = given[0].take(labelled(given[0]))
        trains = ~np.isin(identity.keys(data), identity.keys(held_out))
        if job.group:
            trains &= ~np.isin(units, held_out[UNIT].to_numpy())
        if not trains.all():
            tell(f"{(~trains).sum():,} rows are not trained on: they, their ids or their groups are in the holdout.")
    else:
        trains, tests = sides(job, data, units) if hold_out else (np.ones(len(data), bool), np.zeros(len(data), bool))
        held_out = data.take(tests & has_label)
    training = data.take(trains & has_label)
    order = np.lexsort((cell_hashes(training, job.target, "id"), _content(job, training), training[UNIT].to_numpy()))
    return Split(training.take(order), held_out, data.take(trains & ~has_label))


def _with_units(identity: Identity, tables: list[Table]) -> list[Table]:
    hashes, unnamed = (np.concatenate(parts) for parts in zip(*map(identity.bare_units, tables), strict=True))
    copies = identity.copies(tables[-1], hashes, unnamed)
    ends = np.cumsum([len(table) for table in tables])[:-1]
    pieces = zip(tables, np.split(copies, ends), np.split(mixed(hashes + copies), ends), strict=True)
    return [table.with_columns(pl.Series(COPY, copy), pl.Series(UNIT, unit)) for table, copy, unit in pieces]


def _content(job: TableJob, table: Table) -> Array:
    return content_hashes(table, {name: job.types[name] for name in job.features})


def write_rows(
    job: TableJob, split: Split, unlabelled: int, folder: Path, *, hold_out: bool, pretraining: int = 0
) -> None:
    _check_sizes(job, split, hold_out)
    population = job.table("population") if job.population else None
    summary = Summary(
        training=len(split.training),
        held_out=len(split.held_out),
        unlabelled=unlabelled,
        pretraining=pretraining,
        population=len(population) if population else 0,
        duplicates_across=_duplicates_across(job, split) if hold_out else 0,
        last_time=latest_time(times(job, split.training)) if job.time else None,
        pending=_pending_rows(job, split) if job.time and unlabelled else 0,
    )
    for note in summary.notes():
        tell(note.en)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "summary.json").write_text(summary.model_dump_json())
    save_table(split.training, folder, "training")
    save_table(split.held_out, folder, "holdout")
    if population:
        save_table(population.sample(POPULATION_SAMPLE), folder, "population")


def _pending_rows(job: TableJob, split: Split) -> int:
    last = latest_time(np.concatenate([times(job, side) for side in (split.training, split.held_out) if len(side)]))
    return int((times(job, job.table("data")) > last).sum())


def _check_sizes(job: TableJob, split: Split, hold_out: bool) -> None:
    counts = f"The split leaves {len(split.training)} rows to train on and {len(split.held_out)} to test on."
    if len(split.training) < FEWEST_TRAINING_ROWS:
        raise UserError(split.training.source, counts, "Add rows, or hold fewer out with `holdout`.")
    if hold_out and len(split.held_out) < FEWEST_HELD_OUT_ROWS:
        raise UserError(
            split.training.source,
            counts,
            f"Add rows, or hold more out with `{'holdout_from' if job.holdout_from else 'holdout'}`.",
        )


def _duplicates_across(job: TableJob, split: Split) -> int:
    if has_few_possible_rows(split.training, job.features):
        return 0
    trained, tested = (_content(job, side) + cell_hashes(side, job.target, "id") for side in split[:2])
    return int(np.isin(tested, trained).sum())


def read_summary(folder: Path) -> Summary:
    return Summary.model_validate_json((folder / "summary.json").read_text())
