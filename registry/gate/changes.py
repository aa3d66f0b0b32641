"""The rows on which two versions' answers differ most."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelyard.components.evaluation.page import figure
from modelyard.model import Answers, Model
from modelyard.tables.table import Array, Table

SHOWN_ROWS, SHOWN_COLUMNS, MOST_COMPARED = 10, 4, 20_000


class Changes(NamedTuple):
    columns: Sequence[str] = ()
    rows: Sequence[list[str]] = ()
    """Each starts with its number in the file."""


def biggest_changes(challenger: Model, champion: Model, table: Table, show_ids: bool) -> Changes:
    table = table.sample(MOST_COMPARED)
    new, old = _answers(challenger, table), _answers(champion, table)
    distances = {name: _distance(old[name], new[name]) for name in new if name in old}
    total = np.sum(list(distances.values()), axis=0)
    rows = np.argsort(-total, kind="stable")[: min(SHOWN_ROWS, np.count_nonzero(total))]
    first, *others = distances
    shown = {first, *sorted(others, key=lambda name: -distances[name][rows].sum())[: SHOWN_COLUMNS - 1]}
    columns = [name for name in distances if name in shown]
    names = (challenger.job.id if show_ids else None, challenger.job.answer_column)
    given = [name for name in names if name and table.find(name)]
    return Changes(
        given + columns,
        [
            [str(table.row_numbers[row]), *(_shown(table[name][row]) for name in given)]
            + [f"{_shown(old[name][row])} → {_shown(new[name][row])}" for name in columns]
            for row in rows.tolist()
        ],
    )


def _answers(model: Model, table: Table) -> Answers:
    lenient = copy.copy(model)
    lenient.relied_on = {}  # The data checks have judged the blanks and the new values, and a new season has some.
    [(_, answers)] = lenient.answer([table], False)
    return answers


def _distance(old: Array, new: Array) -> Array:
    """Another label counts as 1, and so does a number that moves across the column's whole range."""
    if old.dtype.kind != "f" or new.dtype.kind != "f":
        return np.asarray(old != new, float)
    old, new = np.nan_to_num(old), np.nan_to_num(new)
    return np.asarray(np.abs(new - old) / max(np.ptp(np.concatenate([old, new])), 1e-9))


def _shown(cell: object) -> str:
    return "–" if cell is None else figure(float(cell)) if isinstance(cell, float | np.floating) else str(cell)
