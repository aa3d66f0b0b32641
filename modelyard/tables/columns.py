"""Whole columns, read as a given type whether their cells are typed values or text."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl

from modelyard.errors import UserError
from modelyard.tables import bands, cells, times, units
from modelyard.tables.decimal_marks import EITHER_MARK
from modelyard.tables.table import Array, Table

ColumnType = Literal[
    "number", "decimal_point", "decimal_comma", "band", "boolean",
    "date", "date_dmy", "date_mdy", "date_ymd", "time",
    "category", "choices", "text", "nested", "id",
]  # fmt: skip
T = TypeVar("T")

DATE_ORDERS: dict[ColumnType, times.DateOrder | None] = {
    "date": None,
    "date_dmy": "dmy",
    "date_mdy": "mdy",
    "date_ymd": "ymd",
}
PARSERS: dict[ColumnType, Callable[[str], float | None]] = {
    "number": cells.number,
    "decimal_point": cells.number,
    "decimal_comma": partial(cells.number, decimal_comma=True),
    "band": bands.middle,
    "boolean": cells.truth,
    "time": cells.time_of_day,
    **{name: partial(cells.moment, order=order) for name, order in DATE_ORDERS.items()},
}
NUMBERS: tuple[ColumnType, ...] = ("number", "decimal_comma", "decimal_point", "band")
DATES: tuple[ColumnType, ...] = tuple(DATE_ORDERS)
WANTED = {"boolean": "true or false", "time": "a time", "band": "a number or a band"} | dict.fromkeys(DATES, "a date")
PLAIN_TYPES = {pl.String, pl.Float32, pl.Float64, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}
UNITS_A_SECOND = {"D": 1 / 86400, "ms": 1e3, "us": 1e6, "ns": 1e9}
PYTHON_SECONDS = (-62135510400, 253402214400)
"""The starts of 0001-01-02 and 9999-12-31 in UTC, which Python can hold in any zone."""


def python_values(column: pl.Series) -> list[Any]:
    """The cells as Python objects. A date beyond Python's years, which means "never", becomes the nearest it has."""
    if column.dtype in (pl.Date, pl.Datetime) and (unit := getattr(column.dtype, "time_unit", "D")) != "ns":
        first, last = (round(seconds * UNITS_A_SECOND[unit]) for seconds in PYTHON_SECONDS)
        column = column.to_physical().clip(first, last).cast(column.dtype)
    return column.to_list()


def mapped(column: pl.Series, function: Callable[[Any], T]) -> list[T]:
    """`function` of each cell, worked out once for each distinct value."""
    values = python_values(column)
    try:
        distinct = set(values)
    except TypeError:  # Lists and intervals are read as their text.
        values = [None if cell is None else str(cell) for cell in values]
        distinct = set(values)
    answers = {value: function(value) for value in distinct}
    return list(map(answers.__getitem__, values))


def labels(column: pl.Series) -> list[str | None]:
    return mapped(column, cells.label)


def cell_texts(column: pl.Series) -> list[str | None]:
    if column.dtype == pl.String:
        return column.to_list()
    return mapped(column, lambda cell: None if cell is None else str(cell))


def distinct_texts(column: pl.Series) -> list[str]:
    """The column's different spellings, in the order in which they first appear."""
    return [text for text in dict.fromkeys(cell_texts(column)) if text]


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
    return any(one in family and other in family for family in (NUMBERS[:3], DATES))


def numbers(table: Table, name: str, column_type: ColumnType = "number") -> Array:
    """The column as finite floats, with NaN for the rest.

    Truths are 0 and 1, bands are their middles, dates are seconds since 1970, and times are seconds since midnight.
    """
    values = numbers_or_infinities(table, name, column_type)
    return np.where(np.isinf(values), np.nan, values) if np.isinf(values).any() else values


def numbers_or_infinities(table: Table, name: str, column_type: ColumnType, unit: str | None = None) -> Array:
    """As `numbers`, but infinities are kept. If a `unit` or currency is given, no cell may have another."""
    column = table[name]
    dtype = column.dtype
    if column_type in DATES and dtype in (pl.Date, pl.Datetime):
        return typed_seconds(column)
    column_type = spelling_in_file(table, name, column_type)
    values = _already_numbers(column, column_type)
    return _parsed(table, name, column_type, unit) if values is None else values


def typed_seconds(column: pl.Series) -> Array:
    """A column of typed dates or times as seconds since 1970, in UTC if it has a zone."""
    moments = column.to_numpy()
    seconds = moments.astype(np.int64) / UNITS_A_SECOND[np.datetime_data(moments.dtype)[0]]
    return np.where(np.isnat(moments), np.nan, seconds)


def unit_of(table: Table, name: str, column_type: ColumnType) -> str:
    """The currency or unit of a column that `numbers` can read. It is empty if there is none."""
    if column_type not in NUMBERS or _already_numbers(table[name], column_type) is not None:
        return ""
    texts = distinct_texts(table[name])
    unit = "" if column_type == "band" else _own_unit(texts)
    return unit or next(iter(units.currencies(texts)), "")


def _own_unit(texts: list[str]) -> str:
    """The unit that all the texts have, unless it is one that any number may have."""
    unit = units.first_unit(texts)
    if not unit or not any(unreadable([f"1{unit}"], "number")):
        return ""
    return unit if units.all_have_unit(texts, unit) else ""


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
        return column_type if any(unreadable(without_own_unit(distinct_texts(column)), shown)) else shown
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
    return None if np.isinf(values).any() else values


def _already_numbers(column: pl.Series, column_type: ColumnType) -> Array | None:
    dtype = column.dtype
    if column_type in DATES:
        return None
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True).to_numpy()
    if column_type == "time":
        return column.cast(pl.Int64).to_numpy() / 1e9 if dtype == pl.Time else None
    if dtype.is_integer() or dtype.is_float():
        return column.to_numpy().astype(np.float64, copy=False)
    if dtype.is_decimal() or dtype == pl.Boolean:
        return column.cast(pl.Float64).to_numpy()
    if dtype == pl.String and column_type in ("number", "decimal_point"):
        plain = column.cast(pl.Float64, strict=False)
        return plain.to_numpy() if plain.null_count() == column.null_count() else None
    return None


def without_own_unit(texts: list[str]) -> list[str]:
    unit = _own_unit(texts)
    return [units.without_unit(text, unit) for text in texts] if unit else texts


def _parsed(table: Table, name: str, column_type: ColumnType, unit: str | None) -> Array:
    texts = cell_texts(table[name])
    distinct = [text for text in dict.fromkeys(texts) if text]
    if unit is None:
        unit = _own_unit(distinct) if column_type in NUMBERS and column_type != "band" else ""
    has_suffix = unit and unit not in cells.CURRENCIES
    bare = [units.without_unit(text, unit) for text in distinct] if has_suffix else distinct
    try:
        values = list(map(PARSERS[column_type], bare))
    except ValueError:
        values = list(map(PARSERS[other_spelling(table, name, column_type, bare, unit)], bare))
    if column_type in NUMBERS:
        check_units(table, name, column_type, bare, unit)
    by_text: dict[str | None, float | None] = dict(zip(distinct, values, strict=True))
    return np.array(list(map(by_text.get, texts)), dtype=np.float64)


def other_spelling(table: Table, name: str, column_type: ColumnType, texts: list[str], unit: str = "") -> ColumnType:
    """The spelling that reads all the column's texts, given that its own type does not."""
    spelling = None if table.has_unrelated_rows else spelling_of(texts, column_type)
    readable = set(texts) - set(unreadable(texts, column_type))
    # Another spelling may read the rest only if no cell means something else in it.
    if spelling is None or any(PARSERS[spelling](text) != PARSERS[column_type](text) for text in readable):
        raise unreadable_cell(table, name, column_type, unit=unit)
    return spelling


def check_units(table: Table, name: str, column_type: ColumnType, texts: list[str], unit: str = "") -> None:
    """Refuse a column whose texts have more than one currency or, among bands, more than one unit."""
    found = units.currencies(texts)
    if unit and found and not unit.startswith(("/", "per ", "(")):  # Those belong to a price, as in $5/month.
        found = list(dict.fromkeys([unit, *found]))
    if len(found) > 1:
        text = next(text for text in texts if found[1] in units.currencies([text]))
        cause = f"{text[:60]!r} is in {found[1]}, but the column is in {found[0]}."
        fix = "Convert the amounts to one currency, or put the currency in a column of its own."
        raise table.cell_error(name, position_of(table[name], text), cause, fix)
    if column_type == "band" and (other := bands.unconverted_unit(texts)):
        fix = "Write all answers in one unit, with digits for hundreds, thousands and millions."
        raise table.cell_error(
            name, position_of(table[name], other[0]), f"The unit {other[1]!r} is not converted.", fix
        )


def position_of(column: pl.Series, text: str) -> int:
    return cell_texts(column).index(text)


def missing_mark_fix(text: str) -> str:
    """The advice for a cell that cannot be read."""
    return f"Correct the cell or, if it marks a missing value, set `read: {{missing: [{text[:60]!r}]}}`"


def unreadable_cell(table: Table, name: str, column_type: ColumnType, otherwise: str = "", unit: str = "") -> UserError:
    """The error for the column's first cell that `column_type` cannot read."""
    texts = (units.without_unit(text, unit) for text in distinct_texts(table[name]))
    bare = next(iter(unreadable(texts, column_type)))
    text = next(text for text in distinct_texts(table[name]) if units.without_unit(text, unit) == bare)
    wanted = WANTED.get(column_type, f"a number in {unit}" if unit else "a number")
    cause, fix = f"{text[:60]!r} is not {wanted}.", missing_mark_fix(text)
    if column_type == "date" and (orders := date_orders([text])):
        cause, fix = unclear_order(name, text, orders)
    return table.cell_error(name, position_of(table[name], text), cause, f"{fix}{otherwise}.")


def date_orders(texts: list[str]) -> list[ColumnType]:
    """The orders of day, month and year in which every text is a date."""
    return [order for order in DATES[1:] if not any(unreadable(texts, order))]


def unclear_order(name: str, text: str, orders: list[ColumnType]) -> tuple[str, str]:
    """The cause and the fix for a date that can be read in several orders."""
    has_short_year = not re.search(r"[-/.]\d{4}", text.split()[0])
    doubt = "the year cannot be told from the day" if has_short_year else "the day and the month cannot be told apart"
    others = " or ".join(order for order in DATES[1 : 4 if has_short_year else 3] if order != orders[0])
    fix = f"Write dates like 2024-04-13, or train with `types: {{{name}: {orders[0]}}}` (or {others})"
    return f"In dates such as {text!r}, {doubt}.", fix
