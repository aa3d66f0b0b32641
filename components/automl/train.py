"""Train an AutoML job, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

from functools import partial
from pathlib import Path

import numpy as np

from modelyard.components.automl import members
from modelyard.components.automl.job import AutomlJob
from modelyard.components.automl.model import CLASSES, AutomlModel
from modelyard.components.automl.target import Classes, check_classes, class_keys, explain_task, has_target, task_of
from modelyard.components.features.fitting import ColumnPlan
from modelyard.components.features.inference import column_type
from modelyard.components.features.rows import split_rows, write_rows
from modelyard.components.features.settling import refuse_total_row, settle_columns, settle_rows, target_spelling
from modelyard.components.learners import planning, training
from modelyard.components.learners.dataset import Outline
from modelyard.components.learners.member import train_part
from modelyard.components.learners.task import RARE_CLASS_ROWS, Task
from modelyard.errors import quoted
from modelyard.job import Stage
from modelyard.tables.columns import DATES, NUMBERS, ColumnType, labels, numbers
from modelyard.tables.handover import load_table
from modelyard.tables.table import Array
from modelyard.words import Words, tell

__all__ = ["assemble", "plan", "prepare", "settle", "split", "train_part"]

LONG_TAIL = 1.0


def settle(job: AutomlJob, champion: AutomlModel | None) -> AutomlJob:
    before = champion.job if champion else None
    job, table = settle_columns(job, before), job.table("data")
    inherited = before if before and before.target == job.target else None
    job = job.replacing(task=job.task or (inherited and inherited.task))
    job = job.replacing(types=job.types | {job.target: _target_type(job, inherited)})
    job = settle_rows(job, has_target(job, table), before, champion.learned.last_time if champion else None)
    if len(set(class_keys(job, table)) - {None}) < 2:
        raise job.error("target", f"Every row has the same {job.target!r}.", "Name a column whose values differ.")
    job = job.replacing(task=job.task or task_of(job, table).task)
    if job.task != "regression":
        check_classes(job, table)
    else:
        refuse_total_row(job, numbers(table, job.target, job.types[job.target]))
    job = job.replacing(metric=job.metric or job.possible_metrics[0])
    if job.metric not in job.possible_metrics:
        cause = f"{job.metric} does not measure a {job.task} task."
        raise job.error("metric", cause, f"Choose from {quoted(job.possible_metrics)}, or set `task`.")
    tell(explain_task(job, table).en)
    return job


def _target_type(job: AutomlJob, champion: AutomlJob | None) -> ColumnType:
    if job.task == "regression":
        return target_spelling(job, champion)
    known = job.types.get(job.target) or (champion.types[job.target] if champion else None)
    found = column_type(job.table("data"), job.target, known)
    if found in DATES:
        raise job.error("target", f"{job.target!r} holds dates.", "Predict a number of days instead.")
    if found == "id" and not job.task and job.table("data")[job.target].n_unique() > len(job.table("data")) / 2:
        cause = f"{job.target!r} looks like an id: it differs from row to row."
        raise job.error("target", cause, "Name another column or, if it is a quantity, set `task: regression`.")
    if found and found in NUMBERS and _numbers_would_merge_labels(job, found):
        return "category"
    return found if found and found in (*NUMBERS, "boolean") else "category"


def _numbers_would_merge_labels(job: AutomlJob, spelling: ColumnType) -> bool:
    """As 1.1 and 1.10 would, or codes too long for a float. Without a `task`, only long codes are taken for labels."""
    table = job.table("data")
    values = numbers(table, job.target, spelling)
    known = ~np.isnan(values)
    if not job.task and not (table[job.target].dtype.is_integer() and abs(values[known]).max() > 2**53):
        return False
    return len(set(labels(table.take(known)[job.target]))) > len(np.unique(values[known]))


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
    table, files = load_table(rows, "training"), {}
    notes = [Words(*(rows / "task.txt").read_text(encoding="utf-8").split("\n", 1))]
    if job.task == "regression":
        truth = numbers(table, job.target, job.types[job.target])
        task = Task.of("number", 1, job.metric, truth)
    else:
        files[CLASSES] = (rows / CLASSES).read_bytes()
        classes = Classes.model_validate_json(files[CLASSES])
        truth = classes.positions(job, table)
        task = Task.of("classes", len(classes.keys), job.metric, truth)
        notes += _rare_classes(classes, truth)
    prepared = training.prepare(job, rows, table, task, truth)
    prepared.dataset.outline.skewed = job.task == "regression" and _has_long_tail(truth)
    prepared.findings.plan.insert(0, ColumnPlan(job.target, "target", _target_plan(prepared.dataset.outline)))
    prepared.findings.notes.extend(notes)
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
