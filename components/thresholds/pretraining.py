"""Gather the rows that the fine-tuned net is pretrained on, and keep held-out rows and groups out of them."""

from pathlib import Path

import numpy as np
import polars as pl

from modelyard.components.features.encoder import Encoder
from modelyard.components.features.inference import column_type
from modelyard.components.features.keys import Identity, Learned, cell_hashes, content_hashes, has_few_possible_rows
from modelyard.components.features.rows import Split
from modelyard.components.features.splits import holdout_start, times
from modelyard.components.learners.model import TableModel
from modelyard.components.thresholds.job import QuantityJob
from modelyard.components.thresholds.other_labels import LABEL_TYPES, yes_no_labels
from modelyard.errors import UserError
from modelyard.model_format import read_files, write_files
from modelyard.tables.columns import DATES, ColumnType
from modelyard.tables.handover import UNIT, load_table, save_table
from modelyard.tables.table import Array, Table
from modelyard.words import tell

FEWEST_ROWS = 50
MOST_ROWS = 1_000_000
TAUGHT_ROWS = 20_000
SWAPPED_SHARE = 0.3
TEACHER_SAW_ROWS = "teacher-saw-rows"


def check_pretrain(job: QuantityJob) -> None:
    if teacher := job.model("pretrain"):
        if not isinstance(teacher, TableModel) or not set(teacher.columns) & set(job.features):
            cause = "That model reads none of this job's features."
            raise job.error("pretrain", cause, "Name a model of similar tables.")
        return
    table = job.table("pretrain")
    if not any(map(table.find, job.features)):
        raise UserError(table.source, "This table has none of the job's features.", "Pretrain on one that shares some.")
    for key, name in (("group", job.group), ("time", job.time)):
        if name and not table.find(name):
            cause = f"There is no column {name!r}, so held-out rows could leak in through this table."
            raise UserError(table.source, cause, f"Add the job's `{key}` column to it.")
    if not _label_types(job, table):
        cause = "This table has no labels: no number or category besides the job's features."
        raise UserError(table.source, cause, "Add the columns to pretrain on.")


def _label_types(job: QuantityJob, table: Table) -> dict[str, ColumnType]:
    """In the `pretrain` table, every column is a label that the job does not use otherwise."""
    used = {table.find(name) for name in (*job.features, job.id, job.group, job.time) if name}
    used |= {table.find(name) for name in job.ignore}
    found = {name: column_type(table, name) for name in table.frame.columns if name not in used}
    return {name: read_as for name, read_as in found.items() if read_as and read_as in LABEL_TYPES}


def auxiliary_labels(job: QuantityJob, table: Table) -> Array:
    return yes_no_labels(table, {name: job.types[name] for name in job.auxiliary if name in job.types})


def without_taught_rows(job: QuantityJob, split: Split) -> Split:
    """Rows that the `pretrain` model learned from cannot test what is built on it, and nor can their groups."""
    teacher = job.model("pretrain")
    if teacher is None or not len(split.held_out):
        return split
    try:
        seen = [table[UNIT].to_numpy()[teacher.has_learned(table)] for table in split if len(table)]
    except UserError as error:
        cause = f"It cannot be told whether that model learned the held-out rows. {error.cause}"
        raise job.error("pretrain", cause, "Add that to the data, or pretrain on a table.") from None
    taught = np.isin(split.held_out[UNIT].to_numpy(), np.concatenate(seen if job.group or not job.time else seen[1:2]))
    if taught.all():
        cause = "That model has learned from every held-out row, so none is left to test on."
        raise job.error("pretrain", cause, "Name a model that held these rows out, or add new rows.")
    if taught.any():
        tell(f"{taught.sum():,} held-out rows are not tested on, because the `pretrain` model learned from them.")
    return split._replace(held_out=split.held_out.take(~taught))


def save_sources(job: QuantityJob, split: Split, rows: Path, *, hold_out: bool) -> int:
    """Write each source's rows and labels, and the keys of what they teach. Gives the number of rows."""
    sources: list[tuple[Table, Array]] = []
    identity, learned = Identity.of(job), Learned([])
    if job.auxiliary and len(split.unlabelled):
        # Groups of training rows stay out too: their other labels would flatter the net's out-of-fold answers.
        apart = split.unlabelled.take(~np.isin(split.unlabelled[UNIT].to_numpy(), split.training[UNIT].to_numpy()))
        sources.append((apart, auxiliary_labels(job, apart)))
    teacher = job.model("pretrain")
    if job.pretrain and teacher is None:
        apart = _unrelated_rows(job, split, hold_out)
        sources.append((apart, yes_no_labels(apart, _label_types(job, job.table("pretrain")))))
    sources = [_labelled(table, labels) for table, labels in sources]
    sources = [(table, labels) for table, labels in sources if len(table) >= FEWEST_ROWS]
    for table, _ in sources:
        learned += Learned([(identity, identity.keys(table))])
    if isinstance(teacher, TableModel):
        sources.append(_taught_by(teacher, job, split))
        learned += teacher.learned
        if _saw_many(teacher, split.training):
            (rows / TEACHER_SAW_ROWS).touch()
    for number, (table, labels) in enumerate(sources):
        save_table(table, rows, f"pretraining-{number}")
        np.save(rows / f"pretraining-{number}.npy", labels)
    write_files(rows, learned.files())
    return sum(len(table) for table, _ in sources)


def _saw_many(teacher: TableModel, training: Table) -> bool:
    try:
        return bool(teacher.has_learned(training).mean() > 0.05)
    except UserError:  # Its keys cannot be worked out from this table, so it may have.
        return True


def teacher_saw_training_rows(rows: Path) -> bool:
    return (rows / TEACHER_SAW_ROWS).exists()


def _labelled(table: Table, labels: Array) -> tuple[Table, Array]:
    """The rows that have any label, in an order that does not depend on the file's."""
    order = np.argsort(table[UNIT].to_numpy(), kind="stable")
    kept = order[~np.isnan(labels[order]).all(axis=1)][:MOST_ROWS]
    return table.take(kept), labels[kept]


def _with_columns(table: Table, names: list[str]) -> Table:
    lacking = [name for name in dict.fromkeys(names) if not table.find(name)]
    return table.with_columns(*(pl.repeat(None, len(table), eager=True).alias(name) for name in lacking))


def _unrelated_rows(job: QuantityJob, split: Split, hold_out: bool) -> Table:
    """The `pretrain` table's rows that are not training or held-out rows, by group, by id or by their features."""
    table, identity = job.table("pretrain"), Identity.of(job)
    shared = {name: job.types[name] for name in job.features if table.find(name)}
    keys = [name for name in (job.group, job.id) if name and table.find(name)]
    named = np.any([np.zeros(len(table)), *(cell_hashes(table, name, "id") for name in keys)], axis=0)
    # Where few different rows are possible, equal features say nothing about a row that has a name.
    by_features = ~named if has_few_possible_rows(table, shared) else np.ones(len(table), bool)
    contents, keep = content_hashes(table, shared), np.ones(len(table), bool)
    for other in (split.training, split.held_out):
        keep &= ~(by_features & np.isin(contents, content_hashes(other, shared)))
        for name in keys:
            names = cell_hashes(table, name, "id")
            keep &= (names == 0) | ~np.isin(names, cell_hashes(other, name, "id"))
    if hold_out and job.time and job.refits:
        keep &= times(job, table) < holdout_start(job, job.types[job.time] in DATES)
    kept = _with_columns(table.take(keep), [*job.features, *identity.content, *filter(None, [identity.name])])
    return kept.with_columns(pl.Series(UNIT, identity.units(kept)))


def _taught_by(teacher: TableModel, job: QuantityJob, split: Split) -> tuple[Table, Array]:
    """Rows made by mixing the training rows' cells, labelled by the earlier model, whatever members it has."""
    random, known = np.random.default_rng(0), split.training
    bases = random.integers(len(known), size=TAUGHT_ROWS)

    def mixed_cells(name: str) -> pl.Series:
        swapped = random.random(TAUGHT_ROWS) < SWAPPED_SHARE
        return known[name].gather(np.where(swapped, random.permutation(bases), bases))

    table = _with_columns(Table.of(pl.DataFrame([mixed_cells(name) for name in job.features])), teacher.columns)
    answers = teacher.raw_answers(table)
    if teacher.task.shape == "number":
        answers = yes_no_labels(Table.of(pl.DataFrame({"answer": answers[:, 0]})), {"answer": "number"})
    return table, answers.astype(np.float32)


def load_sources(rows: Path, encoder: Encoder) -> tuple[Array, Array, Learned]:
    """All sources as one matrix and one array of labels, in which a row has only its own source's labels."""
    names = sorted(path.stem for path in rows.glob("pretraining-*.npy"))
    learned = Learned.from_files(read_files(rows, "learned.*"))
    if not names:
        return np.empty((0, 0), np.float32), np.empty((0, 0), np.float32), learned
    matrix = np.concatenate([encoder.encode(load_table(rows, name)) for name in names])
    blocks = [np.load(rows / f"{name}.npy") for name in names]
    labels = np.block(
        [
            [own if own is other else np.full((len(own), other.shape[1]), np.nan, np.float32) for other in blocks]
            for own in blocks
        ]
    )
    order = np.random.default_rng(0).permutation(len(matrix))
    return matrix[order], labels[order], learned
