"""Read a CSV file in batches. Its cells stay text until a column's type is known."""

import codecs
import csv
import gzip
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from modelyard.errors import UserError
from modelyard.tables.decimal_marks import decimal_mark
from modelyard.tables.layout import HEAD_ROWS, filled, header_at, named_columns
from modelyard.tables.table import Table

ENCODINGS = ["utf_8", "utf_16", "cp932", "cp1252"]
BYTE_ORDER_MARKS = {codecs.BOM_UTF16_LE: "utf_16", codecs.BOM_UTF16_BE: "utf_16", codecs.BOM_UTF8[:2]: "utf-8-sig"}
BLOCK_BYTES = 1 << 21
LONGEST_ROW_BYTES = 1_000_000

csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))


def opened(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def encoding_of(path: Path) -> str:
    import charset_normalizer

    with opened(path) as file:
        if declared := BYTE_ORDER_MARKS.get(file.read(2)):
            return declared
        file.seek(0)
        # Only lines beyond ASCII tell encodings apart, and the first may come late in the file.
        lines = iter(lambda: file.readline(LONGEST_ROW_BYTES), b"")
        evidence = b"".join(itertools.islice((line for line in lines if not line.isascii()), 500))
    # A lone £, € or ° is also valid CP932, as a half-width kana that no Japanese text has alone.
    could_be_japanese = re.search(rb"[\x81-\x9f\xe0-\xfc]|[\xa1-\xdf]{2}", evidence)
    encodings = [name for name in ENCODINGS if name != "cp932" or could_be_japanese]
    guess = charset_normalizer.from_bytes(evidence, cp_isolation=encodings, threshold=1.0).best()
    if guess is None:
        raise UserError(str(path), "The text's encoding is not known.", "Save the file as CSV in UTF-8.")
    return "utf-8-sig" if guess.encoding == "utf_8" else guess.encoding


def _header(head: str, source: str) -> tuple[int, str, list[str]]:
    """The header's row number, the delimiter and the names."""
    readings = {
        mark: list(itertools.islice(csv.reader(io.StringIO(head), delimiter=mark), HEAD_ROWS)) for mark in "\t;,"
    }

    def fit(mark: str) -> tuple[bool, float, int, int]:
        widths = [len(row) for row in readings[mark][header_at(readings[mark]) :] if row]
        return widths[0] > 1, round(widths.count(widths[0]) / len(widths), 1), -header_at(readings[mark]), widths[0]

    if not all(any(map(filled, rows)) for rows in readings.values()):
        raise UserError(source, "The file is empty.", "Give a table with a header row.")
    delimiter = max(readings, key=fit)
    position = header_at(readings[delimiter])
    return position + 1, delimiter, [name.strip() for name in readings[delimiter][position]]


def _has_line_break(texts: Any) -> bool:
    """Of an Arrow column, whose characters lie in its last buffer."""
    return len(texts) > 0 and b"\n" in bytes(texts.buffers()[-1] or b"")


def _refuse_runaway_quotes(path: Path, encoding: str, delimiter: str, source: str) -> None:
    """A quote that opens a cell and is not meant to would swallow the rows up to the next quote, or to the end."""
    with io.TextIOWrapper(opened(path), encoding, newline="") as file:
        rows = csv.reader(file, delimiter=delimiter, strict=True)
        for number in itertools.count(1):
            first_line = rows.line_num + 1
            try:
                if next(rows, None) is None:
                    return
            except csv.Error as error:
                if rows.line_num > first_line or "end of data" in str(error):
                    cause = "A quote opens in this row and never closes, which swallows the rows after it."
                    raise UserError(f"{source}, row {number}", cause, "Close it or remove it.") from None


def batches(path: Path, source: str) -> Iterator[Table]:
    import pyarrow as pa
    import pyarrow.csv

    done = 0
    ragged, blank = list[Any](), list[int]()

    def refuse(row: Any) -> str:
        if not row.text.strip(f" \t\u3000{delimiter}"):
            blank.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    try:
        with io.TextIOWrapper(opened(path), encoding := encoding_of(path)) as file:
            header_row, delimiter, names = _header(file.read(BLOCK_BYTES), source)
        named = {f"c{position}": name for position, name in named_columns(names, f"{source}, row {header_row}").items()}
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
        done, has_line_breaks = header_row, False
        for batch in itertools.chain(reader, [reader.schema.empty_table()]):
            frame = pl.DataFrame(batch).rename(named)
            numbers = np.arange(done, done + len(frame) + len(blank)) + 1
            numbers = numbers[~np.isin(numbers, blank)][: len(frame)]
            if done == header_row:
                mark = decimal_mark(frame, delimiter)
            if len(frame) or done == header_row:
                yield Table(frame, source, numbers, delimiter, mark)
            done = numbers[-1] if len(frame) else done
            has_line_breaks = has_line_breaks or any(map(_has_line_break, batch.columns))
        if has_line_breaks:
            _refuse_runaway_quotes(path, encoding, delimiter, source)
    except pa.ArrowException as error:
        if "straddl" in str(error):
            cause = f"A row is over {LONGEST_ROW_BYTES // 10**6} MB long, or a quote never closes."
            raise UserError(f"{source}, after row {done}", cause, "Shorten or correct it.") from None
        if not ragged:
            raise
        row = ragged[0]
        cause = f"This row has {row.actual_columns} cells, but the header has {row.expected_columns}."
        fix = f"Quote any cell that holds {delimiter!r}."
        fix = fix if row.actual_columns > row.expected_columns else "Complete the row or, if it is a note, remove it."
        raise UserError(f"{source}, row {row.number}", cause, fix) from None
