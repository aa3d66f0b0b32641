"""The one reader of tables, whole or in batches, whatever their format and however many files they are in."""

import csv
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from modelyard import locations
from modelyard.errors import UserError, disk_failure
from modelyard.tables import csv_files, parquet_files, text_files
from modelyard.tables.joining import aligned, one_table
from modelyard.tables.json_lines import read_json_lines
from modelyard.tables.layout.rows import data_rows, joined
from modelyard.tables.options import ReadOptions
from modelyard.tables.parts import format_of, partition_of, parts_of, sheet_of
from modelyard.tables.sheets import read_sheet
from modelyard.tables.table import EmptyFile, Table, find_header, is_frame
from modelyard.words import silenced

DEFAULTS = ReadOptions()
# Arrow's errors are also ValueErrors and OSErrors. A KeyError is a file that a workbook's archive lacks.
UNREADABLE = (ValueError, OSError, EOFError, KeyError, NotImplementedError, pl.exceptions.PolarsError)
MALFORMED = (csv.Error, zlib.error, zipfile.BadZipFile, ElementTree.ParseError)


def read_table(source: Any, options: ReadOptions = DEFAULTS) -> Table:
    """Read the whole table at a location, or take one that is already in memory."""
    if isinstance(source, Table):
        return source
    if is_frame(source):
        return Table.of(source)
    location = os.fspath(source)
    return one_table(list(aligned(_batches(location, _parts(location), options, whole=True))), location)


def read_batches(source: str | os.PathLike[str], options: ReadOptions = DEFAULTS) -> Iterator[Table]:
    """Read the table in batches that fit in memory. A table without rows gives one empty batch."""
    location = os.fspath(source)
    parts = _parts(location)

    def schema_of_all_parts() -> dict[str, pl.DataType]:
        with silenced():
            firsts = (next(_part_batches(part, location, options, False, len(parts)), None) for part in parts)
            return {name: dtype for batch in firsts if batch is not None for name, dtype in batch.frame.schema.items()}

    batches = _batches(location, parts, options, whole=False)
    return batches if len(parts) == 1 else aligned(batches, options.columns, schema_of_all_parts)


def read_text(location: str, options: ReadOptions = DEFAULTS) -> str:
    path = locations.local_copy(location)
    with text_files.opened_text(path, text_files.encoding_of(path, location, options)) as file:
        return file.read()


def _parts(location: str) -> list[str]:
    parts = parts_of(location)
    if not parts:
        raise UserError(location, "There is no such file.", "Check the path.")
    if not format_of(parts[0]):
        raise UserError(parts[0], "This kind of file cannot be read.", "Save it as .csv, .xlsx, .jsonl or .parquet.")
    return parts


def _batches(location: str, parts: list[str], options: ReadOptions, whole: bool) -> Iterator[Table]:
    """Yield the batches of every part. One without rows is yielded only if there is no other."""
    empty, has_rows = None, False
    for part in parts:
        for batch in _part_batches(part, location, options, whole, len(parts)):
            if len(batch):
                has_rows = True
                yield batch
            elif empty is None:
                empty = batch
    if not has_rows:
        if empty is None:
            raise UserError(location, "Every part is empty.", "Check the export.")
        yield empty


def _part_batches(part: str, location: str, options: ReadOptions, whole: bool, part_count: int) -> Iterator[Table]:
    partition = partition_of(part, location)
    try:
        for batch in _file_batches(locations.local_copy(part), part, sheet_of(location), options, whole):
            _refuse_repeated_names(batch, options)
            added = {name: pl.lit(value, pl.String) for name, value in partition.items() if not batch.find(name)}
            yield replace(batch, frame=batch.frame.with_columns(**added)) if added else batch
    except EmptyFile:
        if part_count == 1:  # Among others, it is the part of a worker that had no rows.
            raise
    except UnicodeError as error:
        cause = f"Some of the text is not in {getattr(error, 'encoding', 'the same encoding')}, as its start is."
        raise UserError(part, cause, text_files.ENCODING_FIX) from None
    except (*UNREADABLE, *MALFORMED) as error:
        reason = str(error).partition("\n")[0]
        raise disk_failure(error) or UserError(
            part, f"This table cannot be read ({reason}).", "Export it again."
        ) from None


def _file_batches(path: Path, source: str, sheet: str | None, options: ReadOptions, whole: bool) -> Iterator[Table]:
    form = format_of(source)
    if form == "shard":
        with path.open("rb") as file:
            start = file.read(4)
        form = "parquet" if start == b"PAR1" else "jsonl" if start.startswith(b"{") else "csv"
    if form == "parquet":
        return parquet_files.batches(path, source, whole)
    if form == "jsonl":
        return iter([read_json_lines(path, source, options)])
    if form == "xlsx":
        return data_rows(iter([read_sheet(path, source, sheet, options)]))
    batches = csv_files.batches(path, source, options)
    return data_rows(iter([joined(list(batches))]) if whole else batches)


def _refuse_repeated_names(table: Table, options: ReadOptions) -> None:
    """Refuse to choose between two different columns for a name that the caller will ask for."""
    for name in table.layout.repeated:
        if not find_header(name, options.columns) or find_header(name, options.repeated):
            continue
        if f"{name}.1" not in options.columns and not table[name].equals(table[f"{name}.1"]):
            fix = f"Give each its own name, or set `read: {{repeated: [{name}]}}` to call the second one '{name}.1'."
            raise UserError(table.source, f"More than one column is called {name!r}.", fix)
