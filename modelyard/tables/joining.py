"""Make one table of several files, whose columns may differ a little."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from modelyard.errors import UserError, quoted
from modelyard.tables.decimal_marks import DecimalMark
from modelyard.tables.options import Layout
from modelyard.tables.table import Table, find_header
from modelyard.words import tell

Schema = dict[str, pl.DataType]


def aligned(
    batches: Iterator[Table], wanted: Sequence[str] = (), schema: Callable[[], Schema] = dict
) -> Iterator[Table]:
    """Spell each batch's columns as the earlier ones do, and add those `wanted` that only other parts have.

    `schema` gives the columns of all parts. It reads them, so it is called only if a wanted column is absent.
    """
    schema, known = cache(schema), list[str]()
    previous: Table | None = None
    for batch in batches:
        if previous is not None and batch.frame.columns != previous.frame.columns:
            others = [name for name in known if name not in batch.frame.columns]
            spelled = {header: name for name in others if (header := batch.find(name)) and header not in known}
            batch = replace(batch, frame=batch.frame.rename(spelled))
            _compare(previous, batch)
        previous, known = batch, list(dict.fromkeys([*known, *batch.frame.columns]))
        absent = {find_header(name, schema()) for name in wanted if not batch.find(name)} - {None}
        empty = [pl.Series(name, dtype=schema()[name]).clear(len(batch)) for name in absent if name]
        yield batch.with_columns(*empty) if empty else batch


def _compare(previous: Table, part: Table) -> None:
    """Refuse a part that is another table altogether, and name the columns that it gains or loses."""
    before, now = previous.frame.columns, part.frame.columns
    shared = set(before) & set(now)
    odd = [name for name in (*before, *now) if name not in shared]
    if 2 * len(shared) <= min(len(before), len(now)):
        cause = f"This part and {previous.source} differ in {quoted(odd)}."
        raise UserError(part.source, cause, "Give the parts the same columns, or name only some with a glob.")
    if odd:
        tell(f"{part.source} and {previous.source} differ in {quoted(odd)}. A column is empty in a part that lacks it.")


def one_table(batches: list[Table], location: str) -> Table:
    offsets, numbers, last = dict[str, int](), [], 0
    for batch in batches:
        numbers.append(batch.row_numbers + offsets.setdefault(batch.source, last))
        last = int(numbers[-1].max(initial=last))
    frames = [batch.frame for batch in batches]
    return replace(
        batches[0],
        frame=frames[0]
        if len(frames) == 1
        else pl.concat(_with_shared_types(frames), how="diagonal_relaxed", rechunk=True),
        source=location,
        row_numbers=np.concatenate(numbers),
        decimal_mark=_shared_mark(batches),
        parts=tuple(offsets.items()),
        layout=_shared_layout({batch.layout for batch in batches}),
    )


def _with_shared_types(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Turn a column into text if its types in the parts are of different kinds, as a date and a number are."""
    types: dict[str, set[pl.DataType]] = {}
    for frame in frames:
        for column in frame:
            if column.null_count() < len(column):
                types.setdefault(column.name, set()).add(column.dtype)
    mixed = {name for name, found in types.items() if not _have_supertype(found)}

    def converted(column: pl.Series) -> pl.Series:
        if column.name in types and column.null_count() == len(column):
            return pl.Series(column.name, dtype=pl.Null).clear(len(column))
        if column.name not in types:
            return pl.Series(column.name, dtype=pl.String).clear(len(column))
        if column.name in mixed and column.dtype != pl.String:
            return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
        return column

    return [pl.DataFrame(list(map(converted, frame))) for frame in frames]


def _have_supertype(types: set[pl.DataType]) -> bool:
    if len(types) == 1 or all(dtype.is_numeric() for dtype in types):
        return True
    if len({dtype.base_type() for dtype in types}) > 1:
        return False
    try:
        pl.concat([pl.DataFrame(schema={"column": dtype}) for dtype in types], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        return False
    return True


def _shared_mark(batches: list[Table]) -> DecimalMark:
    """Parts become one column of text, so all must write their numbers alike."""
    marks = {batch.decimal_mark: batch for batch in batches}
    if (doubtful := marks.get(",", marks.get("unclear"))) is not None:
        for other in batches:
            if other.delimiter != doubtful.delimiter or {other.decimal_mark, doubtful.decimal_mark} == {".", ","}:
                cause = f"This part and {doubtful.source} may not have the same decimal mark."
                raise UserError(other.source, cause, "Export all parts with the same settings.")
    return max(marks, key=["", "unclear", ".", ","].index)


def _shared_layout(layouts: set[Layout]) -> Layout:
    """Keep what holds for every part, since the job will read them all by it."""
    encodings = {layout.encoding for layout in layouts} - {None}
    header_rows = {layout.header_rows for layout in layouts}
    return Layout(
        encodings.pop() if len(encodings) == 1 else None,
        header_rows.pop() if len(header_rows) == 1 else None,
        max((layout.labels for layout in layouts), key=lambda labels: (len(labels), labels)),
        tuple(sorted({name for layout in layouts for name in layout.repeated})),
    )
