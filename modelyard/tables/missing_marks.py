"""Turn the marks that a job lists under `read: {missing: [...]}` into empty cells."""

import unicodedata
from collections.abc import Collection, Sequence

import polars as pl

from modelyard.tables.table import Table


def without_missing_marks(table: Table, marks: Sequence[str], kept: Collection[str | None]) -> Table:
    """Empty the marked cells, except in the `kept` columns. A mark such as -99 is also the number -99.0."""
    texts = [unicodedata.normalize("NFKC", mark).strip() for mark in marks]
    numbers = pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()
    kept_headers = {table.find(name) for name in kept if name}
    changed = []
    for column in table.frame:
        if column.name in kept_headers:
            continue
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            cells = column.cast(pl.String).str.normalize("NFKC").str.strip_chars()
            is_mark = cells.str.replace(r"^(-?\d+)\.0+$", "$1").is_in(texts) | cells.is_in(texts)
        elif numbers and column.dtype.is_numeric():
            is_mark = column.cast(pl.Float64).is_in(numbers)
        else:
            continue
        if is_mark.any():
            changed.append(column.zip_with(~is_mark.fill_null(False), column.clear(len(column))))
    return table.with_columns(*changed) if changed else table
