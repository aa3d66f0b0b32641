"""Make edits from Python, and move them in and out as tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
from pydantic import ValidationError

from modelyard.edits import Edit, in_force
from modelyard.errors import UserError
from modelyard.model import Model
from modelyard.registry.edit_log import EditLog
from modelyard.registry.names import load, named_model
from modelyard.registry.store import CHAMPION
from modelyard.settings import ReadSettings
from modelyard.tables.reading import read_table
from modelyard.tables.table import Table

COLUMNS = {field: field for field in Edit.model_fields if field != "record"} | {"id": "edit_id"}
RECORD = "record."


def _champion(name: str) -> Model:
    with named_model(name):  # Edits belong to a name, so a folder or a version will not do.
        return load(f"{name}@{CHAMPION}")


def _apply(name: str, model: Model, edits: Sequence[Edit]) -> int:
    written = EditLog(name).append(edits, checked_on=model)
    return len({edit.item or edit.id for edit in written})


def add_items(name: str, items: Any, *, encoding: str | None = None) -> int:
    """Add products to a catalog, or replace those with the same ids. `items` is a frame or a file, like `index`."""
    model = _champion(name)
    table = read_table(items, model.read_options(ReadSettings.of_options(encoding, None)))
    return _apply(name, model, model.edits_from(model.job.prepared(table), "add"))


def remove_items(name: str, ids: Iterable[object] | str | int) -> int:
    """Take products out of a catalog's search, in this and every other version."""
    model = _champion(name)
    column = pl.Series(model.job.id or "id", list(map(str, [ids] if isinstance(ids, str | int) else ids)), pl.String)
    return _apply(name, model, model.edits_from(Table.of(column.to_frame(), "the ids"), "remove"))


def undo_edits(name: str, ids: Iterable[str]) -> int:
    """Take edits out of force, by their `edit_id` in an export."""
    model, known = _champion(name), {edit.id for edit in in_force(EditLog(name).read())}
    for unknown in set(ids := list(ids)) - known:
        raise UserError(name, f"No edit in force has the id {unknown!r}.", "See `modelyard edits export`.")
    return _apply(name, model, [Edit(action="undo", undoes=edit) for edit in ids])


def export_edits(name: str) -> pl.DataFrame:
    """The whole log, oldest first, an edit a row."""
    with named_model(name):
        edits = EditLog(name).read()
    cells = dict.fromkeys(column for edit in edits for column in edit.record)
    columns = {header: [getattr(edit, field) for edit in edits] for field, header in COLUMNS.items()}
    columns |= {RECORD + column: [edit.record.get(column) for edit in edits] for column in cells}
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def import_edits(name: str, edits: Any, *, encoding: str | None = None) -> int:
    """Add a table of edits: an export, of which those already in the log are skipped, or records with their masters."""
    model = _champion(name)
    table = read_table(edits, model.read_options(ReadSettings.of_options(encoding, None)))
    if not table.find(COLUMNS["id"]):
        return _apply(name, model, model.edits_from(model.job.prepared(table), None))
    return _apply(name, model, [_exported(table, row, model) for row in range(len(table))])


def _exported(table: Table, position: int, model: Model) -> Edit:
    row = {name: None if cell is None else str(cell) for name, cell in table.frame.row(position, named=True).items()}
    cells = {name.removeprefix(RECORD): cell for name, cell in row.items() if name.startswith(RECORD)}
    kept_empty = model.columns if row.get("action") in ("link", "audit") else []
    record = {name: cell or "" for name, cell in cells.items() if cell or name in kept_empty}
    try:
        return Edit.model_validate(
            {field: row[header] for field, header in COLUMNS.items() if row.get(header)} | {"record": record}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        place = f"{table.source}, row {table.row_numbers[position]}"
        raise UserError(place, f"This is not an edit ({problem['loc'][0]}: {problem['msg']}).", "Correct it.") from None
