"""The three ways in which modelyard fails: the input is wrong, a service or the disk failed, or a step broke."""

import difflib
import errno
import re
from collections.abc import Iterable

LISTED_NAMES = 12


class ExplainedError(Exception):
    """A failure that is told as a place, a cause and a fix."""

    def __init__(self, place: str, cause: str, fix: str) -> None:
        super().__init__(place, cause, fix)
        self.place, self.cause, self.fix = place, cause, fix

    def __str__(self) -> str:
        return f"{self.place}: {self.cause} {self.fix}"


class UserError(ExplainedError):
    """The input is wrong. The command line exits with status 2."""


class ServiceError(ExplainedError):
    """A service or the disk failed, and a retry may help. The command line exits with status 4."""


class StepError(Exception):
    """A pipeline step broke for another reason. The command line exits with status 1."""


def disk_failure(error: BaseException) -> ServiceError | None:
    """The error to raise in its place, if the disk is full or failed. Some libraries pass that on only as text."""
    if isinstance(error, ExplainedError):
        return None
    place = str(getattr(error, "filename", None) or "the disk")
    if isinstance(error, OSError) and error.errno == errno.EIO:
        return ServiceError(place, "The disk failed (Input/output error).", "Check the disk, and try again.")
    found = re.search("No space left|Disk quota exceeded|File too large|disk is full|disk I/O error", str(error))
    if found is None:
        return None
    fix = "Free some space and run again; the cache in MODELYARD_HOME can be deleted."
    return ServiceError(place, f"A file could not be written ({found[0]}).", fix)


def service_failure(status: object, place: str, cause: str, fix: str) -> ExplainedError:
    """The error for a failed request, by its HTTP status. A request that got no reply has no status."""
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 429):
        return UserError(place, cause, fix)
    return ServiceError(place, cause, "Check the address and that the server is up, and try again.")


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
