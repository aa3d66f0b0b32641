"""Read a JSON Lines file. Arrow and polars refuse one in which a key has numbers in some lines and text in others."""

import json
import math
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import polars as pl

from modelyard.errors import UserError
from modelyard.tables import text_files
from modelyard.tables.limits import check_cells
from modelyard.tables.options import Layout, ReadOptions
from modelyard.tables.table import EmptyFile, Table, check_width, header_key, series_of


def read_json_lines(path: Path, source: str, options: ReadOptions) -> Table:
    """Read an object a line. A key that a line lacks is an empty cell."""
    size = sum(map(len, text_files.blocks(path, source)))
    encoding = text_files.encoding_of(path, source, options)
    with text_files.opened_text(path, encoding) as file:
        rows = {number: _object(line, source, number) for number, line in enumerate(file, 1) if not line.isspace()}
    keys = list(dict.fromkeys(chain.from_iterable(rows.values())))
    if not keys:
        raise EmptyFile(source, "The file is empty.", "Give a table with an object a line.")
    check_width(len(keys), source)
    check_cells(len(rows), len(keys), 10 * size, source)
    columns: dict[str, list[Any]] = {}
    first_spellings: dict[str, str] = {}
    for key in keys:
        values = list(map(dict.get, rows.values(), repeat(key)))
        first = first_spellings.setdefault(header_key(key), key)
        # Keys that differ only in case are one column, unless some line has both.
        if first != key and not any(first in row and key in row for row in rows.values()):
            columns[first] = [old if new is None else new for old, new in zip(columns[first], values, strict=True)]
        else:
            columns[key] = values
    frame = pl.DataFrame([series_of(name, values) for name, values in columns.items()])
    layout = Layout(None if encoding == text_files.UTF_8 else encoding)
    return Table(frame, source, np.array(list(rows)), layout=layout)


def _object(line: str, source: str, number: int) -> dict[str, Any]:
    try:
        value = orjson.loads(line)
    except orjson.JSONDecodeError:
        # Python writes NaN and Infinity, which are not JSON, so only its own slower parser reads them.
        try:
            value = json.loads(line, parse_constant={"Infinity": math.inf, "-Infinity": -math.inf}.get)
        except (ValueError, RecursionError):
            value = None
    if not isinstance(value, dict):
        fix = "Write one object a line, with no brackets around them and no commas between them."
        raise UserError(f"{source}, row {number}", "This line is not a JSON object.", fix)
    return value
