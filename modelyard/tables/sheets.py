"""Read one sheet of a workbook."""

from collections.abc import Sequence
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

import polars as pl

from modelyard.errors import UserError, quoted, suggestion
from modelyard.tables.layout.header import HEAD_ROWS, filled, find_table_header
from modelyard.tables.limits import check_cells
from modelyard.tables.options import ReadOptions
from modelyard.tables.sheet_limits import MAX_SPAN_PER_FILLED_CELL, check_archive, check_sheets, check_xls
from modelyard.tables.table import EmptyFile, Table, series_of
from modelyard.words import tell

MAIN_SHEET_LEAD = 5
"""A sheet with this many times the cells of all the others is the table, and they are notes."""


def _value(cell: Any) -> Any:
    """A workbook has only floats, and gives a time of midnight as a date."""
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return datetime.combine(cell, time()) if type(cell) is date else None if cell == "" else cell


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types == {str}:
        return pl.Series(name, cells, pl.String).replace("", None)
    if types == {float}:
        numbers = pl.Series(name, cells, pl.Float64)
        if (numbers.abs() < 2**53).all():
            return numbers.cast(pl.Int64) if (numbers == numbers.floor()).all() else numbers
    return series_of(name, list(map(_value, cells)))


def read_sheet(path: Path, source: str, wanted: str | None, options: ReadOptions) -> Table:
    from python_calamine import CalamineError

    try:
        sheet, merged = _load_sheet(path, source, wanted)
        last_row, last_column = sheet.end
        check_cells(last_row + 1, last_column + 1, MAX_SPAN_PER_FILLED_CELL * path.stat().st_size, source)
        rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    except CalamineError as error:
        raise ValueError(error) from None
    head = [["" if (value := _value(cell)) is None else str(value) for cell in row] for row in rows[:HEAD_ROWS]]
    if not any(map(filled, head)):
        raise UserError(source, f"The first {HEAD_ROWS} rows are empty.", "Move the table up.")
    header = find_table_header(head, source, options)
    # Cells that are merged down a column give their value to each of their rows.
    for (top, left), (bottom, _) in merged:
        if top >= header.end and left <= last_column:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    body = rows[header.end :]
    frame = pl.DataFrame([_column(name, [row[position] for row in body]) for position, name in header.columns.items()])
    return header.table(frame, source)


def _is_ods(path: Path) -> bool:
    return path.suffix.lower() == ".ods"


def _load_sheet(path: Path, source: str, wanted: str | None) -> tuple[Any, list[Any]]:
    """Return the sheet and the ranges of its merged cells."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    is_archive = path.suffix.lower() != ".xls"
    if is_archive:
        check_archive(path, source)
    else:
        check_xls(path, source)
    book = CalamineWorkbook.from_path(path)
    if wanted and wanted not in book.sheet_names:
        raise UserError(source, f"There is no sheet {wanted!r}.", suggestion(wanted, book.sheet_names))
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    names = [wanted] if wanted else visible
    # The library reads a sheet again for its merged cells, and cannot read those of an .ods file.
    unmerged = set(names) if _is_ods(path) else check_sheets(path, source, names) if is_archive else set()
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=name not in unmerged) for name in names}
    name = _main_sheet({name: sheet.height * sheet.width for name, sheet in sheets.items() if sheet.end}, source)
    return sheets[name], [] if name in unmerged else sheets[name].merged_cell_ranges


def _main_sheet(sizes: dict[str, int], source: str) -> str:
    if not sizes:
        raise EmptyFile(source, "The file is empty.", "Give a table with a header row.")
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
