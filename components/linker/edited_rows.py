"""A linker's training table with operators' edits in it."""

from dataclasses import replace

import numpy as np
import polars as pl

from modelyard.components.linker.decisions import Decisions
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import survivors
from modelyard.components.linker.records import has_offsets
from modelyard.components.linker.sources import EDITED, OWN, marked
from modelyard.tables.columns import labels, numbers
from modelyard.tables.table import Table


def with_merges(job: LinkerJob, table: Table) -> Table:
    """A merge says what a master is, not what a record is, so it holds for held-out rows too."""
    merged = survivors(job.edits)
    if not merged:
        return table
    return _relabelled(job, table, [merged.get(key or "", key) for key in labels(table[job.target])])


def _relabelled(job: LinkerJob, table: Table, keys: list[str | None]) -> Table:
    column = pl.Series(table[job.target].name, keys, pl.String)
    as_numbers = column.cast(pl.Int64, strict=False)
    keeps_type = table[job.target].dtype.is_numeric() and as_numbers.null_count() == column.null_count()
    is_edited = marked(table, EDITED) | (np.array(keys, object) != np.array(labels(table[job.target]), object))
    return table.with_columns(as_numbers if keeps_type else column, pl.Series(EDITED, is_edited))


def with_decisions(job: LinkerJob, table: Table, hold_out: bool) -> Table:
    """Decided rows get their decided master, and those that the table lacks are added. All count as checked."""
    decisions = Decisions(job, job.edits)
    if not decisions.edits:
        return table
    decided, own = decisions.on(table, by_id_alone=True), decisions.on(decisions.table, by_id_alone=True)
    added = np.setdiff1d(own[own >= 0], decided)
    for name in filter(None, (job.time, job.group) if hold_out else ()):
        # Without it there is no telling which side of the split a record is on.
        added = added[decisions.table[name].is_not_null().to_numpy()[added]]
    rows = decisions.table.take(added)
    frame = pl.concat(
        [
            table.frame.cast({pl.Categorical: pl.String, pl.Enum: pl.String}),
            pl.DataFrame([_like(job, table[name], rows) for name in rows.frame.columns]),
        ],
        how="diagonal_relaxed",
    )
    both = replace(table, frame=frame, row_numbers=np.append(table.row_numbers, np.zeros(len(rows), int)))
    decided, keys = np.append(decided, added), labels(both[job.target])
    for row, key in zip(np.flatnonzero(decided >= 0), decisions.masters(decided[decided >= 0]), strict=True):
        keys[row] = key
    if job.source:
        both = both.with_columns(both[job.source].cast(pl.String).scatter(np.flatnonzero(decided >= 0), "person"))
    both = both.with_columns(pl.Series(OWN, marked(both, OWN) & (decided < 0)))
    return _relabelled(job, both, keys)


def _like(job: LinkerJob, column: pl.Series, rows: Table) -> pl.Series:
    """The edits' cells, which are text, in the type of the table's own column if they fit it."""
    cells = rows[column.name]
    if not column.dtype.is_temporal():
        typed = cells.cast(column.dtype if column.dtype.is_numeric() else pl.String, strict=False)
        return typed if typed.null_count() == cells.null_count() else cells
    written = (
        pl.Series(numbers(rows, column.name, "date") * 1000, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
    )
    zone = getattr(column.dtype, "time_zone", None)
    local = written.dt.replace_time_zone("UTC").dt.convert_time_zone(zone or job.timezone or "UTC")
    clock = local.dt.replace_time_zone(None).zip_with(pl.Series(has_offsets(cells)), written)
    return (
        clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        .cast(column.dtype)
        .alias(column.name)
    )
