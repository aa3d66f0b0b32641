"""A table that knows where its rows came from, so that an error can name the place."""

import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelyard.errors import UserError, quoted, suggestion
from modelyard.tables.arrow_types import series_from_arrow
from modelyard.tables.decimal_marks import DecimalMark
from modelyard.tables.options import Layout

Array = NDArray[Any]
MAX_COLUMNS = 2000
MANY_COLUMNS = 20
"""Beyond these, the numbers of a few rows are quicker to convert as one block."""


@lru_cache(maxsize=8192)
def header_key(name: str) -> str:
    """Headers that differ only in case, width or outer spaces name the same column."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


@lru_cache(maxsize=8192)
def _letters(name: str) -> str:
    """Exports also turn customer_id into Customer ID."""
    return re.sub(r"[\s_]", "", header_key(name))


def find_header(name: str, headers: Collection[str]) -> str | None:
    if name in headers:
        return name
    alike = [header for header in headers if header_key(header) == header_key(name)]
    alike = alike or [header for header in headers if _letters(header) == _letters(name)]
    return alike[0] if len(alike) == 1 else None


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")  # Nobody holds a pandas frame without having imported pandas.
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_frame(value: object) -> bool:
    return isinstance(value, pl.DataFrame) or is_pandas(value)


class EmptyFile(UserError):
    """The file has not even a header."""


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        cause = f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}."
        raise UserError(place, cause, "Keep those that may bear on the answer.")


def distinct_names(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name as pandas does: Other, Other.1, Other.2."""
    taken, counts, distinct = set(names), Counter[str](), []
    for name in names:
        while counts[name] and f"{name}.{counts[name]}" in taken:
            counts[name] += 1
        distinct.append(f"{name}.{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return distinct


def check_headers(headers: Sequence[str], place: str) -> None:
    check_width(len(headers), place)
    if repeated := [header for header, count in Counter(headers).items() if count > 1]:
        raise UserError(place, f"More than one column is called {quoted(repeated)}.", "Give each its own name.")


@dataclass(frozen=True)
class Table:
    frame: pl.DataFrame
    source: str
    row_numbers: Array
    """As a spreadsheet numbers a file's rows; from 1 in Parquet files and frames."""
    delimiter: str = ""
    decimal_mark: DecimalMark = ""
    parts: tuple[tuple[str, int], ...] = ()
    """Of a table in several files: each one, and what was added to its row numbers."""
    has_unrelated_rows: bool = False
    """They come from several requests, so one row's spelling must not decide how another is read."""
    layout: Layout = field(default_factory=Layout)
    header_end: int = 0
    """In a CSV file or a sheet, the number of the header's last row."""
    has_gap: bool = False
    """Whether a row that may be data was left out among these rows, or above them."""

    @staticmethod
    def of(frame: Any, source: str = "the frame", columns: Iterable[str] | None = None) -> "Table":
        """Wrap a pandas or polars frame. Of a pandas frame, only `columns` are converted if all are there."""
        if not is_frame(frame):
            raise UserError(source, f"A {type(frame).__name__} is not a table.", "Pass a pandas or polars DataFrame.")
        return Table(_from_pandas(frame, source, columns) if is_pandas(frame) else frame, source, _counted(frame))

    def __len__(self) -> int:
        return len(self.row_numbers)

    def find(self, name: str) -> str | None:
        return find_header(name, self.frame.columns)

    def require(self, names: Iterable[str]) -> None:
        headers = set(self.frame.columns)
        missing = [name for name in names if name not in headers and find_header(name, headers) is None]
        if len(missing) == 1:
            raise UserError(self.source, f"There is no column {missing[0]!r}.", self._fix_for(missing[0]))
        if missing:
            raise UserError(self.source, f"The columns {quoted(missing)} are missing.", self._fix_for(None))

    def _fix_for(self, name: str | None) -> str:
        nearest = suggestion(name, self.frame.columns) if name else ""
        if nearest.startswith("Did"):
            return f"{nearest} Otherwise add it."
        return f"Add what is missing, or correct the name; the table has {quoted(self.frame.columns)}."

    def __getitem__(self, name: str) -> pl.Series:
        column: pl.Series | None = self.frame.get_column(name, default=None)
        if column is None:
            self.require([name])
            return self.frame.get_column(self.find(name) or name)
        return column

    def take(self, rows: Array) -> "Table":
        """The rows at these positions, or those that this mask marks."""
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, frame=self.frame[positions], row_numbers=self.row_numbers[positions])

    def sample(self, most: int) -> "Table":
        """At most `most` rows, always the same ones."""
        return self if len(self) <= most else self.take(np.random.default_rng(0).permutation(len(self))[:most])

    def with_columns(self, *columns: pl.Series) -> "Table":
        return replace(self, frame=self.frame.with_columns(columns))

    def without(self, *names: str) -> "Table":
        return replace(self, frame=self.frame.drop(names))

    def cell_error(self, name: str, position: int, cause: str, fix: str) -> UserError:
        number = self.row_numbers[position]
        source, before = next((part for part in reversed(self.parts) if part[1] < number), (self.source, 0))
        if self.header_end and number - before == self.header_end + 1 and self._has_only_words(position):
            rows = (self.layout.header_rows or 1) + 1
            fix += f" If this row is part of the header, set `read: {{header_rows: {rows}}}` or --header-rows."
        return UserError(f"{source}, row {number - before}, column {name!r}", cause, fix)

    def _has_only_words(self, position: int) -> bool:
        return not any(re.fullmatch(r"[\d\W]+", str(cell)) for cell in self.frame.row(position))


def _counted(frame: Any) -> Array:
    return np.arange(1, len(frame) + 1)


def _from_pandas(frame: Any, source: str, wanted: Iterable[str] | None) -> pl.DataFrame:
    labels = {str(label): label for label in frame.columns.tolist()}
    if len(labels) < frame.shape[1]:
        check_headers([str(label) for label in frame.columns], source)
    found = [] if wanted is None else [find_header(name, labels) for name in wanted]
    names = list(labels) if not found or None in found else list(dict.fromkeys(filter(None, found)))
    if len(names) <= max(MANY_COLUMNS, len(frame)) or frame.empty:
        return pl.DataFrame([_series(name, frame[labels[name]]) for name in names])
    # For a few wide rows, taking the columns out of pandas one by one would be nearly all of a prediction's time.
    places, dtypes = {name: place for place, name in enumerate(labels)}, frame.dtypes.tolist()
    by_type: dict[Any, list[str]] = {}
    for name in names:
        by_type.setdefault(dtypes[places[name]], []).append(name)
    pieces = [
        frame_of(frame.take([places[name] for name in alike], axis=1).to_numpy(), alike)
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf"
        else pl.DataFrame([_series(name, frame[labels[name]]) for name in alike])
        for dtype, alike in by_type.items()
    ]
    return reduce(pl.DataFrame.hstack, pieces)[names]


def _series(name: str, column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb" and column.dtype.itemsize <= 8:
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    import pyarrow as pa

    try:
        return series_from_arrow(name, pa.array(column.array, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # Mixed Python objects are read as a CSV file's cells would be.
        return pl.Series(name, pa.array(column.astype("string")))


def frame_of(block: Array, names: list[str]) -> pl.DataFrame:
    """From (rows, columns) numbers, with null for NaN. For many columns, it is ten times as quick as a series each."""
    return pl.Series(block.ravel(), nan_to_null=True).reshape(block.shape).arr.to_struct(names).struct.unnest()


def series_of(name: str, values: list[Any]) -> pl.Series:
    """Values of mixed types are read as a CSV file's cells would be, so that no row changes how another is read."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str} or types in ({bool}, {float}, {datetime}, {date}):
        return pl.Series(name, values, None if types else pl.String)
    largest = max(map(abs, filter(None, values)), default=0) if types <= {int, float} else math.inf
    if largest < (2**63 if types == {int} else 2**53):
        return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64, strict=False)
    if float in types and any(isinstance(value, str) and re.search(r"\d,\d", value) for value in values):
        # A fourth decimal keeps the number 1.234 from passing for a thousand and more, as it would beside "2,5".
        values = [re.sub(r"\.\d{3}$", r"\g<0>0", str(value)) if type(value) is float else value for value in values]
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
