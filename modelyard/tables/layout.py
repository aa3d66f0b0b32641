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
FIGURE = re.compile(r"\W{0,2}\d")
KNOWN_UNIT = re.compile(r"(?i)\W.*|[kcm]?[gml]|m[²2]|s|h|min|years?|eur|usd|gbp|jpy|yen|[千万]?円|[人個歳回件]")
SUMMARIES = frozenset(["average", "mean", "count", "min", "max", "平均", "件数", "最大", "最小"])
MOST_CLOSING_ROWS = 5
TOTALS = frozenset(
    ["total", "totals", "grandtotal", "sum", "summe", "gesamt", "totaal", "totale", "合計", "総計", "計"]
)


def filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_figure(cell: str) -> bool:
    return bool(FIGURE.match(cell.strip()))


def _names_figures(rows: Sequence[Sequence[str]], number: int) -> bool:
    """Whether the row has no figures of its own, and a word above a column of them."""
    below = [row for row in rows[number + 1 :] if filled(row)]
    return not any(map(_is_figure, rows[number])) and any(
        2 * sum(_is_figure(row[place]) for row in below if place < len(row)) > len(below)
        for place, cell in enumerate(rows[number])
        if cell.strip().lower() not in MISSING
    )


def header_at(rows: Sequence[Sequence[str]]) -> int:
    """Titles above the header fill fewer cells than it does. So may the header, over a row with a side note."""
    counts = {number: count for number, row in enumerate(rows) if (count := filled(row))}
    first, *later = (number for number, count in counts.items() if count > max(counts.values()) / 2)
    while later and counts[first] < counts[later[0]] and _names_figures(rows, later[0]):
        first = later.pop(0)
    above = max((number for number in counts if number < first), default=None)
    if above is not None and any(map(_is_figure, rows[first])) and _names_figures(rows, above):
        # A frame's index has no name.
        named = counts[above] + (not rows[above][0].strip())
        return above if named >= statistics.median_low(list(counts.values())[list(counts).index(first) :]) else first
    return first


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
    words = [text for text in first.values() if text != "-"]
    # One odd word is more likely a mistyped cell, and one dash a missing value.
    if len(words or first) < 2 and not any(map(KNOWN_UNIT.fullmatch, words)):
        return table
    below = table.frame[1:HEAD_ROWS].select(
        pl.col(name).cast(pl.String).str.contains(r"^\W{0,2}\d").mean() for name in first
    )
    if not all(share == 1 for share in below.row(0)) or any(cell == 0 for cell in table.frame.row(0)):
        return table
    tell(f"{table.source}, row {table.row_numbers[0]}: these are units, so the row is left out.")
    return table.take(np.arange(1, len(table)))


def without_totals(table: Table) -> Table:
    """Without a last line of totals, and any averages and notes under it."""
    for position in range(len(table) - 1, max(0, len(table) - 1 - MOST_CLOSING_ROWS), -1):
        row = table.frame.row(position, named=True)
        cells = {name: text for name, cell in row.items() if cell is not None and (text := str(cell).strip())}
        label = re.sub(r"[\s:]", "", header_key(next(iter(cells.values()), "")))
        if label in TOTALS and _is_total(table.frame[:position], cells):
            tell(f"{table.source}, row {table.row_numbers[position]}: the table ends above this line of totals.")
            return table.take(np.arange(position))
        if len(cells) > 1 and label not in SUMMARIES:
            break
    return table


def _is_total(above: pl.DataFrame, cells: dict[str, str]) -> bool:
    """It goes on only in figures, and its column says "Total" nowhere else. A firm of that name has usual figures."""
    (column, label), *figures = cells.items()
    if (above[column].cast(pl.String) == label).any():
        return False
    if not all(text == "-" or any(map(str.isdigit, text)) for _, text in figures):
        return False
    return len(cells) < above.width or any(_tops(above[name], text) for name, text in figures)


def _tops(column: pl.Series, text: str) -> bool:
    """Whether the figure could be a sum of the column. That cannot be ruled out unless all are plain and positive."""
    values = pl.concat([column.cast(pl.String).drop_nulls(), pl.Series([text])]).cast(pl.Float64, strict=False)
    return values.has_nulls() or bool((values < 0).any() or (values <= values[-1]).all())
