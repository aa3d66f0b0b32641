"""Refuse an input in which a column that the model relies on has gone blank."""

from collections.abc import Iterable, Iterator

import numpy as np

from modelyard.errors import UserError, quoted
from modelyard.tables.columns import PARSERS, ColumnType, labels, numbers
from modelyard.tables.table import Table

FEWEST_BLANK_ROWS = 20
"""In a smaller input, a blank column may just be a few rows with missing values."""


def is_blank(table: Table, name: str, read_as: ColumnType) -> bool:
    """Whether no cell of the column holds a value."""
    column = table[name]
    if column.null_count() == len(column):
        return True
    if column.dtype.is_integer():
        return False
    if read_as in PARSERS:
        return bool(np.isnan(numbers(table, name, read_as)).all())
    return not any(labels(column.head(1))) and not any(labels(column))


def refusing_blank(batches: Iterable[Table], needed: dict[str, ColumnType]) -> Iterator[Table]:
    """The batches, and after the last an error if a needed column was blank in all of them."""
    blank, rows, unchecked = list(needed), 0, []
    for table in batches:
        yield table
        rows += len(table)
        unchecked.append(table)
        if rows >= FEWEST_BLANK_ROWS:  # Before that, looking would be a fifth of a prediction's time, for nothing.
            blank = [name for name in blank if all(is_blank(one, name, needed[name]) for one in unchecked)]
            unchecked.clear()
    if blank and rows >= FEWEST_BLANK_ROWS:
        cause = f"All {rows:,} rows are blank in {quoted(blank)}, which the model relies on."
        raise UserError(table.source, cause, "Check the export, or train a model without that column.")
