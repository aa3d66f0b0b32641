"""Find the rows that are totals of other rows. A firm may be called Total, so most need sums as evidence."""

import re
from collections import defaultdict
from itertools import islice

import numpy as np
import polars as pl

from modelyard.tables.decimal_marks import DecimalMark
from modelyard.tables.table import Array, Table

LABEL_COLUMNS = 6
MAX_LABEL_BYTES = 48
MAX_SUMMED_COLUMNS = 40
MAX_CLOSING_ROWS = 20
MANY_ROWS = 10
"""A row that equals the sum of this many others hardly does so by chance."""
MIN_LONE_SUM = 100
"""Without a label, a smaller sum in one column is no evidence."""
ROUNDING = 0.002
LABEL = r"(?i)total|^\W*(sum|summe|gesamt|totaal|all|overall|総数|総額|全国|全体)\W*$|計\W*$|[合総小]計"
LABEL_WORD = r"(?i-u:tota|sum|gesamt|all)|総[数額]|全[国体]|計"
"""Every label has one of these."""
ONLY_TOTAL = re.compile(r"(?i)\W*(grand ?total|sub-?total|totals|summe|gesamt|[合総小]\s*計|計)\W*")
"""Nothing but a total has these names."""
TOTAL_OR_NAME = re.compile(r"(?i)\W*(totale?|totaal|sum)\W*")


def total_rows(table: Table, is_first: bool, is_last: bool) -> list[int]:
    """Return the positions of the totals in a batch, which may be the first or the last of its file."""
    if len(table) < 2 or table.frame.width < 2:
        return []
    columns = list(islice(table.frame, MAX_SUMMED_COLUMNS))
    labels = _labels(columns[:LABEL_COLUMNS])
    ends = [position for position, is_end in ((0, is_first), (len(table) - 1, is_last)) if is_end]
    suspects = _standing_out(columns, [end for end in ends if end not in labels], table.decimal_mark)
    if not labels and not suspects:
        return []
    figures = _figures(columns, table.decimal_mark)
    totals = _labelled_totals(figures, labels)
    for position in suspects:
        row, others = figures[position], np.delete(figures, [position, *totals], axis=0)
        matches = _equals(row, others.sum(axis=0)) & _are_many_and_positive(others)
        # The largest of many values is often near the sum of the rest, so in one column only the exact sum counts.
        is_exact = matches & (row >= MIN_LONE_SUM) & np.isclose(row, others.sum(axis=0), rtol=1e-9)
        if _is_enough(matches, row) and (matches.sum() > 1 or is_exact.any()):
            totals.append(position)
    if is_last:
        totals += [row for row in labels if row not in totals and _closes_table(table.frame, figures, row, labels)]
    return sorted(totals)


def _labels(columns: list[pl.Series]) -> dict[int, str]:
    """Find the cells that could label a total, in the first column and in those that start with a word."""
    worded = [
        column
        for place, column in enumerate(columns)
        if column.dtype == pl.String and not (place and (column[0] or "")[:1].isdigit())
    ]
    labels: dict[int, str] = {}
    # One search of all the text is several times as quick as one for each cell.
    if worded and pl.concat(worded).str.join("\n").str.contains(LABEL_WORD).item():
        for column in worded:
            short = column.filter(column.str.len_bytes() <= MAX_LABEL_BYTES).unique()
            positions = column.is_in(short.filter(short.str.contains(LABEL)).to_list()).arg_true()
            labels |= zip(positions, column[positions], strict=True)
    return labels


def _figures(columns: list[pl.Series], mark: DecimalMark) -> Array:
    """Read the cells as numbers, with zero for any that is no number."""
    texts = pl.concat([one if one.dtype == pl.String else one.cast(pl.String, strict=False) for one in columns])
    texts = texts.str.replace_all(f"[ \u00a0¥￥$€£円人個件{'.' if mark == ',' else ','}]", "").str.replace("^[△▲]", "-")
    if mark == ",":
        texts = texts.str.replace(",", ".", literal=True)
    figures = texts.cast(pl.Float64, strict=False).to_numpy().reshape(len(columns), -1).T
    return np.where(np.abs(figures) < 1e100, figures, 0)


def _standing_out(columns: list[pl.Series], ends: list[int], mark: DecimalMark) -> list[int]:
    """Tell cheaply, from their neighbours, which of the first and last rows could be sums."""
    if not ends or len(columns[0]) <= MANY_ROWS:
        return []
    rows = [end - step if end else step for end in ends for step in range(MANY_ROWS + 1)]
    figures = _figures(pl.DataFrame(columns)[rows].get_columns(), mark).reshape(len(ends), MANY_ROWS + 1, -1)
    return [
        end
        for end, (row, *others) in zip(ends, figures, strict=True)
        if _is_enough((row > 0) & (row >= sum(others) * (1 - ROUNDING)), row)
    ]


def _are_many_and_positive(rows: Array) -> Array:
    return np.asarray((rows >= 0).all(axis=0) & (np.count_nonzero(rows, axis=0) >= MANY_ROWS))


def _equals(row: Array, sums: Array) -> Array:
    return np.asarray((row != 0) & (np.abs(row - sums) <= ROUNDING * np.abs(sums)))


def _is_enough(matches: Array, row: Array) -> bool:
    """A line of totals may also hold rates, averages and codes, which are no sums."""
    return bool(matches.any() and (matches.sum() > 2 or 3 * matches.sum() >= np.count_nonzero(row)))


def _labelled_totals(figures: Array, labels: dict[int, str]) -> list[int]:
    """Find the labelled rows that sum all other rows, or those up to the next label on either side."""
    positions = sorted(labels)
    parts = figures.copy()
    parts[positions] = 0
    sums = np.vstack([np.zeros(figures.shape[1]), parts.cumsum(axis=0)])
    counts = np.vstack([np.zeros(figures.shape[1]), (parts != 0).cumsum(axis=0)])
    bounds = [-1, *positions, len(figures)]
    certain: list[int] = []
    by_label: dict[str, dict[int, bool]] = defaultdict(dict)
    for before, position, after in zip(bounds, positions, bounds[2:], strict=False):
        row, label, is_sum = figures[position], labels[position], False
        is_only_total = ONLY_TOTAL.fullmatch(label) is not None
        is_whole_label = is_only_total or TOTAL_OR_NAME.fullmatch(label) is not None
        for start, end in ((before + 1, position), (position, after), (0, len(figures))):
            count = counts[end] - counts[start]
            # The subtotal of a group with one row repeats that row, as any row of data might.
            matches = _equals(row, sums[end] - sums[start]) & (count >= (1 if is_only_total else 2))
            if _is_enough(matches & (count >= MANY_ROWS), row):
                certain.append(position)
            is_sum |= _is_enough(matches, row) and (is_whole_label or count[matches].sum() >= 4)
        # Names that only contain the word, such as "East total" or 腕時計, are judged together.
        by_label[label if is_whole_label else ""][position] = is_sum
    # Of many rows of a firm called Total, a few are sums by chance.
    likely = (rows for rows in by_label.values() if sum(rows.values()) > len(rows) / 2)
    named = (row for rows in likely for row, is_sum in rows.items() if is_sum or ONLY_TOTAL.fullmatch(labels[row]))
    return list({*certain, *named})


def _closes_table(frame: pl.DataFrame, figures: Array, position: int, labels: dict[int, str]) -> bool:
    """Tell a line of totals at the end whose sums cannot be checked, as when a filter hid some rows."""
    label = labels[position]
    if not max(0, len(frame) - MAX_CLOSING_ROWS - 1) < position or list(labels.values()).count(label) > 1:
        return False
    if not TOTAL_OR_NAME.fullmatch(label):
        return ONLY_TOTAL.fullmatch(label) is not None
    above = figures[:position]
    if ((figures[position] >= above.sum(axis=0)) & _are_many_and_positive(above)).any():
        return True
    empty = [column[position] is None and not column[:position].has_nulls() for column in frame]
    return sum(empty) >= max(2, frame.width / 2)
