"""What the reader is told about a file, and what it finds out."""

from typing import NamedTuple


class ReadOptions(NamedTuple):
    """The fields up to `repeated` are those of a job's `read` section."""

    encoding: str | None = None
    header_rows: int | None = None
    missing: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    repeated: tuple[str, ...] = ()
    likely_encoding: str | None = None
    """It goes before the other encodings in which the file is valid, apart from UTF-8."""
    columns: tuple[str, ...] = ()
    """The columns that the caller will ask for. They choose among the names that a header of several rows offers."""
    guesses_labels: bool = True
    """Whether a row under the names may be taken for labels only because its categories are new."""


class Layout(NamedTuple):
    """How a file was read, in the terms of a job's `read` section. The defaults describe a clean file."""

    encoding: str | None = None
    header_rows: int | None = None
    labels: tuple[str, ...] = ()
    repeated: tuple[str, ...] = ()
