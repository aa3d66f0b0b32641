"""Read a CSV file in batches. Its cells stay text until a column's type is known."""

import csv
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from modelyard.errors import UserError
from modelyard.tables import text_files
from modelyard.tables.decimal_marks import decimal_mark
from modelyard.tables.formula_guard import without_guards
from modelyard.tables.layout.header import HEAD_ROWS, filled, find_table_header, main_row
from modelyard.tables.layout.rows import NOTE
from modelyard.tables.limits import MAX_ROW_BYTES, check_cells
from modelyard.tables.options import ReadOptions
from modelyard.tables.table import EmptyFile, Table, check_width

BLOCK_BYTES = 1 << 21
DELIMITERS = "\t;,"
MAX_HEAD_LINES = 10_000
MAX_PADDED_COLUMNS = 16_384
"""A spreadsheet may pad each row with empty cells to its own width."""
GUARD = re.compile(rb"'\0?[=+@\t\r-]")


class _Contents(NamedTuple):
    size: int
    lines: int
    has_guards: bool
    ends_with_open_quote: bool


def _scan(path: Path, source: str) -> _Contents:
    size, lines, has_guards, block = 0, 0, False, b""
    for block in text_files.blocks(path, source):
        size += len(block)
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n" if b"\n" in block else "\r")))
        has_guards = has_guards or (b"'" in block and GUARD.search(block) is not None)
    last_line = block.rstrip().rpartition(b"\n")[2]
    lines += not block.endswith((b"\n", b"\r", b"\n\0"))
    return _Contents(size, lines, has_guards, last_line.count(b'"') % 2 == 1)


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which is one setting for the whole process."""
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _head(path: Path, encoding: str, source: str) -> tuple[str, list[list[str]]]:
    """Return the delimiter and the first rows. `csv.Sniffer` is misled by titles and by decimal commas."""
    with text_files.opened_text(path, encoding) as file, _long_cells():
        lines = itertools.islice(iter(lambda: file.readline(BLOCK_BYTES), ""), MAX_HEAD_LINES)
        readings = {
            mark: list(itertools.islice(csv.reader(copy, delimiter=mark), HEAD_ROWS))
            for mark, copy in zip(DELIMITERS, itertools.tee(lines, len(DELIMITERS)), strict=True)
        }

    def fit(mark: str) -> tuple[bool, float, int, int]:
        header = main_row(readings[mark])
        widths = [len(row) for row in readings[mark][header:] if row]
        return widths[0] > 1, round(widths.count(widths[0]) / len(widths), 1), -header, widths[0]

    if not all(any(map(filled, rows)) for rows in readings.values()):
        raise EmptyFile(source, "The file is empty, or its first rows are.", "Give a table with a header row.")
    delimiter = max(readings, key=fit)
    if (width := max(map(len, readings[delimiter]))) > MAX_PADDED_COLUMNS:
        check_width(width, source)
    return delimiter, readings[delimiter]


def _check_rows(path: Path, encoding: str, delimiter: str, source: str, is_refused: bool) -> None:
    """Name a row that is too long, or in which a stray quote swallows the rows up to the next quote."""
    with text_files.opened_text(path, encoding) as file, _long_cells():
        # With one more line, a quote that is left open in the last row also runs past its own line.
        rows = csv.reader(itertools.chain(file, ["\n"]), delimiter=delimiter, strict=True)
        for number in itertools.count(1):
            first_line = rows.line_num + 1
            try:
                row = next(rows, None)
            except csv.Error:
                if rows.line_num > first_line:
                    cause = "A quote opens in this row and never closes, which swallows the rows after it."
                    raise UserError(f"{source}, row {number}", cause, "Close it or remove it.") from None
                continue
            if row is None:
                return
            if is_refused and len("".join(row).encode()) > MAX_ROW_BYTES:
                cause = f"The row is over {MAX_ROW_BYTES // 10**6} MB long."
                raise UserError(f"{source}, row {number}", cause, "Shorten it, or check its quotes.")


def batches(path: Path, source: str, options: ReadOptions) -> Iterator[Table]:
    """Yield the rows under the header. A file without any gives one empty batch."""
    import pyarrow as pa
    import pyarrow.csv

    contents = _scan(path, source)
    encoding = text_files.encoding_of(path, source, options)
    delimiter, head = _head(path, encoding, source)
    header = find_table_header(head, source, options)
    slots = [str(position) for position in range(max(map(len, head[header.start : header.end])))]
    named = {slots[position]: name for position, name in header.columns.items() if position < len(slots)}
    check_cells(contents.lines, len(named), 10 * contents.size, source)
    layout = header.layout._replace(encoding=None if encoding == text_files.UTF_8 else encoding)
    empty = header.table(pl.DataFrame(schema=dict.fromkeys(named.values(), pl.String)), source)
    empty = replace(empty, delimiter=delimiter, layout=layout)
    if contents.lines == header.end:  # Arrow refuses a header without a line end.
        yield empty
        return
    ragged, skipped = list[Any](), list[int]()

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip(f" \t\u3000{delimiter}") or (row.actual_columns == 1 and NOTE.match(row.text)):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    try:
        reader = pyarrow.csv.open_csv(
            pa.input_stream(path, "gzip") if path.suffix.lower() == ".gz" else path,
            pyarrow.csv.ReadOptions(
                column_names=slots,
                skip_rows_after_names=header.end,
                encoding=encoding,
                block_size=BLOCK_BYTES,
                use_threads=False,  # With threads, a ragged row's number is not known.
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(slots, pa.string()),
                include_columns=list(named),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        done = header.end
        for batch in itertools.chain(reader, [reader.schema.empty_table()]):
            frame = pl.DataFrame(batch).rename(named)
            frame = without_guards(frame) if contents.has_guards else frame
            numbers = np.arange(done, done + len(frame) + len(skipped)) + 1
            numbers = numbers[~np.isin(numbers, skipped)][: len(frame)]
            if done == header.end:
                mark = decimal_mark(frame, delimiter)
            if len(frame) or done == header.end:
                yield replace(empty, frame=frame, row_numbers=numbers, decimal_mark=mark)
            done = numbers[-1] if len(frame) else done
    except pa.ArrowInvalid:
        if ragged:
            raise _ragged_error(ragged[0], delimiter, source) from None
        _check_rows(path, encoding, delimiter, source, is_refused=True)
        raise
    # Only a quote makes a row of several lines, or leaves the last one open.
    if contents.lines > max([done, *skipped]) or contents.ends_with_open_quote:
        _check_rows(path, encoding, delimiter, source, is_refused=False)


def _ragged_error(row: Any, delimiter: str, source: str) -> UserError:
    cause = f"This row has {row.actual_columns} cells, but the header has {row.expected_columns}."
    if row.actual_columns > row.expected_columns:
        return UserError(f"{source}, row {row.number}", cause, f"Quote any cell that holds {delimiter!r}.")
    return UserError(f"{source}, row {row.number}", cause, "Complete the row or, if it is a note, remove it.")
