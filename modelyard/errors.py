"""The two ways in which modelyard fails: the user's input is wrong, or a step broke."""

import difflib
import re
from collections.abc import Iterable

LISTED_NAMES = 12


class UserError(Exception):
    """Wrong input, told as a place, a cause and a fix. The command line exits with status 2."""

    def __init__(self, place: str, cause: str, fix: str) -> None:
        super().__init__(place, cause, fix)
        self.place, self.cause, self.fix = place, cause, fix

    def __str__(self) -> str:
        return f"{self.place}: {self.cause} {self.fix}"


class StepError(Exception):
    """A pipeline step broke for a reason other than the user's input. The command line exits with status 1."""


def full_disk(error: BaseException) -> UserError | None:
    """What to tell the user, if a full disk is what broke. Libraries pass that on only as text."""
    found = re.search("No space left|Disk quota exceeded|File too large|disk is full", str(error))
    if found is None or isinstance(error, UserError):
        return None
    fix = "Free some space and run again; the cache in MODELYARD_HOME can be deleted."
    return UserError(
        str(getattr(error, "filename", None) or "the disk"), f"A file could not be written ({found[0]}).", fix
    )


def quoted(names: Iterable[object]) -> str:
    """A short readable list: 'a', 'b' and 3 more."""
    shown = [repr(name) for name in names]
    rest = len(shown) - LISTED_NAMES
    return ", ".join(shown[:LISTED_NAMES]) + (f" and {rest} more" if rest > 0 else "")


def suggestion(name: str, choices: Iterable[str]) -> str:
    """The nearest right name or, when none is near, the names to choose from."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {quoted(choices)}."
