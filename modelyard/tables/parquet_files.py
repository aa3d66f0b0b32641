"""Read a Parquet file, whole or in batches."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from modelyard.tables.arrow_types import is_plain, series_from_arrow
from modelyard.tables.limits import MAX_CELLS_OF_ANY_FILE, MAX_CELLS_PER_BYTE, check_bytes, check_cells
from modelyard.tables.table import Table, distinct_names

PANDAS_INDEX = re.compile(r"__index_level_\d+__")
"""This is what pandas calls an unnamed index. It is no column of the user's."""
BATCH_ROWS = 50_000
MAX_SMALL_FILE_BYTES = 2_000_000


def batches(path: Path, source: str, whole: bool) -> Iterator[Table]:
    import pyarrow.parquet as pq

    # Spark's INT96 times overflow as nanoseconds at the usual "no end" date of 9999-12-31.
    with pq.ParquetFile(path, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
        size = path.stat().st_size
        is_small = size <= MAX_SMALL_FILE_BYTES
        if is_small:
            _check_limits(file.metadata, path, source)
        fits = is_small and file.metadata.num_rows * file.metadata.num_columns <= MAX_CELLS_OF_ANY_FILE
        frame = _read_with_polars(file, path) if whole or fits else None
        if frame is not None and is_small:
            # Polars holds a repeated text once, but what reads the cells will not, and this estimate counts each use.
            check_bytes(int(frame.estimated_size()) // 10, path, source)
        if frame is None:
            empty = [] if file.metadata.num_rows else [file.schema_arrow.empty_table()]
            frames: Iterator[pl.DataFrame] = map(_frame, itertools.chain(file.iter_batches(BATCH_ROWS), empty))
        else:
            frames = iter([frame]) if whole or frame.is_empty() else frame.iter_slices(BATCH_ROWS)
        done = 0
        for frame in frames:
            numbers = np.arange(done + 1, done + len(frame) + 1)
            indexes = [name for name in frame.columns if PANDAS_INDEX.fullmatch(name)]
            yield Table(frame.drop(indexes) if indexes else frame, source, numbers)
            done += len(frame)


def _check_limits(metadata: Any, path: Path, source: str) -> None:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    check_bytes(sum(group.total_byte_size for group in groups), path, source)
    max_cells = MAX_CELLS_PER_BYTE * path.stat().st_size
    check_cells(metadata.num_rows, metadata.num_columns, max_cells, source)
    # A list counts once for each of its values.
    lists = [number for number, column in enumerate(metadata.schema) if column.max_repetition_level]
    check_cells(sum(group.column(number).num_values for group in groups for number in lists), 1, max_cells, source)


def _read_with_polars(file: Any, path: Path) -> pl.DataFrame | None:
    """Polars reads faster than Arrow, but refuses a whole file for one column that it cannot hold."""
    schema = file.schema_arrow
    if not all(map(is_plain, schema.types)) or any(column.physical_type == "INT96" for column in file.schema):
        return None
    try:
        frame = pl.read_parquet(path, glob=False)
    except pl.exceptions.PolarsError:
        return None
    extensions = [name for name, dtype in frame.schema.items() if isinstance(dtype, pl.BaseExtension)]
    return frame.with_columns(frame[name].ext.storage() for name in extensions) if extensions else frame


def _frame(batch: Any) -> pl.DataFrame:
    names = distinct_names(batch.schema.names)
    return pl.DataFrame(
        [series_from_arrow(name, _valid(array)) for name, array in zip(names, batch.columns, strict=True)]
    )


def _valid(array: Any) -> Any:
    """Replace the bytes of a text column that are not UTF-8, on which polars would crash."""
    import pyarrow as pa

    try:
        array.validate(full=pa.types.is_string(array.type) or pa.types.is_large_string(array.type))
    except pa.ArrowInvalid:
        cells = array.cast(pa.large_binary()).to_pylist()
        return pa.array([None if cell is None else cell.decode(errors="replace") for cell in cells], pa.string())
    return array
