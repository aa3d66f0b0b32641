"""Tables on their way from one step to the next."""

from pathlib import Path
from typing import cast

import polars as pl

from modelyard.tables.decimal_marks import DecimalMark
from modelyard.tables.table import Table

UNIT = "__unit__"
"""Rows that share this hash belong together: they are split, and resampled, as one."""
ROW = "__row__"


def save_table(table: Table, folder: Path, name: str) -> None:
    # Parquet cannot hold the Python objects that a polars frame may have.
    objects = [column for column in table.frame if column.dtype == pl.Object]
    texts = [pl.Series(one.name, [None if cell is None else str(cell) for cell in one], pl.String) for one in objects]
    numbered = table.frame.with_columns(*texts, pl.Series(ROW, table.row_numbers))
    about = {"source": table.source, "decimal_mark": table.decimal_mark}
    numbered.write_parquet(folder / f"{name}.parquet", compression="lz4", metadata=about)


def load_table(folder: Path, name: str) -> Table:
    with (folder / f"{name}.parquet").open("rb") as file:
        frame, about = pl.read_parquet(file), pl.read_parquet_metadata(file)
    mark = cast(DecimalMark, about["decimal_mark"])
    return Table(frame.drop(ROW), about["source"], frame[ROW].to_numpy(), decimal_mark=mark)


def has_table(folder: Path, name: str) -> bool:
    return (folder / f"{name}.parquet").is_file()
