"""Read CSV and Parquet files, whole or in batches. CSV cells stay text until a column's type is known."""

import codecs
import csv
import io
import itertools
import os
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from modelyard import locations
from modelyard.errors import UserError
from modelyard.tables.table import Table, check_headers, is_frame

PARQUET_SUFFIXES = (".parquet", ".pq")
CSV_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = PARQUET_SUFFIXES + CSV_SUFFIXES
ENCODINGS = ["utf_8", "utf_16", "cp932", "cp1252"]
PANDAS_INDEX = r"^__index_level_\d+__$"
"""What pandas calls an unnamed index that it writes to Parquet. It is no column of the user's."""
BATCH_ROWS = 50_000
BLOCK_BYTES = 1 << 21


def read_table(source: Any) -> Table:
    """The whole table at a path, or a frame that is already in memory."""
    if is_frame(source):
        return Table.of(source)
    path = _checked(source)
    if path.suffix.lower() in PARQUET_SUFFIXES:
        try:
            return Table.of(pl.read_parquet(path, glob=False).select(pl.exclude(PANDAS_INDEX)), str(source))
        except pl.exceptions.PolarsError as error:
            raise _damaged(path, error) from None
    batches = list(_csv_batches(path))
    frame = pl.concat([batch.frame for batch in batches], rechunk=True)
    return Table(frame, str(source), np.concatenate([batch.row_numbers for batch in batches]), batches[0].delimiter)


def read_batches(source: str | os.PathLike[str]) -> Iterator[Table]:
    """The table in pieces that fit in memory. A table without rows gives one empty piece."""
    path = _checked(source)
    batches = _parquet_batches(path) if path.suffix.lower() in PARQUET_SUFFIXES else _csv_batches(path)
    return (replace(batch, source=str(source)) for batch in batches)


def read_text(location: str) -> str:
    path = locations.local_copy(location)
    return path.read_text(_encoding(path))


def _checked(source: str | os.PathLike[str]) -> Path:
    if not locations.exists(os.fspath(source)):
        raise UserError(str(source), "There is no such file.", "Check the path.")
    path = locations.local_copy(os.fspath(source))
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise UserError(str(path), "This kind of file cannot be read.", "Save it as .csv or .parquet.")
    return path


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(str(path), f"This table cannot be read ({str(error).splitlines()[0]}).", "Export it again.")


def _parquet_batches(path: Path) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False) as file:
            empty = [] if file.metadata.num_rows else [file.schema_arrow.empty_table()]
            done = 0
            for batch in itertools.chain(file.iter_batches(BATCH_ROWS), empty):
                yield Table(pl.DataFrame(batch), str(path), np.arange(done, done + len(batch)) + 1)
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, error) from None


def _encoding(path: Path) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf_16"
        file.seek(0)
        # Only lines beyond ASCII tell encodings apart, and the first may come late in the file.
        evidence = b"".join(itertools.islice((line for line in file if not line.isascii()), 500))
    # A lone £, € or ° is also valid CP932, as a half-width kana that no Japanese text has alone.
    could_be_japanese = re.search(rb"[\x81-\x9f\xe0-\xfc]|[\xa1-\xdf]{2}", evidence)
    encodings = [name for name in ENCODINGS if name != "cp932" or could_be_japanese]
    guess = charset_normalizer.from_bytes(evidence, cp_isolation=encodings, threshold=1.0).best()
    if guess is None:
        raise UserError(str(path), "The text's encoding is not known.", "Save the file as CSV in UTF-8.")
    return "utf-8-sig" if guess.encoding == "utf_8" else guess.encoding


def _has_digit(cell: str) -> bool:
    return cell.strip()[:1].isdigit()


def _header(head: str, path: Path) -> tuple[int, str, list[str]]:
    """The header's row number, the delimiter and the names. Titles above the header fill too few cells to be it."""
    readings = {mark: list(itertools.islice(csv.reader(io.StringIO(head), delimiter=mark), 50)) for mark in "\t;,"}

    def filled(row: list[str]) -> int:
        return sum(bool(cell.strip()) for cell in row)

    def header_at(rows: list[list[str]]) -> int:
        widest, usual = max(map(filled, rows)), statistics.mode(len(row) for row in rows if filled(row))
        full = [number for number, row in enumerate(rows) if filled(row) > widest / 2]
        is_title = len(full) > 2 and len(rows[full[0]]) < usual and not any(map(_has_digit, rows[full[1]]))
        return full[is_title]

    def fit(mark: str) -> tuple[bool, float, int, int]:
        widths = [len(row) for row in readings[mark][header_at(readings[mark]) :] if row]
        return widths[0] > 1, round(widths.count(widths[0]) / len(widths), 1), -header_at(readings[mark]), widths[0]

    if not all(any(map(filled, rows)) for rows in readings.values()):
        raise UserError(str(path), "The file is empty.", "Give a table with a header row.")
    delimiter = max(readings, key=fit)
    position = header_at(readings[delimiter])
    return position + 1, delimiter, [name.strip() for name in readings[delimiter][position]]


def _ends_with_quote(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        return file.read().rstrip(b"\r\n\0").endswith(b'"')


def _csv_batches(path: Path) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.csv

    encoding = _encoding(path)
    ragged: list[Any] = []

    def refuse(row: Any) -> str:
        ragged.append(row)
        return "error"

    try:
        with path.open(encoding=encoding) as file:
            header_row, delimiter, names = _header(file.read(BLOCK_BYTES), path)
        # A column without a header is a frame's index or Excel's padding.
        named = {f"c{position}": name for position, name in enumerate(names) if name}
        check_headers(list(named.values()), f"{path}, row {header_row}")
        slots = [f"c{position}" for position in range(len(names))]
        reader = pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=slots,
                skip_rows_after_names=header_row,
                encoding="utf8" if encoding == "utf-8-sig" else encoding,
                block_size=BLOCK_BYTES,
                use_threads=False,  # With threads, a ragged row's number is not known.
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=refuse
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(slots, pa.string()),
                include_columns=list(named),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        done, last_cells = header_row, tuple[str | None, ...]()
        for batch in itertools.chain(reader, [reader.schema.empty_table()]):
            frame = pl.DataFrame(batch).rename(named)
            table = Table(frame, str(path), np.arange(done, done + len(frame)) + 1, delimiter)
            has_cells = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
            if len(frame) or done == header_row:
                yield table if has_cells.all() else table.take(has_cells)
            done += len(frame)
            last_cells = frame.row(-1) if len(frame) else last_cells
        if any("\n" in (cell or "") for cell in last_cells[-1:]) and not _ends_with_quote(path):
            cause = "A quote opens in this row and never closes, which swallows the rest of the file."
            raise UserError(f"{path}, row {done}", cause, "Close it or remove it.")
    except (pa.ArrowException, UnicodeError, csv.Error) as error:
        if not ragged:
            raise _damaged(path, error) from None
        row = ragged[0]
        cause = f"This row has {row.actual_columns} cells, but the header has {row.expected_columns}."
        fix = f"Quote any cell that holds {delimiter!r}."
        fix = fix if row.actual_columns > row.expected_columns else "Complete the row or, if it is a note, remove it."
        raise UserError(f"{path}, row {row.number}", cause, fix) from None
