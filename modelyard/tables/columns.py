"""Whole columns, read as a given type whether their cells are typed values or text."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl

from modelyard.errors import UserError
from modelyard.tables import cells
from modelyard.tables.decimal_marks import EITHER_MARK
from modelyard.tables.table import Array, Table

ColumnType = Literal[
    "number", "decimal_point", "decimal_comma", "boolean", "date", "date_dmy", "date_mdy", "category", "text", "id"
]
T = TypeVar("T")

PARSERS: dict[ColumnType, Callable[[str], float | None]] = {
    "number": cells.number,
    "decimal_point": cells.number,
    "decimal_comma": partial(cells.number, decimal_comma=True),
    "boolean": cells.truth,
    "date": cells.moment,
    "date_dmy": partial(cells.moment, day_first=True),
    "date_mdy": partial(cells.moment, day_first=False),
}
NUMBERS: tuple[ColumnType, ...] = ("number", "decimal_comma", "decimal_point")
DATES: tuple[ColumnType, ...] = ("date", "date_dmy", "date_mdy")
PLAIN_TYPES = {pl.String, pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}
UNITS_A_SECOND = {"D": 1 / 86400, "ms": 1e3, "us": 1e6, "ns": 1e9}


def mapped(column: pl.Series, function: Callable[[Any], T]) -> list[T]:
    """`function` of each cell, worked out once for each distinct value."""
    values = column.to_list()
    try:
        distinct = set(values)
    except TypeError:  # Lists and intervals are read as their text.
        distinct = set(values := [None if cell is None else str(cell) for cell in values])
    answers = {value: function(value) for value in distinct}
    return list(map(answers.__getitem__, values))


def labels(column: pl.Series) -> list[str | None]:
    return mapped(column, cells.label)


def distinct_texts(column: pl.Series) -> list[str]:
    """The column's different spellings, in the order in which they first appear."""
    return [text for text in dict.fromkeys(mapped(column, lambda cell: None if cell is None else str(cell))) if text]


def unreadable(texts: Iterable[str], column_type: ColumnType) -> Iterable[str]:
    for text in texts:
        try:
            PARSERS[column_type](text)
        except ValueError:
            yield text


def spelling_of(texts: list[str], preferred: ColumnType) -> ColumnType | None:
    """`preferred` if it reads every text; else the one other spelling of the same type that does."""

    def reads_all(column_type: ColumnType) -> bool:
        return next(iter(unreadable(texts, column_type)), None) is None

    if reads_all(preferred):
        return preferred
    others = [other for family in (NUMBERS[:2], DATES[1:]) for other in family if _same_family(other, preferred)]
    fitting = [other for other in others if other != preferred and reads_all(other)]
    return fitting[0] if len(fitting) == 1 else None


def _same_family(one: ColumnType, other: ColumnType) -> bool:
    return any(one in family and other in family for family in (NUMBERS, DATES))


def numbers(table: Table, name: str, column_type: ColumnType = "number") -> Array:
    """The column as floats with NaN for what is missing: numbers, truths as 0 and 1, dates as seconds since 1970."""
    column = table[name]
    dtype = column.dtype
    if column_type in DATES and dtype in (pl.Date, pl.Datetime):
        moments = column.to_numpy()
        seconds = moments.astype(np.int64) / UNITS_A_SECOND[np.datetime_data(moments.dtype)[0]]
        return np.where(np.isnat(moments), np.nan, seconds)
    column_type = spelling_in_file(table, name, column_type)
    values = None if column_type in DATES else _already_numbers(column, column_type)
    if values is None:
        values = _parsed(table, name, column_type)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def spelling_in_file(table: Table, name: str, column_type: ColumnType) -> ColumnType:
    """A file's own decimal mark goes before that of the file which gave a column its type."""
    shown: ColumnType = "decimal_comma" if table.decimal_mark == "," else "number"
    if not table.decimal_mark or column_type not in NUMBERS[:2] or (column := table[name]).dtype != pl.String:
        return column_type
    if (shown == column_type and table.decimal_mark != "unclear") or not (
        either := column.str.contains(EITHER_MARK)
    ).any():
        return column_type
    if table.decimal_mark != "unclear":
        return column_type if any(unreadable(distinct_texts(column), shown)) else shown
    if column_type == "number" and (either == column.str.contains("[.,]")).all():
        cause = f"In {column.filter(either)[0]!r}, the mark could stand before decimals or between thousands."
        fix = f"Save the table as .xlsx, or train with `types: {{{name}: decimal_comma}}` (or decimal_point)."
        raise table.cell_error(name, either.arg_true()[0], cause, fix)
    return column_type


def plain_numbers(table: Table, names: list[str]) -> Array | None:
    """What `numbers` gives for each of the columns, side by side, if all have these very names and no odd cell."""
    if not names or not set(table.frame.columns).issuperset(names):
        return None
    frame = table.frame[names]
    types = set(map(type, frame.dtypes))
    if not types <= PLAIN_TYPES:
        return None
    if pl.String in types:
        if table.decimal_mark in (",", "unclear"):
            return None
        frame, empty_cells = frame.cast(pl.Float64, strict=False), frame.null_count()
        if not frame.null_count().equals(empty_cells):
            return None
    values = frame.to_numpy()
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def _already_numbers(column: pl.Series, column_type: ColumnType) -> Array | None:
    dtype = column.dtype
    if dtype.is_integer() or dtype.is_float():
        return column.to_numpy().astype(np.float64, copy=False)
    if dtype.is_decimal() or dtype == pl.Boolean:
        return column.cast(pl.Float64).to_numpy()
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True).to_numpy()
    if dtype == pl.String and column_type in ("number", "decimal_point"):
        plain = column.cast(pl.Float64, strict=False)
        return plain.to_numpy() if plain.null_count() == column.null_count() else None
    return None


def _parsed(table: Table, name: str, column_type: ColumnType) -> Array:
    def read_as(spelling: ColumnType) -> Array:
        parse = PARSERS[spelling]
        return np.array(mapped(table[name], lambda cell: None if cell is None else parse(str(cell))), dtype=np.float64)

    try:
        return read_as(column_type)
    except ValueError:
        texts = distinct_texts(table[name])
    spelling = None if table.has_unrelated_rows else spelling_of(texts, column_type)
    strays = set(unreadable(texts, column_type))
    # Another spelling may read the rest only if no cell means something else in it.
    if spelling is None or any(PARSERS[spelling](text) != PARSERS[column_type](text) for text in set(texts) - strays):
        raise unreadable_cell(table, name, column_type)
    return read_as(spelling)


def position_of(column: pl.Series, text: str) -> int:
    return mapped(column, str).index(text)


def unreadable_cell(table: Table, name: str, column_type: ColumnType, otherwise: str = "") -> UserError:
    """The error for the column's first cell that `column_type` cannot read."""
    text = next(iter(unreadable(distinct_texts(table[name]), column_type)))
    wanted = "a date" if column_type in DATES else "true or false" if column_type == "boolean" else "a number"
    cause, fix = f"{text[:60]!r} is not {wanted}.", "Correct the cell or leave it empty"
    if column_type == "date" and spelling_of([text], "date_dmy"):
        cause = f"In {text!r}, the day and the month cannot be told apart."
        fix = f"Write the year first, or train with `types: {{{name}: date_dmy}}` (or date_mdy)"
    return table.cell_error(name, position_of(table[name], text), cause, f"{fix}{otherwise}.")
