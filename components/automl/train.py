"""Train an AutoML job, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

from functools import partial
from pathlib import Path

import numpy as np

from modelyard.components.automl import members
from modelyard.components.automl.job import AutomlJob
from modelyard.components.automl.model import CLASSES, AutomlModel
from modelyard.components.automl.settling import settle
from modelyard.components.automl.target import Classes, explain_task, has_target
from modelyard.components.features.fitting import ColumnPlan
from modelyard.components.features.rows import split_rows, write_rows
from modelyard.components.learners import planning, training
from modelyard.components.learners.dataset import Outline
from modelyard.components.learners.member import train_part
from modelyard.components.learners.task import RARE_CLASS_ROWS, Task
from modelyard.errors import quoted
from modelyard.job import Stage
from modelyard.tables.columns import numbers
from modelyard.tables.handover import load_table
from modelyard.tables.table import Array
from modelyard.words import Words, tell

__all__ = ["assemble", "plan", "prepare", "settle", "split", "train_part"]

LONG_TAIL = 1.0


def split(job: AutomlJob, rows: Path, *, hold_out: bool) -> None:
    data = job.table("data")
    divided = split_rows(job, partial(has_target, job), hold_out=hold_out)
    write_rows(job, divided, int((~has_target(job, data)).sum()), rows, hold_out=hold_out)
    if job.task != "regression":
        # Every class gets its output column, even one whose only row is held out.
        (rows / CLASSES).write_text(Classes.of(job, [data, divided.held_out]).model_dump_json(), encoding="utf-8")
    (rows / "task.txt").write_text("\n".join(explain_task(job, data)), encoding="utf-8")


def prepare(job: AutomlJob, rows: Path, features: Path) -> None:
    assert job.metric
    table, files, warnings = load_table(rows, "training"), {}, []
    notes = [Words(*(rows / "task.txt").read_text(encoding="utf-8").split("\n", 1))]
    if job.task == "regression":
        truth = numbers(table, job.target, job.types[job.target])
        task = Task.of("number", 1, job.metric, truth)
    else:
        files[CLASSES] = (rows / CLASSES).read_bytes()
        classes = Classes.model_validate_json(files[CLASSES])
        truth = classes.positions(job, table)
        task = Task.of("classes", len(classes.keys), job.metric, truth)
        warnings = _rare_classes(classes, truth)
    prepared = training.prepare(job, rows, table, task, truth, truth if job.task == "regression" else None)
    prepared.dataset.outline.skewed = job.task == "regression" and _has_long_tail(truth)
    prepared.findings.plan.insert(0, ColumnPlan(job.target, "target", _target_plan(prepared.dataset.outline)))
    prepared.findings.notes.extend(notes)
    prepared.findings.warnings.extend(warnings)
    for line in prepared.findings.plan:
        tell(f"{line.column}: {line.use}; {line.reason.en}")
    prepared.save(features, files)


def _has_long_tail(values: Array) -> bool:
    return bool(values.min() >= 0 and ((values - values.mean()) ** 3).mean() > LONG_TAIL * values.std() ** 3)


def _target_plan(outline: Outline) -> Words:
    if outline.task.shape == "classes":
        return Words(
            f"{outline.task.width} classes at their true shares, so that the chances stay calibrated",
            f"{outline.task.width} クラス。確率が正しくなるよう、実際の比率のまま学習",
        )
    if outline.skewed:
        return Words("skewed: some members learn its logarithm", "偏りが大きいため、一部の学習器は対数で学習")
    return Words("standardised", "標準化して学習")


def _rare_classes(classes: Classes, truth: Array) -> list[Words]:
    rare = quoted(classes.values[np.bincount(truth, minlength=len(classes.keys)) < RARE_CLASS_ROWS].tolist())
    if not rare:
        return []
    note = Words(
        f"Classes with under {RARE_CLASS_ROWS} training rows are kept, but will hardly ever be predicted: {rare}.",
        f"学習用の行が {RARE_CLASS_ROWS} 件未満のクラスも残しますが、予測されることはほぼありません: {rare}。",
    )
    tell(note.en)
    return [note]


def plan(job: AutomlJob, features: Path) -> dict[str, str]:
    outline = Outline.load(features)
    allowance = planning.Allowance(job.time_budget, *members.by_default(outline), job.seed)
    return {recipe.name: recipe.model_dump_json() for recipe in planning.plan(members.menu, outline, allowance)}


def assemble(job: AutomlJob, features: Path, parts: list[Path]) -> AutomlModel:
    return AutomlModel(job.for_stage(Stage.TRAINING), training.assemble(job, features, parts))
