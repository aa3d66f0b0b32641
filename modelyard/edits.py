"""What operators change between retrains. Edits belong to a model's name, and are replayed on any version of it."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from modelyard.model_format import Files

Action = Literal["link", "audit", "create", "merge", "rule", "add", "remove", "undo"]
EDITS = "edits.json"


class Edit(BaseModel):
    """Stored logs hold these fields, so a field may be added but never renamed."""

    action: Action
    id: str = ""
    when: str = ""
    who: str = ""
    record: dict[str, str] = {}
    """A linked record's cells, a rule's conditions, or an added product's text and attributes."""
    master: str | None = None
    """In a link, None says that the record belongs to no master."""
    name: str | None = None
    """Of a created master."""
    into: str | None = None
    """The master that survives a merge."""
    said: str | None = None
    version: str | None = None
    """For an audit: the master that was linked automatically, and by which version."""
    item: str | None = None
    photo: str | None = None
    """In base64. It is kept so that a version with another encoder can embed it."""
    undoes: str | None = None


EDIT_LIST = TypeAdapter(list[Edit])


def in_force(edits: Sequence[Edit]) -> list[Edit]:
    undone = {edit.undoes for edit in edits if edit.action == "undo"}
    return [edit for edit in edits if edit.action != "undo" and edit.id not in undone]


def as_json(edits: Sequence[Edit]) -> bytes:
    return EDIT_LIST.dump_json(list(edits), exclude_defaults=True)


def edits_in(files: Files) -> list[Edit]:
    """A model that was loaded with edits is saved with them."""
    return EDIT_LIST.validate_json(files.get(EDITS, b"[]"))
