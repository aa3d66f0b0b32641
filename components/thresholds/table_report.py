"""The quantity report for anyone's table of actual and predicted values."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from modelyard.components.thresholds.amounts import Amounts, read_amounts
from modelyard.components.thresholds.figures import Figures
from modelyard.components.thresholds.job import QuantityJob
from modelyard.components.thresholds.page import page
from modelyard.components.thresholds.ranges import (
    Ranges,
    check_thresholds,
    likely_ranges,
    propose_thresholds,
    range_indexes,
    refuse_split_bands,
)
from modelyard.errors import UserError
from modelyard.job_file import job_from_settings
from modelyard.locations import written
from modelyard.tables.columns import numbers
from modelyard.tables.reading import read_table
from modelyard.tables.table import Array, Table
from modelyard.words import Language, tell

FEWEST_ROWS = 10
CHANCE = "p_ge_"


def report(
    table: Any,
    actual: str = "actual",
    predicted: str | None = None,
    *,
    thresholds: Sequence[float | str] = (),
    output: str | os.PathLike[str] = "report.html",
    language: Language = "en",
    title: str | None = None,
) -> str:
    """Write the report for a frame or a file, and give its path.

    `predicted` names a column of numbers or ranges. Without it, the table's `p_ge_<threshold>` columns are used, as
    `predict` writes them, or else its column "predicted".
    """
    rows = read_table(table)
    given = [name.removeprefix(CHANCE) for name in rows.frame.columns if name.startswith(CHANCE)]
    has_chances = bool(given) and predicted in (None, "range", "expected")
    has_chances &= predicted is None or set(map(str, thresholds)) <= set(given)
    settings = {
        "target": actual,
        "thresholds": list(thresholds) or (given if has_chances else []),
        "language": language,
    }
    job = job_from_settings({"kind": "quantity", "data": rows.source, **settings}, "the report")
    assert isinstance(job, QuantityJob)
    columns = [CHANCE + threshold for threshold in job.thresholds] if has_chances else [predicted or "predicted"]
    rows = _complete_rows(rows, [actual, *columns])

    amounts = read_amounts(rows, actual)
    said = None if has_chances else read_amounts(rows, columns[0])
    job = job.replacing(thresholds=job.thresholds or propose_thresholds(said if said and said.bands else amounts))
    check_thresholds(job, amounts)
    if said:
        refuse_split_bands(job, said)
    figures = _figures(job, rows, amounts, said)
    with written(output) as draft:
        draft.write_text(page(figures, title or actual, actual, job.language), encoding="utf-8")
    return os.fspath(output)


def _complete_rows(table: Table, columns: list[str]) -> Table:
    table.require(columns)
    complete = ~np.isnan(np.sum([read_amounts(table, name).values for name in columns], axis=0))
    if complete.sum() < FEWEST_ROWS:
        cause = f"Only {complete.sum()} rows have both an actual and a predicted value."
        raise UserError(table.source, cause, f"At least {FEWEST_ROWS} are needed.")
    if not complete.all():
        tell(f"{(~complete).sum():,} rows with an empty actual or predicted value were left out.")
    return table.take(complete)


def _figures(job: QuantityJob, table: Table, amounts: Amounts, said: Amounts | None) -> Figures:
    ranges = Ranges.of(amounts, job.thresholds)
    if said:
        chances, predicted, scores = None, range_indexes(said.values, job.cuts), said.values
    else:
        chances = np.column_stack([_chances(table, CHANCE + threshold) for threshold in job.thresholds])
        predicted, scores = likely_ranges(chances), ranges.expected(chances)
    if (
        table.find("expected")
        and not np.isnan(expected := numbers(table, "expected")).any()
        and (not said or said.bands)
    ):
        scores = expected
    base_rates = (amounts.values[:, None] >= job.cuts).mean(axis=0)
    rows = np.arange(len(table))
    return Figures(job.thresholds, ranges.names, amounts.values, predicted, scores, chances, base_rates, rows)


def _chances(table: Table, name: str) -> Array:
    chances = numbers(table, name)
    if (outside := (chances < 0) | (chances > 1)).any():
        raise table.cell_error(name, int(outside.argmax()), "This is not a probability.", "Give a value from 0 to 1.")
    return chances
