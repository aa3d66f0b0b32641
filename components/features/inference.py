"""Tell each column's type from how its cells are spelled. The target plays no part."""

import re

import numpy as np
import polars as pl

from modelyard.components.features import structure
from modelyard.components.features.structure import MAX_FEW_VALUES
from modelyard.components.features.text import CJK
from modelyard.tables import cells, units
from modelyard.tables.columns import (
    DATES,
    NUMBERS,
    PARSERS,
    ColumnType,
    date_orders,
    distinct_texts,
    numbers,
    position_of,
    spelling_in_file,
    spelling_of,
    unclear_order,
    unreadable,
    unreadable_cell,
    without_own_unit,
)
from modelyard.tables.table import Array, Table

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid))$|[a-z]I[Dd]$|[^\x00-\x7f](ID|ＩＤ|番号|コード)$|^(Unnamed: 0|index|No\.?)$"
)
CODE = r"^0\d+$|^\d{16,}$"  # Leading zeros, or more digits than a float holds.
SHORT_YEAR = r"^\d\d?[-/.]\d\d?[-/.]\d\d( |$)"
NEARLY_ALL = 0.95
SAMPLE = 2000
LONGEST_FIGURE = 100
MIN_SHORT_DATES = 5
"""Fewer dates with two-digit years may fit one order by chance."""


def column_type(
    table: Table, name: str, known: ColumnType | None = None, *, as_feature: bool = False
) -> ColumnType | None:
    """The column's type, or None if it is empty. A `known` type is checked against the cells and kept.

    Only a table model's features are taken for bands, times of day, choices, nested values or timestamps in digits.
    """
    column = table[name]
    if known is not None:
        return _checked(table, name, known)
    if column.null_count() == len(column):
        return None
    if column.dtype == pl.Boolean:
        return "boolean"
    if column.dtype in (pl.Date, pl.Datetime):
        return "date"
    if as_feature and structure.holds_digit_timestamps(column) and not ID_NAME.search(name):
        return "date"
    if column.dtype.is_numeric() or column.dtype == pl.Duration:
        return _kind_of_number(name, numbers(table, name))
    if as_feature and column.dtype.is_nested():
        return structure.kind_of_nested(column)
    return _from_spelling(table, name, as_feature)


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


def _from_spelling(table: Table, name: str, as_feature: bool) -> ColumnType | None:
    column, every_text = table[name], distinct_texts(table[name])
    texts = [text for text in every_text if text.strip().lower() not in cells.MISSING]
    if not texts:
        return "category" if len(every_text) > 1 else None
    if all(text.strip().lower() in cells.TRUTHS for text in texts):
        return "boolean"
    spellings = pl.Series(texts)
    codes, widths = spellings.str.strip_chars().str.contains(CODE).sum(), spellings.str.len_chars().n_unique()
    if codes > 0.02 * len(texts) or (codes and widths == 1):
        return "choices" if as_feature and structure.are_choices(column) else _kind_of_words(column, spellings)
    figures = spellings.filter(spellings.str.contains(r"\d")).to_list()
    if figures and (found := _kind_of_figures(table, name, texts, figures)):
        return "band" if as_feature and found == "number" and structure.none_is_zero(table, name) else found
    if as_feature and not ID_NAME.search(name) and (found := _kind_of_structure(column, texts, figures)):
        return _checked(table, name, found)
    if figures:
        _refuse_near_miss(table, name, texts, as_feature)
    return _kind_of_words(column, spellings)


def _kind_of_figures(table: Table, name: str, texts: list[str], figures: list[str]) -> ColumnType | None:
    """The type of a column whose texts are all numbers or all dates. `figures` are the texts that have digits."""
    spelling = number_spelling(table, name, texts, with_unit=len(figures) > MAX_FEW_VALUES)
    if spelling:
        found = _kind_of_number(name, numbers(table, name, spelling))
        return spelling if found == "number" else found
    if not any(unreadable(texts, "date")):
        return "date"
    orders = date_orders(texts)
    is_too_few = len(figures) < MIN_SHORT_DATES and bool(re.match(SHORT_YEAR, figures[0]))
    if len(orders) > 1 or (orders and is_too_few):
        example = next(iter(unreadable(texts, "date")))
        cause, fix = unclear_order(name, example, orders)
        raise table.cell_error(name, position_of(table[name], example), cause, f"{fix}{_if_labels(name)}.")
    return orders[0] if orders else None


def _kind_of_structure(column: pl.Series, texts: list[str], figures: list[str]) -> ColumnType | None:
    if structure.are_nested(texts):
        return structure.kind_of_nested(column)
    if figures and structure.are_times(texts):
        return "time"
    if structure.are_bands(texts) and (len(figures) > MAX_FEW_VALUES or _has_few_words(column, texts)):
        return "band"
    return "choices" if structure.are_choices(column) else None


def _has_few_words(column: pl.Series, texts: list[str]) -> bool:
    """Whether so few cells are not plain numbers that they would be refused as strays."""
    strays = list(unreadable(texts, "number"))
    return len(strays) <= len(texts) / 2 and _are_few(column, texts, strays)


def number_spelling(table: Table, name: str, texts: list[str], with_unit: bool = True) -> ColumnType | None:
    """Whether the texts have decimal points or commas. If both would do, as in 2.573, the rest of the file decides."""
    is_plain = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).null_count() == 0
    spelling = "number" if is_plain else spelling_of(without_own_unit(texts) if with_unit else texts, "number")
    return spelling and spelling_in_file(table, name, spelling)


def _if_labels(name: str) -> str:
    return f"; if these are labels, set `types: {{{name}: category}}`"


def _refuse_near_miss(table: Table, name: str, texts: list[str], as_feature: bool) -> None:
    """A column of numbers or dates with a few stray cells must not quietly become a category."""
    sample = [text[:LONGEST_FIGURE] for text in texts[:SAMPLE]]
    has_many_values = as_feature and len(texts) > 2 * MAX_FEW_VALUES
    unit = units.commonest_unit(sample) if has_many_values else ""
    sample = [units.without_unit(text, unit) for text in sample]
    figures = [text for text in sample if re.search(r"\d", text)]
    candidates: list[ColumnType] = [*NUMBERS[:2], *DATES]
    if has_many_values and not unit:
        candidates.append("time")
    readable = {one: len(figures) - sum(1 for _ in unreadable(figures, one)) for one in candidates}
    nearest = max(candidates, key=readable.__getitem__)
    if readable[nearest] < len(sample) / 2:
        return
    strays = list(unreadable((units.without_unit(text, unit) for text in texts), nearest))
    if strays and _are_few(table[name], texts, strays):
        raise unreadable_cell(table, name, nearest, _if_labels(name), unit)


def _are_few(column: pl.Series, texts: list[str], strays: list[str]) -> bool:
    stray_cells = column.cast(pl.String).is_in(strays).sum() if _is_text(column) else len(column)
    few_words_among_many_values = len(texts) > 6 + (4 if len(strays) <= 5 else 8) * len(strays)
    return stray_cells <= max(1, 0.01 * len(column)) or few_words_among_many_values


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
