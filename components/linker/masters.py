"""The masters that a linker can name."""

import secrets
from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from modelyard.components.linker.rules import Rule
from modelyard.edits import Edit

MASTERS, EXAMPLES = "masters.json", "examples.json"


class Masters(BaseModel):
    keys: list[str]
    typed: list[int | str]
    """As the user wrote each."""
    names: list[str]
    rules: list[Rule]
    merged: dict[str, str] = {}
    """The survivor of each master that operators had merged before training."""
    known_edits: list[str] = []
    """The ids of the edits that training was given."""

    @property
    def are_numbers(self) -> bool:
        return isinstance(self.typed[0], int)

    def positions(self) -> dict[str | None, int]:
        return {key: number for number, key in enumerate(self.keys)}

    def new_key(self) -> str:
        """Random, so that two operators never choose the same. A number is negative, and so none of the user's own."""
        return str(-secrets.randbelow(10**9) - 1) if self.are_numbers else f"new-{secrets.token_hex(4)}"

    def with_those_of(self, edits: Sequence[Edit]) -> Self:
        """The masters that edits name come after the others, whose positions stay as they are."""
        names = dict(zip(self.keys, self.names, strict=True))
        for edit in edits:
            for key in filter(None, (edit.master, edit.into)):
                names[key] = (edit.name if edit.action == "create" else None) or names.get(key, "")
        added = list(names)[len(self.keys) :]
        if self.are_numbers and all(key.removeprefix("-").isdecimal() and len(key) < 19 for key in added):
            typed = [*self.typed, *map(int, added)]
        else:
            typed = [*map(str, self.typed), *added] if added else self.typed
        return self.model_copy(update={"keys": list(names), "typed": typed, "names": list(names.values())})


def survivors(edits: Sequence[Edit]) -> dict[str, str]:
    """For each master that was merged away, the one that it is now."""
    now: dict[str, str] = {}
    for edit in edits:
        if edit.action == "merge" and edit.master and edit.into:
            gone, kept = now.get(edit.master, edit.master), now.get(edit.into, edit.into)
            if gone != kept:
                now = {key: kept if value == gone else value for key, value in now.items()} | {gone: kept}
    return now
