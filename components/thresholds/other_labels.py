"""Other columns as yes/no labels for the multi-task and fine-tuned nets."""

from collections import Counter

import numpy as np

from modelyard.tables.cells import choices
from modelyard.tables.columns import NUMBERS, ColumnType, labels, mapped, numbers
from modelyard.tables.table import Array, Table

LABEL_TYPES = (*NUMBERS, "boolean", "category")
QUANTILES = (0.2, 0.4, 0.6, 0.8, 0.95)
MOST_LEVELS = 8
MOST_LABELS = 200


def yes_no_labels(table: Table, types: dict[str, ColumnType]) -> Array:
    """(rows, k): is a number above each of some quantiles, is each of the commonest values chosen. NaN if unknown."""
    columns = []
    for name, read_as in types.items():
        if read_as in (*NUMBERS, "boolean", "time"):
            values = numbers(table, name, read_as)
            known = ~np.isnan(values)
            cuts: Array = (
                np.unique(np.quantile(values[known], QUANTILES, method="lower")) if known.any() else np.empty(0)
            )
            answers = [values > cut for cut in cuts if cut < values[known].max()] or [values >= cut for cut in cuts]
        elif read_as == "category":
            cells = np.array(labels(table[name]), object)
            known = cells.astype(bool)
            answers = [cells == level for level, _ in Counter(cells[known]).most_common(MOST_LEVELS)]
        elif read_as == "choices":
            ticked = mapped(table[name], choices)
            known = np.array(list(map(bool, ticked)), bool)
            options = Counter(option for row in ticked for option in sorted(row)).most_common(MOST_LEVELS)
            answers = [np.array([option in row for row in ticked]) for option, _ in options]
        else:
            continue
        columns += [np.where(known, answer, np.nan) for answer in answers if 0 < answer.sum() < known.sum()]
    return np.column_stack([np.empty((len(table), 0)), *columns[:MOST_LABELS]]).astype(np.float32)
