"""Recognise the columns that hold more than a plain number, date or label."""

import re
from collections import Counter
from itertools import chain

import numpy as np
import polars as pl

from modelyard.errors import UserError
from modelyard.tables import bands, cells
from modelyard.tables.columns import DATES, NUMBERS, ColumnType, distinct_texts, mapped, numbers, unreadable
from modelyard.tables.nested import nested_value
from modelyard.tables.table import Table

SAMPLE = 2000
MAX_FEW_VALUES = 10
"""Up to this many bands, or numbers with a unit, are learned just as well as a category."""
MAX_OPTIONS = 200
MIN_OPTION_ROWS = 3
MIN_COMMON_SHARE = 0.8
"""Of all ticks, the share that common options must have. The rest are what people type beside "Other"."""
MAX_PAIR_SHARE = 0.9
MIN_TIMESTAMPS = 20
TIME_NAME = re.compile(r"(?i:time|date|stamp|epoch|unix|(^|[\W_])(at|ts|dt)($|[\W_]))|[a-z]At$|日時|時刻|日付")
PACKED = r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?(\.0)?"
EPOCH = r"(9|[12]\d)\d{8}(\d{3}){0,3}(\.\d+)?"


def holds_digit_timestamps(column: pl.Series) -> bool:
    """Whether the numbers are all dates such as 20240401 or, in a column that is named like a time, epoch times."""
    pattern = re.compile(f"{PACKED}|{EPOCH}" if TIME_NAME.search(column.name) else PACKED)
    filled = column.drop_nulls()
    if not pattern.fullmatch(str(filled[0])) and not pattern.fullmatch(str(filled[-1])):
        return False
    texts = [text for text in distinct_texts(filled) if not cells.is_missing(cells.plain(text)) and text != "0"]
    return len(texts) >= MIN_TIMESTAMPS and all(map(pattern.fullmatch, texts)) and not any(unreadable(texts, "date"))


def none_is_zero(table: Table, name: str) -> bool:
    """Whether "None" is the zero of a count: the other cells are whole numbers from 1, and none of them is 0."""
    column = table[name]
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    if not column.cast(pl.String).str.contains(r"(?i)^\s*none\s*$").any():
        return False
    try:
        values = numbers(table, name)
    except UserError:
        return False
    values = values[~np.isnan(values)]
    return bool(len(values) and values.min() == 1 and (values == values.round()).all())


def are_times(texts: list[str]) -> bool:
    if any(unreadable(texts, "time")):
        return False
    # In a few labels such as 5m or 30s, and in codes such as 132D, the letter may stand for anything.
    are_labels = len(texts) <= MAX_FEW_VALUES or all(text[-1].isupper() for text in texts)
    if are_labels and all(re.fullmatch(r"[\d.]+ ?\D*", text) for text in texts):
        return False
    # Beside 1:02:03, a text such as 55:10 shows that the short ones are minutes and seconds.
    has_minutes_first = any(re.fullmatch(r"[3-5]\d:\d\d", text) for text in texts)
    return not (has_minutes_first and any(text.count(":") == 2 for text in texts))


def are_bands(texts: list[str]) -> bool:
    """Whether the texts are numbers, and the bands of one question, in one unit."""
    if any(unreadable(texts, "band")) or any(re.search(r"(?<![\d.,])0\d", text) for text in texts):
        return False
    found = list(filter(None, map(bands.band, texts)))
    has_band = any(one.low < one.high for one in found) or any(map(bands.NOTHING.fullmatch, map(cells.plain, texts)))
    return has_band and len(found) > 1 and not bands.overlap(found) and bands.unconverted_unit(texts) is None


def are_choices(column: pl.Series) -> bool:
    """Whether each cell ticks some of a few options, in more combinations than there are options."""
    sample = _sample(column)
    several = [text for text in distinct_texts(sample) if len(cells.choices(text)) > 1]
    # Numbers such as 1,234 and dates such as 4/1/2024 are not answers, even if a stray word is among them.
    if any(not any(unreadable(several, read_as)) for read_as in (*NUMBERS[:2], *DATES)):
        return False
    ticked = [options for options in mapped(sample, cells.choices) if options]
    counts = Counter(chain.from_iterable(ticked))
    common = {option for option, count in counts.items() if count >= MIN_OPTION_ROWS}
    if (
        not common
        or len(common) > MAX_OPTIONS
        or sum(map(counts.__getitem__, common)) < MIN_COMMON_SHARE * counts.total()
    ):
        return False
    # A route or a score always has two parts, and their order matters.
    if sum(len(options) == 2 for options in ticked) > MAX_PAIR_SHARE * len(ticked):
        return False
    return len({options for options in ticked if options <= common}) > len(common)


def are_nested(texts: list[str]) -> bool:
    try:
        return all(isinstance(nested_value(text), dict | list) for text in texts)
    except ValueError:
        return False


def kind_of_nested(column: pl.Series) -> ColumnType:
    """A list of codes, none of them twice, is a set of ticked options."""
    values = [nested_value(cell) if _is_filled(cell) else None for cell in _sample(column).to_list()]
    lists = [value for value in values if value is not None]
    if not all(isinstance(value, list) and all(type(item) in (str, int) for item in value) for value in lists):
        return "nested"
    return "choices" if all(len(set(value)) == len(value) for value in lists) and are_choices(column) else "nested"


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or cell.strip().lower() not in cells.MISSING


def _sample(column: pl.Series) -> pl.Series:
    filled = column.drop_nulls()
    return filled.gather_every(len(filled) // SAMPLE + 1)
