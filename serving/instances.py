"""Between a request's JSON instances and the model's tables."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import orjson
import polars as pl

from modelyard.errors import UserError, suggestion
from modelyard.model import Model
from modelyard.tables.table import Array, Table, find_header, frame_of, series_of

Instances = list[dict[str, Any]]
SOURCE = "instances"
FEW_COLUMNS = 7


def instances_in(body: Any, most: int, key: str = SOURCE) -> Instances:
    rows = body.get(key) if isinstance(body, dict) else None
    if not isinstance(rows, list):
        raise UserError("the body", f"It has no list of {key}.", f'Send {{"{key}": [{{"column": "value"}}]}}.')
    if len(rows) > most:
        raise TooLarge(
            key, f"There are {len(rows):,}, and this model takes {most:,} a request.", "Send fewer at a time."
        )
    if set(map(type, rows)) - {dict}:
        row = next(number for number, instance in enumerate(rows, 1) if not isinstance(instance, dict))
        raise UserError(f"{key}, row {row}", "This is not an object.", 'Write it like {"column": "value"}.')
    return rows


class TooLarge(UserError):
    """The request is past a limit on its size."""


def table_of(
    rows: Instances,
    required: Collection[str],
    optional: Iterable[str] = (),
    merged: bool = False,
    types: Mapping[str, str] = {},
) -> Table:
    names = dict.fromkeys([*required, *optional])
    columns = [_series(name, _values(rows, name, name in required), types.get(name)) for name in names]
    return Table(pl.DataFrame(columns), SOURCE, np.arange(1, len(rows) + 1), has_unrelated_rows=merged)


def _input_table(model: Model, rows: Instances, merged: bool) -> Table:
    """Columns of numbers are converted together if JSON gave them as such, and any others one by one."""
    names = [name for name, read_as in model.column_types.items() if read_as == "number"]
    block = _numbers(rows, names) if len(names) > FEW_COLUMNS else None
    if block is None:
        return table_of(rows, model.columns, model.optional_columns, merged, model.column_types)
    others = [name for name, read_as in model.column_types.items() if read_as != "number"]
    table = table_of(rows, others, model.optional_columns, merged, model.column_types)
    return replace(table, frame=frame_of(block, names).hstack(table.frame.get_columns()))


def _numbers(rows: Instances, names: list[str]) -> Array | None:
    try:
        cells = list(chain.from_iterable(map(itemgetter(*names), rows)))
    except KeyError:
        return None
    are_numbers = set(map(type, cells)) <= {int, float, type(None)}
    return np.array(cells, np.float64).reshape(len(rows), len(names)) if are_numbers else None


def _values(rows: Instances, name: str, required: bool) -> list[Any]:
    try:
        return [row[name] for row in rows]
    except KeyError:
        headers = [find_header(name, row) for row in rows]
    if required and None in headers:
        number = headers.index(None)
        nearest = suggestion(name, rows[number]) if rows[number] else ""
        fix = "Add it, as null if it is not known." + (
            f" {nearest.replace('you mean', 'you send it as')}" if nearest.startswith("Did") else ""
        )
        raise UserError(f"{SOURCE}, row {number + 1}, column {name!r}", "The field is missing.", fix)
    return [row[header] if header is not None else None for row, header in zip(rows, headers, strict=True)]


def _series(name: str, values: list[Any], read_as: str | None) -> pl.Series:
    if read_as in ("nested", "choices"):
        values = [orjson.dumps(value).decode() if isinstance(value, dict | list) else value for value in values]
    elif set(map(type, values)) & {dict, list}:
        values = [_scalar(name, row, value) for row, value in enumerate(values, 1)]
    return series_of(name, values)


def _scalar(name: str, row: int, value: Any) -> Any:
    value = value["b64"] if isinstance(value, dict) and value.keys() == {"b64"} else value  # Vertex's form for bytes.
    if isinstance(value, dict | list):
        raise UserError(f"{SOURCE}, row {row}, column {name!r}", "This is not one value.", "Send a text or a number.")
    return value


def predictions(model: Model, rows: Instances, merged: bool = False, explain: bool = False) -> Instances:
    id_column = model.job.id
    if model.job.rename:
        rows = [{model.job.column_name(field): value for field, value in row.items()} for row in rows]
    table = _input_table(model, rows, merged)
    [(_, answers)] = model.answer([model.job.prepared(table) if model.job.read.missing else table], explain)
    columns = {name: values.tolist() for name, values in answers.items()}
    if not id_column:
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    # An id goes back exactly as it came, and only to those who sent one.
    names, ids = [id_column, *columns], _values(rows, id_column, required=False)
    said = [dict(zip(names, row, strict=True)) for row in zip(ids, *columns.values(), strict=True)]
    for answer in said if None in ids else []:
        if answer[id_column] is None:
            del answer[id_column]
    return said
