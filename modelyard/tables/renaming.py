"""Give a column that has two names the one that the job uses."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from modelyard.tables.table import Table


def with_renamed_columns(table: Table, rename: Mapping[str, str]) -> Table:
    for other, own in rename.items():
        header, existing = table.find(other), table.find(own)
        if header is None or header == existing:
            continue
        if existing is None:
            table = replace(table, frame=table.frame.rename({header: own}))
            continue
        # Old and new months that were joined have each name filled in its own rows.
        clashes = (table[header].cast(pl.String) != table[existing].cast(pl.String)).arg_true()
        if len(clashes):
            cause = f"`rename` says that this is the column {existing!r}, which has another value in this row."
            raise table.cell_error(header, clashes[0], cause, "Keep one of the two columns, or correct `rename`.")
        table = replace(table, frame=table.frame.with_columns(pl.coalesce(existing, header)).drop(header))
    return table
