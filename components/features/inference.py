"""Tell each column's type from how its cells are spelled. The target plays no part."""

import re

import numpy as np
import polars as pl

from modelyard.components.features.text import CJK
from modelyard.tables import cells
from modelyard.tables.columns import (
    DATES,
    NUMBERS,
    PARSERS,
    ColumnType,
    distinct_texts,
    numbers,
    position_of,
    spelling_in_file,
    spelling_of,
    unreadable,
    unreadable_cell,
)
from modelyard.tables.table import Array, Table

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid))$|[a-z]I[Dd]$|[^\x00-\x7f](ID|ＩＤ|番号|コード)$|^(Unnamed: 0|index|No\.?)$"
)
CODE = r"^0\d+$|^\d{16,}$"  # Leading zeros, or more digits than a float holds.
SHORT_YEAR = r"^([0-3]?\d[/.][0-3]?\d[/.]\d\d|\d\d/[01]?\d/[0-3]?\d)( \d\d?:.*)?$"
NEARLY_ALL = 0.95
SAMPLE = 2000
LONGEST_FIGURE = 100


def column_type(table: Table, name: str, known: ColumnType | None = None) -> ColumnType | None:
    """The column's type, or None if it is empty. A `known` type is checked against the cells and kept."""
    column = table[name]
    if known is not None:
        return _checked(table, name, known)
    if column.null_count() == len(column):
        return None
    if column.dtype == pl.Boolean:
        return "boolean"
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if column.dtype.is_numeric() or column.dtype == pl.Duration:
        return _kind_of_number(name, numbers(table, name))
    return _from_spelling(table, name)


def _checked(table: Table, name: str, known: ColumnType) -> ColumnType:
    if known not in PARSERS:
        return known
    numbers(table, name, known)
    return known


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _kind_of_number(name: str, values: Array) -> ColumnType | None:
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    if (values != np.round(values)).any():
        return "number"
    distinct = len(np.unique(values))
    if ID_NAME.search(name):
        return _id_or_code(distinct, len(values))
    is_row_counter = distinct == len(values) >= 50 and np.ptp(values) < 1.05 * distinct
    return "id" if is_row_counter else "number"


def _id_or_code(distinct: int, rows: int) -> ColumnType:
    """A column named like an id is a category only when it has few values or many rows for each, as a shop's has."""
    return "id" if distinct >= NEARLY_ALL * rows or distinct > max(20, rows / 20) else "category"


def _from_spelling(table: Table, name: str) -> ColumnType | None:
    texts = [text for text in distinct_texts(table[name]) if text.strip().lower() not in cells.MISSING]
    if not texts:
        return "category" if len(distinct_texts(table[name])) > 1 else None
    if all(text.strip().lower() in cells.TRUTHS for text in texts):
        return "boolean"
    spellings = pl.Series(texts)
    codes, widths = spellings.str.strip_chars().str.contains(CODE).sum(), spellings.str.len_chars().n_unique()
    if codes > 0.02 * len(texts) or (codes and widths == 1):
        return _kind_of_words(table[name], spellings)
    if spelling := number_spelling(table, name, texts):
        found = _kind_of_number(name, numbers(table, name, spelling))
        return spelling if found == "number" else found
    if spelling := spelling_of(texts, "date"):
        return spelling
    _refuse_short_years(table, name, spellings)
    _refuse_near_miss(table, name, texts)
    return _kind_of_words(table[name], spellings)


def number_spelling(table: Table, name: str, texts: list[str]) -> ColumnType | None:
    """Whether the texts have decimal points or commas. If both would do, as in 2.573, the rest of the file decides."""
    is_plain = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).null_count() == 0
    spelling = "number" if is_plain else spelling_of(texts, "number")
    return spelling and spelling_in_file(table, name, spelling)


def _refuse_short_years(table: Table, name: str, spellings: pl.Series) -> None:
    if len(spellings) > 1 and spellings.str.contains(SHORT_YEAR).all():
        cause = f"In dates such as {spellings[0]!r}, the year cannot be told from the day."
        fix = f"Write years with four digits; if these are labels, set `types: {{{name}: category}}`."
        raise table.cell_error(name, position_of(table[name], spellings[0]), cause, fix)


def _refuse_near_miss(table: Table, name: str, texts: list[str]) -> None:
    """A column of numbers or dates with a few stray cells must not quietly become a category."""
    otherwise = f"; if these are labels, set `types: {{{name}: category}}`"
    sample = [text[:LONGEST_FIGURE] for text in texts[:SAMPLE]]
    nearest = min((*NUMBERS, *DATES), key=lambda spelling: sum(1 for _ in unreadable(sample, spelling)))
    if sum(1 for _ in unreadable(sample, nearest)) > len(sample) / 2:
        return
    strays = list(unreadable(texts, nearest))
    if not strays:  # Day first and month first both fit.
        cause = f"In dates such as {texts[0]!r}, the day and the month cannot be told apart."
        fix = f"Set `types: {{{name}: date_dmy}}` if the day comes first, or date_mdy."
        raise table.cell_error(name, position_of(table[name], texts[0]), cause, fix)
    stray_cells = table[name].cast(pl.String).is_in(strays).sum() if _is_text(table[name]) else len(table)
    few_words_among_many_values = len(texts) > 6 + (4 if len(strays) <= 5 else 8) * len(strays)
    if stray_cells <= max(1, 0.01 * len(table)) or few_words_among_many_values:
        raise unreadable_cell(table, name, nearest, otherwise)


def _kind_of_words(column: pl.Series, spellings: pl.Series) -> ColumnType:
    filled = len(column) - column.null_count()
    if ID_NAME.search(column.name):
        return _id_or_code(len(spellings), filled)
    distinct_share = len(spellings) / filled
    # Japanese has no spaces; about three characters make a word.
    gaps = spellings.str.strip_chars().str.count_matches(r"\s+") + spellings.str.count_matches(f"[{CJK}]") // 3
    breaks = float(gaps.to_numpy().mean())
    if len(spellings) > 20 and ((breaks >= 1 and distinct_share > 0.3) or (breaks >= 3 and len(spellings) > 200)):
        return "text"
    return "id" if distinct_share >= NEARLY_ALL and len(spellings) > 20 else "category"
