"""Structs and lists, taken apart into plain columns."""

import ast
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from typing import Any

import polars as pl

from modelyard.tables.table import Table, series_of

MAX_DEPTH = 5
MAX_ITEMS = 1024
"""Later numbers of a list count only in its summaries."""
_NUMPY_GAP = re.compile(r"(?<=[\d.])\s+(?=[-\d])")


def nested_value(cell: Any) -> Any:
    """The struct or list in a cell, which may be written as JSON or as Python prints it. It is None if empty."""
    if cell is None or isinstance(cell, dict | list):
        return cell
    text = str(cell).strip()
    if not text or text.casefold() in ("null", "none", "nan"):
        return None
    if not text.startswith(("{", "[")):
        raise ValueError(text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    if not re.search("[,'\"]", text):  # NumPy prints no commas.
        text = _NUMPY_GAP.sub(",", text)
    try:
        return ast.literal_eval(re.sub(r"(?<=[\[ ,])nan(?=[,\]}])", "None", text))
    except (SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError(text) from None


def fields_by_row(table: Table, name: str) -> list[dict[str, Any]]:
    """For each cell, its plain values by their paths, such as ".amount" and "[0]"."""
    rows = []
    for position, cell in enumerate(table[name].to_list()):
        try:
            value = nested_value(cell)
        except ValueError:
            cause = f"{str(cell)[:60]!r} is neither a list nor an object."
            raise table.cell_error(name, position, cause, "Write it as JSON, or leave it empty.") from None
        rows.append(_fields(value, "", MAX_DEPTH))
    return rows


def table_of_fields(table: Table, name: str, rows: list[dict[str, Any]], paths: Iterable[str]) -> Table:
    """A table with a column for each path, which is named after the nested column and the path."""
    columns = [series_of(name + path, [row.get(path) for row in rows]) for path in paths]
    return replace(table, frame=pl.DataFrame(columns), decimal_mark="")


def _fields(value: Any, path: str, depth: int) -> dict[str, Any]:
    if value is None or not depth:
        return {}
    if isinstance(value, dict):
        inner = (_fields(item, f"{path}.{key}", depth - 1) for key, item in value.items())
        return {inner_path: item for fields in inner for inner_path, item in fields.items()}
    if isinstance(value, list):
        return _list_fields(value, path, depth)
    return {path: float(value) if isinstance(value, Decimal) else value}


def _list_fields(items: list[Any], path: str, depth: int) -> dict[str, Any]:
    filled = [item for item in items if item is not None and item == item]  # NaN differs from itself.
    fields: dict[str, Any] = {f"{path}[count]": len(filled)}
    if not filled:
        return fields
    if all(isinstance(item, dict) for item in filled):  # A list of structs is read as a struct of lists.
        keys = dict.fromkeys(key for item in filled for key in item)
        return fields | _fields({key: [item.get(key) for item in filled] for key in keys}, f"{path}[]", depth - 1)
    if all(isinstance(item, list) for item in filled):
        return fields | _fields([inner for item in filled for inner in item], f"{path}[]", depth - 1)
    if not all(isinstance(item, int | float | Decimal) for item in filled):
        return fields | {f"{path}[all]": ";".join(map(str, filled))}
    values = [float(Decimal(item)) for item in filled]  # Unlike float(), this takes an integer of any size.
    fields |= {f"{path}[{place}]": item for place, item in enumerate(items[:MAX_ITEMS])}
    summaries = {"sum": sum(values), "mean": sum(values) / len(values), "min": min(values), "max": max(values)}
    return fields | {f"{path}[{name}]": value for name, value in (summaries | {"last": values[-1]}).items()}
