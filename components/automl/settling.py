"""Check an AutoML job against its data, and fill in what it leaves open."""

import numpy as np
import polars as pl

from modelyard.components.automl.job import AutomlJob
from modelyard.components.automl.model import AutomlModel
from modelyard.components.automl.target import check_classes, class_keys, explain_task, has_target, task_of
from modelyard.components.features.inference import column_type
from modelyard.components.features.settling import (
    refuse_infinite_target,
    refuse_total_row,
    settle_columns,
    settle_rows,
    target_spelling,
)
from modelyard.components.features.structure import MAX_FEW_VALUES, are_bands, none_is_zero
from modelyard.errors import quoted
from modelyard.tables import cells
from modelyard.tables.columns import (
    DATES,
    NUMBERS,
    ColumnType,
    distinct_texts,
    labels,
    numbers,
    spelling_of,
    without_own_unit,
)
from modelyard.words import tell


def settle(job: AutomlJob, champion: AutomlModel | None) -> AutomlJob:
    before = champion.job if champion else None
    job, table = settle_columns(job, before), job.table("data")
    inherited = before if before and before.target == job.target else None
    job = job.replacing(task=job.task or (inherited and inherited.task))
    job = job.replacing(types=job.types | {job.target: _target_type(job, inherited)})
    if job.types[job.target] in NUMBERS:
        refuse_infinite_target(job)
    job = settle_rows(job, has_target(job, table), champion)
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
    table = job.table("data")
    texts = [] if table[job.target].dtype.is_numeric() else distinct_texts(table[job.target])
    if job.task == "regression":
        spelling = target_spelling(job, champion)
        return "band" if _has_bands(texts) else spelling
    known = job.types.get(job.target) or (champion.types[job.target] if champion else None)
    if job.target not in job.types and known in (None, "number") and none_is_zero(table, job.target):
        return "band"
    if not known and not job.task and len(texts) > 2 * MAX_FEW_VALUES and _has_bands(texts):
        return "band"
    if not known and len(texts) <= MAX_FEW_VALUES and _has_no_answer_class(table[job.target], texts):
        return "category"
    found = column_type(table, job.target, known)
    if found in DATES:
        raise job.error("target", f"{job.target!r} holds dates.", "Predict a number of days instead.")
    if found == "id" and not job.task and job.table("data")[job.target].n_unique() > len(job.table("data")) / 2:
        cause = f"{job.target!r} looks like an id: it differs from row to row."
        raise job.error("target", cause, "Name another column or, if it is a quantity, set `task: regression`.")
    if found and found in NUMBERS and _numbers_would_merge_labels(job, found):
        return "category"
    return found if found and found in (*NUMBERS, "boolean") else "category"


def _has_bands(texts: list[str]) -> bool:
    return spelling_of(without_own_unit(texts), "number") is None and are_bands(texts)


def _has_no_answer_class(column: pl.Series, texts: list[str]) -> bool:
    """Among a few classes, a choice such as "Don't know" or "X" that many rows have is one more class."""
    words = [text for text in texts if cells.plain(text) not in cells.MISSING and cells.is_missing(cells.plain(text))]
    return bool(words) and column.cast(pl.String).is_in(words).sum() > max(1, 0.01 * len(column))


def _numbers_would_merge_labels(job: AutomlJob, spelling: ColumnType) -> bool:
    """As 1.1 and 1.10 would, or codes too long for a float. Without a `task`, only long codes are taken for labels."""
    table = job.table("data")
    values = numbers(table, job.target, spelling)
    known = ~np.isnan(values)
    if not job.task and not (table[job.target].dtype.is_integer() and abs(values[known]).max() > 2**53):
        return False
    return len(set(labels(table.take(known)[job.target]))) > len(np.unique(values[known]))
