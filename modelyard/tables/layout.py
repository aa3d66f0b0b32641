"""Find the table in a sheet as people lay it out: under titles, among empty rows, and above a line of totals."""

import re
import statistics
from collections.abc import Sequence

import numpy as np
import polars as pl

from modelyard.tables.cells import MISSING
from modelyard.tables.table import Table, check_headers, header_key
from modelyard.words import tell

HEAD_ROWS = 50
UNIT = re.compile(r"\D{1,12}")
TOTALS = frozenset(
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale", "合計", "総計", "計"]
)


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def header_at(rows: Sequence[Sequence[str]]) -> int:
    """Titles above the header fill too few cells to be it."""
    widest, usual = max(map(filled, rows)), statistics.mode(len(row) for row in rows if filled(row))
    full = [number for number, row in enumerate(rows) if filled(row) > widest / 2]
    is_title = (
        len(full) > 2 and len(rows[full[0]]) < usual and not any(cell.strip()[:1].isdigit() for cell in rows[full[1]])
    )
    return full[is_title]


def named_columns(header: Sequence[str], place: str) -> dict[int, str]:
    """By position. A column without a header is a frame's index or a spreadsheet's padding."""
    named = {position: name.strip() for position, name in enumerate(header) if name.strip()}
    check_headers(list(named.values()), place)
    return named


def without_empty_rows(table: Table) -> Table:
    frame = table.frame
    if not frame.width or (frame.to_series().cast(pl.String).str.strip_chars().fill_null("") != "").all():
        return table
    has_cells = pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars().fill_null("") != "")
    return table.take(frame.select(has_cells).to_series().to_numpy())


def without_units(table: Table) -> Table:
    """A first row that has only short words, such as "kg" or "-", and has them only over columns of figures."""
    cells = table.frame.row(0, named=True) if len(table) > 2 else {}
    first = {name: text for name, cell in cells.items() if (text := str(cell or "").strip())}
    if not first or not all(UNIT.fullmatch(text) and text.lower() not in MISSING - {"-"} for text in first.values()):
        return table
    below = table.frame[1:HEAD_ROWS].select(
        pl.col(name).cast(pl.String).str.contains(r"^\W{0,2}\d").mean() for name in first
    )
    if not all(share == 1 for share in below.row(0)) or any(cell == 0 for cell in table.frame.row(0)):
        return table
    tell(f"{table.source}, row {table.row_numbers[0]}: these are units, so the row is left out.")
    return table.take(np.arange(1, len(table)))


def without_totals(table: Table) -> Table:
    """A last row that starts with "Total", in a column that says so nowhere else, and goes on only in figures."""
    if len(table) < 2:
        return table
    cells = [(name, str(cell).strip()) for name, cell in table.frame.row(-1, named=True).items() if cell is not None]
    cells = [(name, text) for name, text in cells if text]
    if not cells or header_key(cells[0][1]).rstrip(":") not in TOTALS:
        return table
    if (table.frame[cells[0][0]].cast(pl.String) == cells[0][1]).sum() > 1:
        return table
    if not all(text == "-" or any(map(str.isdigit, text)) for _, text in cells[1:]):
        return table
    tell(f"{table.source}, row {table.row_numbers[-1]}: this is a line of totals, so it is left out.")
    return table.take(np.arange(len(table) - 1))
