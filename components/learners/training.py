"""The steps of training that quantity and AutoML jobs share, before and after the members."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from modelyard.components.evaluation import leaks
from modelyard.components.evaluation.leaks import Leak
from modelyard.components.features.encoder import Encoder
from modelyard.components.features.fitting import ColumnPlan, Rows, fit_encoder
from modelyard.components.features.hashing import distinct
from modelyard.components.features.job import TableJob
from modelyard.components.features.keys import Learned
from modelyard.components.features.rows import read_summary
from modelyard.components.features.splits import assign_folds
from modelyard.components.learners.dataset import Dataset, Outline
from modelyard.components.learners.ensemble import Ensemble
from modelyard.components.learners.explaining import importance
from modelyard.components.learners.member import load_parts
from modelyard.components.learners.model import Description
from modelyard.components.learners.task import Task
from modelyard.model_format import Files, read_files, write_files
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Array, Table
from modelyard.words import Words, tell

FOLD_ROWS = 15_000
SHIPPED = "shipped"
"""The folder, among the features, of the files that go into the model as they are."""


class Findings(BaseModel):
    """What preparing the features has to tell the report."""

    plan: list[ColumnPlan]
    leaks: list[Leak]
    warnings: list[Words]
    notes: list[Words]


class Prepared(NamedTuple):
    dataset: Dataset
    encoder: Encoder
    learned: Learned
    findings: Findings

    def save(self, features: Path, files: Files) -> None:
        """`files` are the kind's own additions to the model."""
        self.dataset.save(features)
        (features / "findings.json").write_text(self.findings.model_dump_json(), encoding="utf-8")
        shared = self.learned.files() | {"encoder.json": self.encoder.model_dump_json().encode()}
        write_files(features / SHIPPED, files | shared)


def prepare(job: TableJob, rows: Path, table: Table, task: Task, labels: Array, amounts: Array | None) -> Prepared:
    """`amounts` are the target's own values, if it is a number."""
    units, signal = table[UNIT].to_numpy(), task.signal(labels)
    count = min(max(len(table) // FOLD_ROWS, 5), 20, len(distinct(units)))
    if count < 2:
        raise job.error("data", "All training rows are alike or in one group.", "Add rows that differ.")
    folds = assign_folds(job, table, units, count)
    encoder, matrix, plan = fit_encoder(job, Rows(table, signal, folds))
    sample = matrix[:5000]
    flags = int(((sample == 0) | (sample == 1)).all(axis=0).sum())
    outline = Outline(
        task=task,
        rows=len(table),
        dense_slots=matrix.shape[1] - flags,
        flag_slots=flags,
        folds=count,
        by_time=job.time is not None,
        pairs_per_row=np.minimum(labels + 1, task.width).mean() if task.shape == "ordinal" else 1,
        skewed=False,
        other_labels=0,
        pretraining_rows=0,
    )
    summary = read_summary(rows)
    least = leaks.LEAK_SHARE_OF_CLASSES if task.shape == "classes" else leaks.LEAK_SHARE
    found, warnings = leaks.single_column_leaks(encoder, table, matrix, signal, least), leaks.duplicates_across(summary)
    formula = None if amounts is None else leaks.formula_leak(encoder, matrix, amounts)
    if formula and all(leak.columns != formula.columns for leak in found):
        found.append(formula)
    for warning in [*(leak.warning for leak in found), *warnings]:
        tell(warning.en)
    nothing = np.empty((0, 0), np.float32)
    return Prepared(
        Dataset(outline, matrix, labels, folds, nothing, nothing, nothing),
        encoder,
        Learned.of(job, table, summary.last_time),
        Findings(plan=plan, leaks=found, warnings=warnings, notes=summary.notes()),
    )


def assemble(job: TableJob, features: Path, parts: list[Path]) -> Files:
    """The saved model's files: the blend, the members that it keeps, and the preprocessing."""
    from modelyard.components.learners.blending import blend

    dataset, loaded = Dataset.load(features), load_parts(parts)
    labels = dataset.labels[dataset.folds < loaded[0][0].recipe.validated]
    blended = blend(dataset.task, [trained for _, trained in loaded], labels, minds_speed=job.time_budget is None)
    graphs = {trained.member.file: trained.graph for _, trained in loaded}
    files = read_files(features / SHIPPED)
    files |= {member.file: graphs[member.file] for member in blended.members}
    encoder = Encoder.model_validate_json(files["encoder.json"])
    description = Description(blend=blended, importance=importance(Ensemble(blended, files), encoder, dataset.matrix))
    return files | {"model.json": description.model_dump_json(indent=1).encode()}
