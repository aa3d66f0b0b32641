"""Read an AutoML target: which task it calls for, and its classes as the user typed them."""

from collections import Counter
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.automl.job import AutomlJob
from modelyard.components.automl.target_shape import TargetShape
from modelyard.components.automl.task_inference import JAPANESE, Opinion, infer_task
from modelyard.tables import cells
from modelyard.tables.columns import NUMBERS, PARSERS, labels, mapped, numbers
from modelyard.tables.parts import format_of, parts_of
from modelyard.tables.table import Array, Table
from modelyard.words import Words

MOST_CLASSES = 500
QUANTITY_ADVICE = Words(
    " It looks like a count: for ranges such as 2–4 with their chances, use `kind: quantity`.",
    "回数や個数のようです。「2–4」のような範囲と確率が必要なら `kind: quantity` を使ってください。",
)


def class_keys(job: AutomlJob, table: Table) -> list[str | None]:
    """Each row's class in one spelling, or None where the target is empty."""
    read_as = job.types[job.target]
    if read_as in PARSERS and not table[job.target].dtype.is_integer():
        return mapped(pl.Series(numbers(table, job.target, read_as), nan_to_null=True), cells.label)
    return labels(table[job.target].cast(pl.String) if read_as == "id" else table[job.target])


def has_target(job: AutomlJob, table: Table) -> Array:
    if job.types[job.target] in PARSERS:
        return ~np.isnan(numbers(table, job.target, job.types[job.target]))
    return np.array([key is not None for key in class_keys(job, table)], bool)


def target_shape(job: AutomlJob, table: Table) -> TargetShape | None:
    """None unless the target holds numbers."""
    if job.types[job.target] not in NUMBERS:
        return None
    values = numbers(table, job.target, job.types[job.target])
    return TargetShape.of(*np.unique(values[~np.isnan(values)], return_counts=True))


def task_of(job: AutomlJob, table: Table) -> Opinion:
    """The task that the target itself calls for."""
    if shape := target_shape(job, table):
        return infer_task(shape)
    count = len(set(class_keys(job, table)) - {None})
    reason = Words(f"it has {count} labels", f"{count} 種類のラベルがあります")
    return Opinion("binary" if count == 2 else "multiclass", reason, certain=True)


def explain_task(job: AutomlJob, table: Table) -> Words:
    assert job.task
    inferred, shape = task_of(job, table), target_shape(job, table)
    reason = inferred.reason
    if inferred.task != job.task:
        reason = Words(
            f"the job or the champion says so, though the data suggests {inferred.task}",
            f"ジョブまたは現行モデルの指定です（データからの推定は{JAPANESE[inferred.task]}）",
        )
    advice = QUANTITY_ADVICE if shape and shape.is_count and inferred.task == "regression" else Words("", "")
    return Words(
        f"The task for {job.target!r} is {job.task}: {reason.en}. Set `task` to change it.{advice.en}",
        f"「{job.target}」の課題は{JAPANESE[job.task]}です。{reason.ja}。変更するには `task` を指定します。{advice.ja}",
    )


def check_classes(job: AutomlJob, table: Table) -> None:
    keys = [key for key in class_keys(job, table) if key is not None]
    count, name = len(set(keys)), job.target
    is_number = job.types[name] in NUMBERS
    fix = "Set `task: regression` to predict it as a number." if is_number else "Name a column whose labels repeat."
    if job.task == "binary" and count != 2:
        raise job.error("task", f"A binary target has two values, but {name!r} has {count}.", "Set `task: multiclass`.")
    if count > len(keys) / 2:
        cause = f"{name!r} has {count:,} different values in {len(keys):,} rows, as an id or free text would."
        raise job.error("target", cause, fix)
    if count > MOST_CLASSES:
        raise job.error("target", f"{name!r} has {count:,} classes; the limit is {MOST_CLASSES}.", fix)


class Classes(BaseModel):
    keys: list[str]
    typed: list[bool | int | float | str]
    """As the user wrote each."""

    @classmethod
    def of(cls, job: AutomlJob, tables: list[Table]) -> Self:
        spellings: Counter[tuple[str | None, object]] = Counter()
        for table in tables:
            spellings.update(zip(class_keys(job, table), _as_typed(table, job.target), strict=True))
        # A class that is spelled in several ways takes its commonest spelling.
        typed = {key: value for (key, value), _ in reversed(spellings.most_common()) if key is not None}
        keys = sorted(typed, key=float if job.types[job.target] in PARSERS else str)
        values = [typed[key] for key in keys]
        # CSV has no types, so plain whole numbers are taken for what they look like.
        if any(format_of(part) == "csv" for part in parts_of(tables[0].source)) and all(map(_is_plain_integer, values)):
            values = [int(str(value)) for value in values]
        is_mixed = len({type(value) for value in values}) > 1
        return cls(keys=keys, typed=[str(value) for value in values] if is_mixed else values)

    @cached_property
    def values(self) -> Array:
        return np.array(self.typed, object if isinstance(self.typed[0], str) else None)

    def positions(self, job: AutomlJob, table: Table) -> Array:
        position = {key: number for number, key in enumerate(self.keys)}
        return np.array([position[key or ""] for key in class_keys(job, table)], np.int64)


def _as_typed(table: Table, name: str) -> list[object]:
    return mapped(table[name], lambda cell: cell if isinstance(cell, int | float) else str(cell).strip())


def _is_plain_integer(value: object) -> bool:
    text = str(value)
    return text.isascii() and text.removeprefix("-").isdigit() and len(text) < 16 and str(int(text)) == text
