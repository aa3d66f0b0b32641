"""Read one sheet of a workbook."""

from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from modelyard.errors import UserError, quoted, suggestion
from modelyard.tables.layout import HEAD_ROWS, filled, header_at, named_columns
from modelyard.tables.table import Table, series_of
from modelyard.words import tell

MAIN_SHEET_LEAD = 5
"""A sheet with this many times the cells of all the others is the table, and they are notes."""


def _value(cell: Any) -> Any:
    """A workbook has only floats, and gives a time of midnight as a date."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return datetime.combine(cell, time()) if type(cell) is date else None if cell == "" else cell


def read_sheet(path: Path, source: str, wanted: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_path(path)
        if wanted and wanted not in book.sheet_names:
            raise UserError(source, f"There is no sheet {wanted!r}.", suggestion(wanted, book.sheet_names))
        visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        sheets = {name: book.get_sheet_by_name(name) for name in ([wanted] if wanted else visible)}
        sizes = {name: size for name, sheet in sheets.items() if (size := sheet.height * sheet.width)}
        rows = sheets[_main_sheet(sizes, source)].to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(error) from None
    head = [["" if (value := _value(cell)) is None else str(value) for cell in row] for row in rows[:HEAD_ROWS]]
    if not any(map(filled, head)):
        raise UserError(source, f"The first {HEAD_ROWS} rows are empty.", "Move the table up.")
    header = header_at(head)
    named, body = named_columns(head[header], f"{source}, row {header + 1}"), rows[header + 1 :]
    frame = pl.DataFrame([series_of(name, [_value(row[position]) for row in body]) for position, name in named.items()])
    return Table(frame, source, np.arange(len(body)) + header + 2)


def _main_sheet(sizes: dict[str, int], source: str) -> str:
    if not sizes:
        raise UserError(source, "The file is empty.", "Give a table with a header row.")
    largest = max(sizes, key=sizes.__getitem__)
    if sizes[largest] < MAIN_SHEET_LEAD * (sum(sizes.values()) - sizes[largest]):
        raise UserError(
            source,
            f"Any of the sheets {quoted(sizes)} could be meant.",
            f"Name one, as in {Path(source).name}#{largest}.",
        )
    if len(sizes) > 1:
        tell(
            f"{source}: the table is taken from the sheet {largest!r}. To name another, add # and its name to the path."
        )
    return largest
