"""Read a quantity column, whose cells are numbers or survey bands such as 2〜4足, 10以上 and 5-9."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from modelyard.components.features.structure import none_is_zero
from modelyard.components.thresholds.job import QuantityJob
from modelyard.errors import UserError
from modelyard.tables.bands import Band, band
from modelyard.tables.columns import (
    ColumnType,
    check_units,
    distinct_texts,
    mapped,
    missing_mark_fix,
    numbers,
    position_of,
)
from modelyard.tables.table import Array, Table


class Amounts(NamedTuple):
    values: Array
    """NaN where the cell is empty."""
    bands: dict[str, Band]
    """By their spelling; empty when every cell is a plain number."""


def amounts_of(job: QuantityJob, table: Table) -> Amounts:
    return read_amounts(table, job.target, job.types[job.target])


def read_amounts(table: Table, name: str, spelling: ColumnType | None = None) -> Amounts:
    spelling = spelling or ("band" if none_is_zero(table, name) else "number")
    if spelling != "band" or table[name].dtype.is_numeric():
        with suppress(UserError):  # Some cells are not plain numbers.
            return Amounts(numbers(table, name, spelling), {})
    bands = {text: found for text in distinct_texts(table[name]) if (found := _band_in(table, name, text))}
    check_units(table, name, "band", list(bands))
    if Band(0, 0) in bands.values():  # Beside "none", "under 5" means from 1.
        bands = {
            text: Band(1, high) if low == -math.inf and high >= 1 else Band(low, high)
            for text, (low, high) in bands.items()
        }
    values = mapped(table[name], lambda cell: bands[str(cell)].middle if str(cell) in bands else math.nan)
    return Amounts(np.array(values, np.float64), bands if any(low < high for low, high in bands.values()) else {})


def _band_in(table: Table, name: str, text: str) -> Band | None:
    try:
        return band(text)
    except ValueError:
        fix = f"{missing_mark_fix(text)}. For labels, use `kind: automl`."
        if re.fullmatch(r"\d+月\d+日|\d+-[A-Z][a-z]{2}", text):
            fix = "A spreadsheet seems to have turned a band into a date. Export the column as text."
        cause = f"{text[:60]!r} is neither a number nor a band such as 2-4."
        raise table.cell_error(name, position_of(table[name], text), cause, fix) from None
