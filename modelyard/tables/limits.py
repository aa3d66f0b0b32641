"""The limits that keep a small file from taking gigabytes of memory."""

from pathlib import Path

from modelyard.errors import UserError

MAX_ROW_BYTES = 1_000_000
MAX_BYTES_OF_ANY_FILE, MAX_BYTES_PER_BYTE = 32_000_000, 200
MAX_CELLS_OF_ANY_FILE, MAX_CELLS_PER_BYTE = 5_000_000, 200
"""A compressed file may hold this many cells for each of its bytes. Other files need a byte for each cell."""


def max_bytes(path: Path) -> int:
    return max(MAX_BYTES_OF_ANY_FILE, MAX_BYTES_PER_BYTE * path.stat().st_size)


def check_bytes(count: int, path: Path, source: str) -> None:
    """Refuse a file that unpacks to far more than its size."""
    if count > max_bytes(path):
        cause = f"The file unpacks to over {max_bytes(path) // 10**6:,} MB, which is the limit for a file of its size."
        raise UserError(source, cause, "Check the export. If the table is that large, save it as plain .csv.")


def check_cells(rows: int, columns: int, max_cells: int, source: str) -> None:
    """Refuse a table with more cells than its file can account for."""
    limit = max(MAX_CELLS_OF_ANY_FILE, max_cells)
    if rows * columns > limit:
        cause = f"The table has {rows:,} rows of {columns:,} columns; the limit for this file is {limit:,} cells."
        raise UserError(source, cause, "Remove empty rows and stray cells, or save the table alone as plain .csv.")
