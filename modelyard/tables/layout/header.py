"""Find the rows of a table's header, and name the columns from them."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import polars as pl

from modelyard.errors import UserError
from modelyard.tables.cells import MISSING, is_missing, plain
from modelyard.tables.options import Layout, ReadOptions
from modelyard.tables.table import Table, check_width, distinct_names, find_header
from modelyard.words import tell

Row = Sequence[str]
HEAD_ROWS = 50
MAX_HEADER_ROWS = 5
MAX_LABELS = 50
MIN_BODY_ROWS = 10
YEAR = re.compile(r"(19|20)\d\d")
DIGITS = re.compile(rf"(?!{YEAR.pattern}$)\d+(\.\d+)?")
FIGURE = re.compile(r"\W{0,2}\d")
UNIT = re.compile(
    r"(?i)[(\[（].*|[%％°℃¥$€£].?|[kcm]?[gml]|m[²2]|s|h|min|years?|eur|usd|gbp|jpy|yen|[千万]?[円人個歳回件]"
)
QUALTRICS_ID = re.compile(r"""\{["']ImportId""")


class Header(NamedTuple):
    start: int
    end: int
    """The number of rows above the first row of data."""
    columns: dict[int, str]
    """The names of the table's columns, by position."""
    layout: Layout
    is_guess: bool
    """Whether a row under the names was taken for a part of the header only by how it looks."""

    def table(self, frame: pl.DataFrame, source: str) -> Table:
        """Make a table of the rows right under this header."""
        numbers = np.arange(len(frame)) + self.end + 1
        return Table(frame, source, numbers, layout=self.layout, header_end=self.end, has_gap=self.is_guess)


def filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def find_table_header(head: Sequence[Row], source: str, options: ReadOptions) -> Header:
    """Work out the header from the first rows of a file, of which at least one has a filled cell."""
    main = main_row(head)
    check_width(filled(head[main]), f"{source}, row {main + 1}")
    width = max(map(len, head))
    rows = [[*map(str.strip, row), *[""] * (width - len(row))] for row in head]
    start, end = _found_span(rows, main, options)
    if options.header_rows not in (None, end - start):
        start, end = _stated_span(rows, main, options)
    if end > len(rows):
        raise UserError(source, "The file has fewer rows than its header.", "Correct `read: {header_rows: ...}`.")
    if end - start > 1 and not options.header_rows:
        tell(f"{source}: rows {start + 1} to {end} are the header. If they are not, set `read: {{header_rows: ...}}`.")
    body = [row for row in rows[end:] if any(row)]
    names = max(_namings(rows[start:end]), key=lambda names: _matches(names, options.columns))
    named = _with_unnamed_columns(names, body, f"{source}, row {start + 1}", options)
    check_width(len(named), f"{source}, row {start + 1}")
    repeated = [name for name, count in Counter(named.values()).items() if count > 1]
    labels = _labels(rows[end - 1], body) if end - start > 1 else ()
    layout = Layout(None, end - start if end - start > 1 else None, labels, tuple(repeated[:MAX_LABELS]))
    is_certain = options.header_rows or end == main + 1 or _is_known_last_row(rows[end - 1], options)
    is_guess = not is_certain and not all(UNIT.fullmatch(cell) for cell in rows[end - 1] if cell.strip("-"))
    return Header(start, end, dict(zip(named, distinct_names(list(named.values())), strict=True)), layout, is_guess)


def main_row(rows: Sequence[Row]) -> int:
    """Find a row of the header. Titles fill fewer cells than it does, but a row with a side note may fill more."""
    if filled(rows[0]) == max(map(len, rows)):
        return 0
    counts = {number: count for number, row in enumerate(rows) if (count := filled(row))}
    first, *later = (number for number, count in counts.items() if count > max(counts.values()) / 2)
    while later and counts[first] < counts[later[0]] and _names_figures(rows, later[0]):
        first = later.pop(0)
    above = [number for number in counts if number < first]
    if above and any(map(_is_figure, rows[first])) and _names_figures(rows, above[-1]):
        # The first column may be a frame's index, which has no name, and two rows may share the names between them.
        named = {0, *(place for number in above[-2:] for place, cell in enumerate(rows[number]) if cell.strip())}
        if len(named) >= statistics.median_low(list(counts.values())[len(above) :]):
            return above[-1]
    return first


def _is_figure(cell: str) -> bool:
    return bool(FIGURE.match(cell.strip()))


def _names_figures(rows: Sequence[Row], number: int) -> bool:
    """Tell whether the row has no figures of its own, and a word above a column of them."""
    below = [row for row in rows[number + 1 :] if filled(row)]
    return not any(map(_is_figure, rows[number])) and any(
        2 * sum(_is_figure(row[place]) for row in below if place < len(row)) > len(below)
        for place, cell in enumerate(rows[number])
        if cell.strip().lower() not in MISSING
    )


class _Cell(Enum):
    """How a cell compares with the column below it."""

    DATA = auto()
    WORD_OVER_NUMBERS = auto()
    YEAR_OVER_NUMBERS = auto()
    NEW_CATEGORY = auto()
    """It is none of the few values that repeat below it. One value alone may be a run in a sorted file."""
    GAP = auto()
    """It is empty, over a column that is always filled."""
    UNEXPLAINED = auto()
    """It is text over other text, so it could be a label or a value."""
    NO_EVIDENCE = auto()


def _compared(rows: Sequence[Row], number: int, options: ReadOptions) -> Iterator[_Cell]:
    body = [row for row in rows[number + 1 :] if any(row)]
    for place, cell in enumerate(rows[number]):
        values = [row[place] for row in body if _has_value(row[place], options)]
        numbers = sum(map(_is_number, values))
        # In a column of ticks, the label is the same word as the ticks under it.
        is_tick = len(set(values)) == 1 and len(values) < len(body)
        if not cell and 0 < len(values) == len(body):
            yield _Cell.GAP
        elif not values or not _has_value(cell, options) or (is_tick and not numbers):
            yield _Cell.NO_EVIDENCE
        elif numbers and YEAR.fullmatch(cell) and not any(map(YEAR.fullmatch, values)):
            yield _Cell.YEAR_OVER_NUMBERS
        elif cell in values or (numbers and _is_number(cell)):
            yield _Cell.DATA
        elif numbers > 0.9 * len(values) or numbers == len(values) - 1 > 1:
            yield _Cell.WORD_OVER_NUMBERS
        elif len(values) >= MIN_BODY_ROWS and 1 < len(set(values)) <= len(values) / 3:
            yield _Cell.NEW_CATEGORY
        else:
            yield _Cell.UNEXPLAINED


def _has_value(cell: str, options: ReadOptions) -> bool:
    return cell not in options.missing and not is_missing(plain(cell))


def _is_number(cell: str) -> bool:
    """Tell a number, an amount or a time from a label that starts with a digit, such as "2023年の来店回数"."""
    return _is_figure(cell) and sum(map(str.isalpha, cell)) <= max(sum(map(str.isdigit, cell)), 3)


def _continues_header(rows: Sequence[Row], start: int, number: int, options: ReadOptions) -> bool:
    """Tell whether there is firm evidence that the row belongs to the header which begins at `start`."""
    row = rows[number]
    names = [" ".join(cells).strip() for cells in zip(*rows[start:number], strict=True)]
    if number - start > 1 and not names[0] and filled(row) == filled(row[:1]) == 1:
        return True  # pandas gives the name of its index a row of its own.
    grouped = _grouped(names, row)
    if number + 1 < len(rows) and _shares_a_number_column(row, rows[number + 1], grouped, options):
        return False
    cells = []
    for place, cell in enumerate(_compared(rows, number, options)):
        if cell is _Cell.DATA and place not in grouped:
            return False
        cells.append(cell)
    words = {text for text, cell in zip(row, cells, strict=True) if cell is _Cell.WORD_OVER_NUMBERS}
    categories = cells.count(_Cell.NEW_CATEGORY)
    if grouped and (words or categories or _Cell.GAP in cells):
        return True
    # Statistics tables put a row of years between their codes and their labels.
    may_be_years = _Cell.YEAR_OVER_NUMBERS in cells and number + 1 < min(len(rows), start + MAX_HEADER_ROWS)
    if may_be_years and _continues_header(rows, start, number + 1, options):
        return True
    if _Cell.UNEXPLAINED not in cells and not categories:
        return len(words) > 1 or any(map(UNIT.fullmatch, words))
    # Without words over numbers, the row may be a rare row of data. Labels would leave no column out.
    if not words and (_Cell.GAP in cells or not options.guesses_labels):
        return False
    return len(rows) - number > MIN_BODY_ROWS and 2 * len(words) + categories >= 3


def _shares_a_number_column(row: Row, below: Row, grouped: set[int], options: ReadOptions) -> bool:
    """Tell most rows of data at a glance, by a plain number above another."""
    return any(
        place not in grouped and all(DIGITS.fullmatch(cell) and cell not in options.missing for cell in pair)
        for place, pair in enumerate(zip(row, below, strict=True))
    )


def _grouped(names: Row, row: Row) -> set[int]:
    """Find the columns that share a name or a merged cell, and that this row would tell apart."""
    counts = Counter(names)
    places = {place for place, name in enumerate(names) if row[place] and (not name or counts[name] > 1)}
    places |= {place - 1 for place in places if place and not names[place] and row[place - 1]}
    return places if len(places) > 1 else set()


def _completes_header(rows: Sequence[Row], start: int, end: int) -> bool:
    """Tell whether the row above the header names columns that are without a name, or that share one."""
    above = rows[start - 1]
    names = [" ".join(cells).strip() for cells in zip(*rows[start:end], strict=True)]
    if filled(above) < 2:
        return False
    places = [place for place, cell in enumerate(above) if cell]
    if len(set(filter(None, names))) < filled(names) and places[-1] > 1:
        return True
    return not any(map(_is_figure, above)) and any(not names[place] for place in places)


def _is_known_last_row(row: Row, options: ReadOptions) -> bool:
    """Tell whether the row ends the header of a Qualtrics export, or of the table that the job learned from."""
    cells = set(filter(None, row))
    if cells and all(map(QUALTRICS_ID.match, cells)):
        return True
    return 2 * len(cells.intersection(options.labels)) > min(len(cells), len(options.labels))


def _found_span(rows: Sequence[Row], main: int, options: ReadOptions) -> tuple[int, int]:
    start, end = main, main + 1
    for number in range(main + 1, min(main + MAX_HEADER_ROWS, len(rows))):
        if _is_known_last_row(rows[number], options):
            end = number + 1
            break
    else:
        while end < len(rows) and end - start < MAX_HEADER_ROWS and _continues_header(rows, start, end, options):
            end += 1
    while start and end - start < MAX_HEADER_ROWS and _completes_header(rows, start, end):
        start -= 1
    return start, end


def _stated_span(rows: Sequence[Row], main: int, options: ReadOptions) -> tuple[int, int]:
    """Grow the header to its stated size: upward where the next row is data, and otherwise downward."""
    start, end = main, main + 1
    while end - start < (options.header_rows or 1):
        is_data = end >= len(rows) or (
            _Cell.DATA in _compared(rows, end, options) and not _continues_header(rows, start, end, options)
        )
        if start and (is_data or _completes_header(rows, start, end)):
            start -= 1
        else:
            end += 1
    return start, end


def _labels(last_row: Row, body: Sequence[Row]) -> tuple[str, ...]:
    """List the cells by which the last row of this header can be told from a row of data in another file."""
    values = {cell for row in body for cell in row}
    return tuple(cell for cell in dict.fromkeys(last_row) if cell not in values and not is_missing(plain(cell)))[
        :MAX_LABELS
    ]


def _namings(header: Sequence[Row]) -> list[Row]:
    """List the ways to name the columns from the header's rows. The first is the default."""
    if len(header) == 1:
        return list(header)
    paths: list[list[str]] = []
    for cells in zip(*header, strict=True):
        # A merged cell has its text only in its first column.
        depth = next((depth for depth, cell in enumerate(cells) if cell), 0)
        paths.append([*(paths[-1][:depth] if paths else [""] * depth), *cells[depth:]])
    parts = [
        list(dict.fromkeys(cell for cell in path if cell and not QUALTRICS_ID.match(cell))) or [""] for path in paths
    ]
    tops, leaves = Counter(part[0] for part in parts), Counter(part[-1] for part in parts)
    joined = [part[0] if tops[part[0]] == 1 else " ".join(part) for part in parts]
    shortest = [part[-1] if leaves[part[-1]] == 1 else name for part, name in zip(parts, joined, strict=True)]
    in_groups = [part[0] if tops[part[0]] == 1 else name for part, name in zip(parts, shortest, strict=True)]
    whole = [
        row for row in header if len(set(filter(None, row))) == filled(joined) and not QUALTRICS_ID.match(max(row))
    ]
    return [*whole, joined, in_groups, shortest, [" ".join(part) for part in parts], *header]


def _matches(names: Row, wanted: Sequence[str]) -> int:
    counts = Counter(names)
    unique = {name for name in names if counts[name] == 1}
    return sum(find_header(name, unique) is not None for name in wanted)


def _with_unnamed_columns(names: Row, body: Sequence[Row], place: str, options: ReadOptions) -> dict[int, str]:
    """Name a column without a header as pandas does, unless it is a frame's index, padding or notes at the side."""
    positions = [position for position, name in enumerate(names) if name]
    named, notes = {}, []
    for position, name in enumerate(names):
        if name:
            named[position] = name
            continue
        values = [row[position] for row in body if row[position]]
        is_inside = bool(positions) and positions[0] < position < positions[-1]
        is_index = position == 0 and all(map(str.isdecimal, values))
        if f"Unnamed: {position}" in options.columns or is_inside or (2 * len(values) > len(body) and not is_index):
            named[position] = f"Unnamed: {position}"
        elif values and not is_index:
            notes.append(str(position + 1))
    if notes:
        tell(f"{place}: column {', '.join(notes)} has no header and few cells, so it is left out as notes.")
    return named
