"""Leave out the rows that are no data: empty rows, copies of the header, totals and closing notes."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from modelyard.tables.layout.totals import MAX_CLOSING_ROWS, total_rows
from modelyard.tables.table import Array, Table, header_key
from modelyard.words import tell

MIN_LAST_BATCH_ROWS = 100
MAX_LISTED_ROWS = 10
NOTE = re.compile(r"(?i)\W?(※|\*+ |(注|備考|資料|出典|出所)[\W\d]|(notes?|sources?) ?\d?[:：])")
SUMMARIES = frozenset(["average", "mean", "count", "min", "max", "平均", "件数", "最大", "最小"])


def data_rows(batches: Iterator[Table]) -> Iterator[Table]:
    """Yield the batches with only their rows of data."""
    is_first, last_row = True, 0
    for batch, is_last in _marking_last(map(_without_empty_rows, batches)):
        batch = _without_header_copies(_without_dashes(batch) if is_first else batch)
        totals = total_rows(batch, is_first, is_last)
        batch = _without(batch, _closing_rows(batch, totals) if is_last else [], "notes under the table")
        batch = _without(batch, totals, "totals of other rows")
        if len(batch):
            has_gap = batch.row_numbers[-1] - max(last_row, batch.header_end) > len(batch)
            batch, last_row = replace(batch, has_gap=batch.has_gap or bool(has_gap)), batch.row_numbers[-1]
        is_first = False
        yield batch


def _marking_last(batches: Iterator[Table]) -> Iterator[tuple[Table, bool]]:
    """Join a short last batch to the one before it, so that a line of totals is seen with the rows above it."""
    held = [next(batches)]
    for batch in filter(len, batches):
        held = [*filter(len, held), batch]
        if len(held) > 2:
            yield held.pop(0), False
    if len(held) > 1 and len(held[1]) >= MIN_LAST_BATCH_ROWS:
        yield held.pop(0), False
    yield joined(held), True


def joined(batches: list[Table]) -> Table:
    """Join the batches of one file."""
    if len(batches) == 1:
        return batches[0]
    frame = pl.concat([batch.frame for batch in batches], rechunk=True)
    return replace(batches[0], frame=frame, row_numbers=np.concatenate([batch.row_numbers for batch in batches]))


def _cells(table: Table, position: int) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in table.frame.row(position)]


def _without(table: Table, positions: list[int], what: str) -> Table:
    if not positions:
        return table
    numbers = ", ".join(map(str, table.row_numbers[positions[:MAX_LISTED_ROWS]]))
    rest = f" and {len(positions) - MAX_LISTED_ROWS:,} more" if len(positions) > MAX_LISTED_ROWS else ""
    tell(f"{table.source}, row {numbers}{rest}: these cells are {what}, so they are left out.")
    return table.take(np.delete(np.arange(len(table)), positions))


def _is_blank(column: pl.Series) -> Array:
    if column.dtype != pl.String:
        return column.is_null().to_numpy()
    return (column.str.strip_chars_start().str.len_bytes().fill_null(0) == 0).to_numpy()


def _without_empty_rows(table: Table) -> Table:
    empty = np.ones(len(table), bool)
    for column in table.frame:
        if column.dtype == pl.String and not column.has_nulls() and "!" <= str(column.min()) <= str(column.max()) < "~":
            return table  # Every cell starts with a visible character, which is far quicker to tell.
        empty &= _is_blank(column)
        if not empty.any():
            return table
    return table.take(~empty)


def _without_dashes(table: Table) -> Table:
    """Leave out a first row of dashes and empty cells, which is a line of units for columns that have none."""
    return _without(table, [0], "dashes") if len(table) and set(_cells(table, 0)) == {"-", ""} else table


def _without_header_copies(table: Table) -> Table:
    """Leave out the headers that remain inside a table when files or printed pages are joined."""
    frame = table.frame
    if frame.width < 2 or frame.dtypes[0] != pl.String:
        return table
    first = frame.to_series()
    alike = (first == first.name) | (first == f"\ufeff{first.name}")
    if not alike.any():
        return table
    copies = [position for position in alike.arg_true() if _cells(table, position)[1:] == frame.columns[1:]]
    return _without(table, copies, "copies of the header")


def _closing_rows(table: Table, totals: list[int]) -> list[int]:
    """Find the notes at the end of a table, and the averages that follow its totals."""
    start = len(table)
    for position in range(len(table) - 1, max(0, len(table) - 1 - MAX_CLOSING_ROWS), -1):
        cells = list(filter(None, _cells(table, position)))
        if position in totals:
            start = position + 1
            break
        if table.frame.width < 2 or (len(cells) > 1 and header_key(cells[0]).rstrip(":") not in SUMMARIES):
            break
        if len(cells) == 1 and NOTE.match(cells[0]) and _cells(table, position)[0]:
            start = position
    return list(range(start, len(table)))
