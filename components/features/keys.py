"""Hashed keys that identify rows across files and releases. Splits and the gate both rest on them.

Saved models hold these hashes, so the functions here must never change their answers.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.features.hashing import distinct, mixed
from modelyard.components.features.job import TableJob
from modelyard.model_format import Files, packed, unpacked
from modelyard.tables import cells
from modelyard.tables.columns import DATES, PARSERS, ColumnType, mapped, numbers
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Array, Table, header_key

COPY = "__copy__"
"""A column that carries each row's `copy_numbers` past a split, since they depend on the whole table."""
TRUE_DUPLICATES = 5
FEW_POSSIBLE_ROWS = 5000


def _text_hash(text: str | None) -> int:
    return 0 if text is None else int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


def cell_hashes(table: Table, name: str, read_as: ColumnType) -> Array:
    """A hash of each cell's meaning, whatever its spelling or file format. An empty cell gives 0."""
    if read_as not in PARSERS and table[name].dtype.is_integer():  # The same hashes, for millions of ids.
        digests = (hashlib.blake2b(b"%d" % number, digest_size=8).digest() for number in table[name].fill_null(0))
        return np.asarray(np.frombuffer(b"".join(digests), ">u8") * table[name].is_not_null().to_numpy())
    if read_as not in PARSERS:
        return np.array(mapped(table[name], lambda cell: _text_hash(cells.label(cell))), np.uint64)
    values = numbers(table, name, read_as) + 0.0  # Adding zero turns -0.0 into 0.0.
    # Rounding hides the digits that a trip through CSV may lose.
    with np.errstate(over="ignore"):
        rounded = values.round(3) if read_as in DATES else values.astype(np.float32).astype(np.float64)
    exact = np.where(values == values.round(), values, rounded)
    return np.where(np.isnan(values), np.uint64(0), mixed(exact.view(np.uint64)))


def content_hashes(table: Table, columns: dict[str, ColumnType]) -> Array:
    total = np.zeros(len(table), np.uint64)
    for name, read_as in columns.items():
        total += mixed(cell_hashes(table, name, read_as), salt=_text_hash(header_key(name)))
    return total


def has_few_possible_rows(table: Table, columns: Iterable[str]) -> bool:
    """Whether equal rows are to be expected, rather than a sign of copying."""
    return math.prod(table[name].n_unique() for name in columns) <= FEW_POSSIBLE_ROWS


def copy_numbers(hashes: Array) -> Array:
    """0 for a row's first few copies, then each further copy's own number.

    This is for tables with few possible rows, which would otherwise split into a few large lumps.
    """
    counted = pl.DataFrame({"hash": hashes}).select(pl.int_range(pl.len()).over("hash")).to_series().to_numpy()
    return np.where(counted < TRUE_DUPLICATES, 0, counted).astype(np.uint64)


class Identity(BaseModel):
    """What tells rows apart: the `name` column (a group or an id) where it is filled, else the row's `content`."""

    name: str | None
    content: dict[str, ColumnType]
    time: dict[str, ColumnType] = {}

    @classmethod
    def of(cls, job: TableJob) -> Self:
        content = {name: job.types[name] for name in job.split_by}
        time = {job.time: job.types[job.time]} if job.time else {}
        return cls(name=job.group or job.id, content=content, time=time)

    def names(self, table: Table) -> Array:
        return cell_hashes(table, self.name, "id") if self.name else np.zeros(len(table), np.uint64)

    def bare_units(self, table: Table) -> tuple[Array, Array]:
        """Each row's hash before copies are told apart, and which rows have no name."""
        hashes = self.names(table)
        unnamed = hashes == 0
        if unnamed.any():
            hashes[unnamed] = content_hashes(table.take(unnamed), self.content)
        return hashes, unnamed

    def units(self, table: Table) -> Array:
        """Rows with the same unit fall on the same side of any split."""
        hashes, unnamed = self.bare_units(table)
        copies = table[COPY].to_numpy() if COPY in table.frame.columns else self.copies(table, hashes, unnamed)
        return mixed(hashes + copies * unnamed)

    def copies(self, table: Table, hashes: Array, unnamed: Array) -> Array:
        if unnamed.any() and has_few_possible_rows(table, self.content):
            return np.asarray(copy_numbers(hashes) * unnamed)
        return np.zeros(len(hashes), np.uint64)

    def keys(self, table: Table) -> Array:
        """A group's later rows are new to a model that was split by time, so the time is part of the key."""
        return np.asarray(self.units(table) + content_hashes(table, self.time))


@dataclass(frozen=True)
class Learned:
    """The keys of the rows that a model learned from. Pretraining may add keys of other identities."""

    sets: list[tuple[Identity, Array]]
    last_time: float | None = None

    @classmethod
    def of(cls, job: TableJob, training: Table, last_time: float | None) -> Self:
        """Of rows that come from a split, and so have their units already."""
        identity = Identity.of(job)
        return cls([(identity, training[UNIT].to_numpy() + content_hashes(training, identity.time))], last_time)

    def covers(self, table: Table) -> Array:
        return np.asarray(np.any([np.isin(identity.keys(table), keys) for identity, keys in self.sets], axis=0))

    def __add__(self, other: "Learned") -> "Learned":
        merged: dict[str, tuple[Identity, Array]] = {}
        for identity, keys in self.sets + other.sets:
            _, before = merged.get(name := identity.model_dump_json(), (identity, keys[:0]))
            merged[name] = (identity, np.concatenate([before, keys]))
        return Learned(list(merged.values()), self.last_time)

    def files(self) -> Files:
        arrays = {f"arr_{number}": distinct(keys) for number, (_, keys) in enumerate(self.sets)}
        index = _Index(identities=[identity for identity, _ in self.sets], last_time=self.last_time)
        return {"learned.json": index.model_dump_json().encode(), "learned.npz": packed(arrays)}

    @classmethod
    def from_files(cls, files: Files) -> "Learned":
        keys = unpacked(files["learned.npz"])
        index = _Index.model_validate_json(files["learned.json"])
        return cls([(identity, keys[f"arr_{n}"]) for n, identity in enumerate(index.identities)], index.last_time)


class _Index(BaseModel):
    identities: list[Identity]
    last_time: float | None
