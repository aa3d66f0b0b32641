"""The one reader of tables, whole or in batches, whatever their format and however many files they are in."""

import csv
import itertools
import os
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from modelyard import locations
from modelyard.errors import UserError, disk_failure, quoted
from modelyard.tables import csv_files
from modelyard.tables.decimal_marks import DecimalMark
from modelyard.tables.layout import without_empty_rows, without_totals, without_units
from modelyard.tables.parts import format_of, partition_of, parts_of, sheet_of
from modelyard.tables.sheets import read_sheet
from modelyard.tables.table import Table, check_headers, is_frame, series_of

PANDAS_INDEX = r"^__index_level_\d+__$"
"""What pandas calls an unnamed index that it writes to Parquet. It is no column of the user's."""
BATCH_ROWS = 50_000


def read_table(source: Any) -> Table:
    """The whole table at a location, or a frame that is already in memory."""
    if is_frame(source):
        return Table.of(source)
    batches, offsets, numbers, last = list(_batches(os.fspath(source), whole=True)), dict[str, int](), [], 0
    for batch in batches:
        numbers.append(batch.row_numbers + offsets.setdefault(batch.source, last))
        last = int(numbers[-1].max(initial=last))
    frames = [batch.frame for batch in batches]
    frame = frames[0] if len(frames) == 1 else pl.concat(frames, how="vertical_relaxed", rechunk=True)
    delimiter, mark = batches[0].delimiter, _shared_mark(batches)
    return Table(frame, str(source), np.concatenate(numbers), delimiter, mark, tuple(offsets.items()))


def _shared_mark(batches: list[Table]) -> DecimalMark:
    """Parts become one column of text, so all must write their numbers alike."""
    marks = {batch.decimal_mark: batch for batch in batches}
    if (doubtful := marks.get(",", marks.get("unclear"))) is not None:
        for other in batches:
            if other.delimiter != doubtful.delimiter or {other.decimal_mark, doubtful.decimal_mark} == {".", ","}:
                cause = f"This part and {doubtful.source} may not have the same decimal mark."
                raise UserError(other.source, cause, "Export all parts with the same settings.")
    return max(marks, key=["", "unclear", ".", ","].index)


def read_batches(source: str | os.PathLike[str]) -> Iterator[Table]:
    """The table in pieces that fit in memory. A table without rows gives one empty piece."""
    return _batches(os.fspath(source), whole=False)


def read_text(location: str) -> str:
    path = locations.local_copy(location)
    return path.read_text(csv_files.encoding_of(path))


def _batches(location: str, whole: bool) -> Iterator[Table]:
    if not (parts := parts_of(location)):
        raise UserError(location, "There is no such file.", "Check the path.")
    for part in itertools.filterfalse(format_of, parts):
        raise UserError(part, "This kind of file cannot be read.", "Save it as .csv, .xlsx, .jsonl or .parquet.")
    return _with_same_columns(batch for part in parts for batch in _part_batches(part, location, whole))


def _with_same_columns(batches: Iterator[Table]) -> Iterator[Table]:
    first = next(batches)
    yield first
    for batch in batches:
        if batch.frame.columns != first.frame.columns:
            odd = [name for name in first.frame.columns if not batch.find(name)]
            odd += [name for name in batch.frame.columns if not first.find(name)]
            if odd:
                cause = f"This part and {first.source} differ in {quoted(odd)}."
                raise UserError(batch.source, cause, "Give all parts the same columns.")
            batch = replace(batch, frame=pl.DataFrame([batch[name].alias(name) for name in first.frame.columns]))
        yield batch


def _part_batches(part: str, location: str, whole: bool) -> Iterator[Table]:
    form, path, partition = format_of(part), locations.local_copy(part), partition_of(part, location)
    try:
        if form == "parquet":
            batches = _parquet_batches(path, part, whole)
        elif form == "jsonl":
            batches = iter([_json_lines(path, part)])
        elif form == "csv":
            batches = _tidied(csv_files.batches(path, part))
        else:
            batches = _tidied(iter([read_sheet(path, part, sheet_of(location))]))
        for batch in batches:
            added = {name: pl.lit(value) for name, value in partition.items() if not batch.find(name)}
            yield replace(batch, frame=batch.frame.with_columns(**added)) if added else batch
    # Arrow's errors are also ValueErrors and OSErrors.
    except (pl.exceptions.PolarsError, ValueError, OSError, EOFError, csv.Error, zlib.error) as error:
        raise disk_failure(error) or UserError(
            part, f"This table cannot be read ({str(error).splitlines()[0]}).", "Export it again."
        ) from None


def _tidied(batches: Iterator[Table]) -> Iterator[Table]:
    held = without_units(without_empty_rows(next(batches)))
    for batch in filter(len, map(without_empty_rows, batches)):
        yield held
        held = batch
    yield without_totals(held)


def _parquet_batches(path: Path, source: str, whole: bool) -> Iterator[Table]:
    if whole:
        yield Table.of(pl.read_parquet(path, glob=False).select(pl.exclude(PANDAS_INDEX)), source)
        return
    import pyarrow.parquet as pq

    with pq.ParquetFile(path, pre_buffer=False) as file:
        empty = [] if file.metadata.num_rows else [file.schema_arrow.empty_table()]
        done = 0
        for batch in itertools.chain(file.iter_batches(BATCH_ROWS), empty):
            yield Table(pl.DataFrame(batch), source, np.arange(done, done + len(batch)) + 1)
            done += len(batch)


def _json_lines(path: Path, source: str) -> Table:
    """A key that a line lacks is an empty cell."""
    rows = {}
    with csv_files.opened(path) as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    rows[number] = {**orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))}
            except (orjson.JSONDecodeError, TypeError):
                raise UserError(
                    f"{source}, row {number}", "This line is not a JSON object in UTF-8.", "Correct it."
                ) from None
    if not rows:
        raise UserError(source, "The file is empty.", "Give a table with an object a line.")
    check_headers(names := list(dict.fromkeys(name for row in rows.values() for name in row)), source)
    return Table(
        pl.DataFrame([series_of(name, [row.get(name) for row in rows.values()]) for name in names]),
        source,
        np.array(list(rows)),
    )
