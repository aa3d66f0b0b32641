"""Write a table batch by batch: Parquet exactly, CSV so that a spreadsheet opens it safely."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from modelyard.errors import UserError
from modelyard.locations import written
from modelyard.tables.reading import PARQUET_SUFFIXES, TABLE_SUFFIXES

FORMULA = r"^[=@\t\r]|^[+-]."
PLAIN_NUMBER = r"^[+-][0-9.]+$"


def check_writable(location: str | Path) -> None:
    if Path(location).suffix.lower() not in TABLE_SUFFIXES:
        raise UserError(str(location), "This kind of file cannot be written.", "End the name with .csv or .parquet.")


def write_table(batches: Iterable[pl.DataFrame], location: str | Path) -> int:
    """Write the batches, of which there is at least one, and count their rows. A failure leaves the file as it was."""
    path = Path(location)
    check_writable(location)
    with written(location) as draft:
        return (_write_parquet if path.suffix.lower() in PARQUET_SUFFIXES else _write_csv)(batches, draft)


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
            _as_text(batch).write_csv(file, separator=separator, include_header=not number, include_bom=not number)
            rows += len(batch)
    return rows


def _as_text(batch: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""
    cells = pl.col(pl.String)
    risky = cells.str.contains(FORMULA) & ~cells.str.contains(PLAIN_NUMBER)
    texts = batch.cast({pl.Categorical: pl.String, pl.Enum: pl.String})
    guarded = texts.with_columns(pl.when(risky).then(pl.lit("'") + cells).otherwise(cells).name.keep())
    return guarded.rename(lambda name: f"'{name}" if re.match(FORMULA, name) else name)
