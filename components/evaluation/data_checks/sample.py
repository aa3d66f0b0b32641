"""Rows as the data checks see them, whatever the kind of job."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from modelyard.tables.columns import DATES, PARSERS, ColumnType, labels, numbers
from modelyard.tables.table import Array, Table

ValueType = Literal["number", "date", "category", "text"]


@dataclass(frozen=True)
class Column:
    name: str
    value_type: ValueType
    values: Array
    """Numbers and dates are floats with NaN for a blank. The others are objects with None for a blank."""
    importance: float = 1
    """The share of the model's predictions that rests on the column."""
    is_target: bool = False
    unseen: Array | None = None
    """For a category, which rows have a value that the model does not know."""

    @classmethod
    def read(cls, table: Table, name: str, read_as: ColumnType, importance: float = 1, is_target: bool = False) -> Self:
        if read_as in PARSERS:
            values = numbers(table, name, read_as)
            return cls(name, "date" if read_as in DATES else "number", values, importance, is_target)
        values = np.array(labels(table[name]), object)
        return cls(name, "category" if read_as == "category" else "text", values, importance, is_target)

    @property
    def is_numeric(self) -> bool:
        return self.value_type in ("number", "date")

    @property
    def filled(self) -> Array:
        """The values that are not blank."""
        return np.asarray(self.values[~np.isnan(self.values) if self.is_numeric else self.values.astype(bool)])

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows], unseen=None if self.unseen is None else self.unseen[rows])


def periods_of(times: Array, count: int) -> list[Array]:
    """The rows' positions in up to `count` periods of about equal size, oldest first. Equal times stay together."""
    edges = np.unique(np.quantile(times, np.arange(1, count) / count, method="higher"))
    period = np.searchsorted(edges, times, side="right")
    return [np.flatnonzero(period == number) for number in np.unique(period)]
