"""Refuse a workbook that would take far more memory than its size suggests, before it is opened.

The library that reads a sheet fills the whole rectangle around its cells, so one stray cell can cost gigabytes.
"""

import re
import struct
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from modelyard.errors import UserError
from modelyard.tables.limits import MAX_CELLS_OF_ANY_FILE, check_bytes, check_cells, max_bytes

MAX_SPAN_PER_FILLED_CELL = 50
BLOCK_BYTES = 1 << 22
CELL = re.compile(rb' r="([A-Z]{1,3})(\d+)"')
FILLED_CELL = re.compile(CELL.pattern + rb"[^>/]*>\s*<(?!/)")
FAR_CELL = re.compile(rb' r="[A-Z](?:[A-Z]|\d{6})')
"""Without a cell past column Z or row 99,999, a sheet is within the limit."""
MIN_CELL_BYTES = 20
SHARED_TEXT = re.compile(rb't="s"[^>]*><(?:\w+:)?v>(\d+)')
XLS_DIMENSIONS = re.compile(rb"(?s)\0\x02\x0e\0(..\0\0..[\0\1]\0.\0.[\0\1])\0\0")
"""The DIMENSIONS record of BIFF8: the first row, the end of the rows, the first column and the end of the columns."""
ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(\s[^>]*|/)?>")
ODS_REPEATS = re.compile(rb'number-(?:rows|columns)-repeated="(\d+)"')


def check_archive(path: Path, source: str) -> None:
    """Check what is loaded when a workbook is opened: the texts of an .xlsx file, and all of an .ods file."""
    with zipfile.ZipFile(path) as book:
        check_bytes(sum(member.file_size for member in book.infolist()), path, source)
        if path.suffix.lower() == ".ods":
            _check_ods(book.read("content.xml"), path, source)


def check_xls(path: Path, source: str) -> None:
    """Add up the rectangles that an .xls file declares for its sheets, all of which are loaded when it is opened."""
    spans = (struct.unpack("<IIHH", found) for found in XLS_DIMENSIONS.findall(path.read_bytes()))
    sizes = [(rows, columns) for _, rows, _, columns in spans]
    cells, width = sum(rows * columns for rows, columns in sizes), max([1, *(columns for _, columns in sizes)])
    check_cells(cells // width, width, MAX_SPAN_PER_FILLED_CELL * path.stat().st_size, source)


def check_sheets(path: Path, source: str, sheets: list[str]) -> set[str]:
    """Check the named sheets of an .xlsx file, and return those that have no merged cells to look for."""
    unmerged = set(sheets)
    with zipfile.ZipFile(path) as book:
        for sheet, member in _members(book).items():
            if sheet in sheets:
                may_be_large = False
                for block in _blocks(book, member):
                    may_be_large = may_be_large or FAR_CELL.search(block) is not None
                if b"mergeCell" in block:  # They are listed after the last row.
                    unmerged.discard(sheet)
                _check_sheet(book, member, path, f"{source}, sheet {sheet!r}", may_be_large)
    return unmerged


def _members(book: zipfile.ZipFile) -> dict[str, str]:
    """Find the file in the archive that holds each sheet."""
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/").removeprefix("xl/") for link in links}
    sheets = ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    return {
        sheet.get("name", ""): targets[value]
        for sheet in sheets
        for key, value in sheet.items()
        if key.endswith("}id") and value in targets
    }


def _blocks(book: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield a sheet's XML in blocks of whole rows, and then what follows the rows."""
    rest = b""
    with book.open(member) as file:
        for block in iter(lambda: file.read(BLOCK_BYTES), b""):
            whole, end, rest = (rest + block).rpartition(b"row>")
            yield whole + end
    yield rest


def _extent(book: zipfile.ZipFile, member: str, is_exact: bool) -> tuple[int, int, str]:
    """Return the number of filled cells, the last row and the last column.

    It is far quicker to look only at the last cell of each row, which may be one that has only a format.
    """
    filled, last_row, last_column = 0, 0, b"A"
    for block in _blocks(book, member):
        if is_exact:
            cells = FILLED_CELL.findall(block)
        else:
            starts = ((row, row.rfind(b' r="')) for row in block.split(b"row>"))
            cells = CELL.findall(b"".join(row[start : start + 16] for row, start in starts))
        filled += len(cells) if is_exact else block.count(b"</c>")
        last_row = max([last_row, *(int(row) for _, row in cells)])
        last_column = max({last_column, *(column for column, _ in cells)}, key=lambda name: (len(name), name))
    return filled, last_row, last_column.decode()


def _is_too_sparse(filled: int, last_row: int, last_column: str) -> bool:
    width = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last_column)))
    return bool(last_row * width > max(MAX_CELLS_OF_ANY_FILE, MAX_SPAN_PER_FILLED_CELL * filled))


def _check_sheet(book: zipfile.ZipFile, member: str, path: Path, place: str, may_be_large: bool) -> None:
    if may_be_large and _is_too_sparse(*_extent(book, member, is_exact=False)):
        filled, last_row, last_column = _extent(book, member, is_exact=True)
        if _is_too_sparse(filled, last_row, last_column):
            cause = f"Its {filled:,} cells are spread as far as column {last_column} and row {last_row:,}."
            fix = f"Delete the stray cells; a sheet this empty has a limit of {MAX_CELLS_OF_ANY_FILE:,} cells."
            raise UserError(place, cause, fix)
    # A text is stored once, and copied for each cell that has it.
    if "xl/sharedStrings.xml" in book.namelist():
        lengths = list(map(len, book.read("xl/sharedStrings.xml").split(b"</si>")))
        if max(lengths) * (book.getinfo(member).file_size // MIN_CELL_BYTES) > 10 * max_bytes(path):
            uses = Counter(int(text) for block in _blocks(book, member) for text in SHARED_TEXT.findall(block))
            check_bytes(sum(length * uses[text] for text, length in enumerate(lengths)) // 10, path, place)


def _check_ods(content: bytes, path: Path, source: str) -> None:
    """Add up the sheets' rectangles. An .ods file writes a run of equal rows or cells as one, with a count."""
    rows = row = width = column = 0
    earlier_rows = 0
    for tag, attributes in ODS_TAG.findall(content):
        repeats = int(found[1]) if (found := ODS_REPEATS.search(attributes)) else 1
        if tag == b"table":
            earlier_rows, rows, row = earlier_rows + rows, 0, 0
        elif tag == b"table-row":
            row, column = row + repeats, 0
        else:
            column += repeats
            if b"value-type" in attributes:
                rows, width = row, max(width, column)
    check_cells(earlier_rows + rows, width, MAX_SPAN_PER_FILLED_CELL * path.stat().st_size, source)
