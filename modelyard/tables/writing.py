"""Write a table batch by batch: Parquet exactly, and CSV and xlsx so that a spreadsheet opens them safely."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from modelyard.errors import UserError
from modelyard.locations import written
from modelyard.tables.formula_guard import with_guards
from modelyard.tables.parts import format_of

MAX_SHEET_ROWS = 1_048_575


def check_writable(location: str | Path) -> None:
    if Path(location).suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".jsonl"):
        raise UserError(
            str(location), "This kind of file cannot be written.", "End the name with .csv, .xlsx, .jsonl or .parquet."
        )


def write_table(batches: Iterable[pl.DataFrame], location: str | Path) -> int:
    """Write the batches, of which there is at least one, and count their rows. A failure leaves the file as it was."""
    check_writable(location)
    with written(location) as draft:
        writers = {"csv": _write_csv, "parquet": _write_parquet, "xlsx": _write_xlsx, "jsonl": _write_json_lines}
        return writers[format_of(str(location)) or ""](batches, draft)


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> int:
    import pyarrow.parquet as pq

    tables = (batch.to_arrow() for batch in batches)
    first, rows = next(tables), 0
    with pq.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _write_csv(batches: Iterable[pl.DataFrame], path: Path) -> int:
    separator, rows = "\t" if path.suffix.lower() == ".tsv" else ",", 0
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            # Excel reads UTF-8 as such only after a byte-order mark.
            with_guards(batch).write_csv(file, separator=separator, include_header=not number, include_bom=not number)
            rows += len(batch)
    return rows


def _write_json_lines(batches: Iterable[pl.DataFrame], path: Path) -> int:
    with path.open("wb") as file:
        return sum(batch.write_ndjson(file) or len(batch) for batch in batches)


def _write_xlsx(batches: Iterable[pl.DataFrame], path: Path) -> int:
    """Text stays text: with its leading zeros, and never as a formula, a link or a date."""
    import xlsxwriter

    options = {f"strings_to_{what}": False for what in ("formulas", "urls", "numbers")}
    options |= {"constant_memory": True, "remove_timezone": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(
        path, options | {"default_date_format": "yyyy-mm-dd hh:mm:ss", "tmpdir": path.parent}
    ) as book:
        sheet, rows = book.add_worksheet(), 0
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # Even {=1+1}.
        sheet.add_write_handler(
            int, lambda sheet, row, column, n, *_: sheet.write_string(row, column, str(n)) if abs(n) >= 10**11 else None
        )
        for number, batch in enumerate(batches):
            if rows + len(batch) > MAX_SHEET_ROWS:
                raise UserError("the output", f"A sheet holds {MAX_SHEET_ROWS:,} rows.", "Write .csv or .parquet.")
            if not number:
                sheet.set_column(0, batch.width, 16)
                sheet.write_row(0, 0, batch.columns)
            for row, cells in enumerate(batch.iter_rows(), rows + 1):
                if sheet.write_row(row, 0, cells):
                    cause = "A cell has more than the 32,767 characters that a sheet can hold."
                    raise UserError(f"the output, row {row + 1}", cause, "Write .parquet or .jsonl.")
            rows += len(batch)
    return rows
