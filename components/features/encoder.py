"""The saved preprocessing: it turns a table into the float matrix that every learner reads."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from modelyard.components.features.text import term_weights, terms
from modelyard.tables import cells
from modelyard.tables.columns import ColumnType, labels, mapped, numbers, typed_numbers
from modelyard.tables.table import Array, Table

DAY = 86400
DATE_PARTS = ("elapsed", "month", "day of year", "day of month", "weekday", "hour")


class ColumnEncoding(BaseModel):
    """How one column fills its slots of the matrix. `encode` gives (rows, slots), with NaN for what is missing."""

    column: str
    read_as: ColumnType
    blank_share: float = 0
    typical: list[list[float]] = []
    """The slots of a few ordinary values, the most ordinary first. A row's own value is explained against them."""


class NumberEncoding(ColumnEncoding):
    method: Literal["number"] = "number"
    origin: float = 0
    """Taken off first, so that large values close together stay apart in 32 bits."""

    def encode(self, table: Table) -> Array:
        return (numbers(table, self.column, self.read_as) - self.origin)[:, None]


class DateEncoding(ColumnEncoding):
    method: Literal["date"] = "date"
    origin: float
    parts: list[str]

    def encode(self, table: Table) -> Array:
        seconds = numbers(table, self.column, self.read_as)
        known = np.nan_to_num(seconds)
        day = (known // DAY).astype("datetime64[D]")
        month = day.astype("datetime64[M]")
        every_part = (
            (known - self.origin) / DAY,
            month.astype(np.int64) % 12 + 1,
            (day - day.astype("datetime64[Y]")).astype(np.int64) + 1,
            (day - month).astype(np.int64) + 1,
            (day.astype(np.int64) + 3) % 7,  # 1 January 1970 was a Thursday.
            known % DAY / 3600,
        )
        block = np.column_stack([every_part[DATE_PARTS.index(part)] for part in self.parts]).astype(np.float64)
        block[np.isnan(seconds)] = np.nan
        return block


class CategoryEncoding(ColumnEncoding):
    method: Literal["category"] = "category"
    levels: list[str | None]
    """Most frequent first. Rare and unseen values share one more level, after the last."""
    flagged: int
    """How many of the first levels have a slot of their own."""
    statistics: list[list[float]] = []
    """For each level, its frequency and its smoothed means of the target. Only where flags are not enough."""

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def slots_by_level(self) -> Array:
        flags = np.eye(len(self.levels) + 1, self.flagged, dtype=np.float32)
        return np.hstack([flags, np.array(self.statistics, np.float32)]) if self.statistics else flags

    def codes(self, table: Table) -> Array:
        positions, unseen = self._positions, len(self.levels)
        return np.array(mapped(table[self.column], lambda cell: positions.get(cells.label(cell), unseen)), np.int64)

    def encode(self, table: Table) -> Array:
        return self.slots_by_level[self.codes(table)]


class TextEncoding(ColumnEncoding):
    """Slots: linear scores of the target, flags for the most common terms, and the length."""

    method: Literal["text"] = "text"
    vocabulary: list[str]
    rarity: list[float]
    coefficients: list[list[float]]
    flagged: int

    @cached_property
    def _lookup(self) -> tuple[dict[str, int], Array, Array]:
        positions = {term: position for position, term in enumerate(self.vocabulary)}
        return positions, np.array(self.rarity), np.array(self.coefficients)

    def encode(self, table: Table) -> Array:
        positions, rarity, coefficients = self._lookup
        texts = labels(table[self.column])
        rows, found, weights = term_weights([terms(text) for text in texts], positions, rarity)
        scores = [np.bincount(rows, weights * score[found], len(texts)) for score in coefficients]
        flags = np.zeros((len(texts), self.flagged), np.float32)
        flags[rows[found < self.flagged], found[found < self.flagged]] = 1
        return np.column_stack([*scores, flags, np.log1p([len(text or "") for text in texts])])


Encoding = Annotated[NumberEncoding | DateEncoding | CategoryEncoding | TextEncoding, Field(discriminator="method")]
LARGEST, FEW_COLUMNS = 1e30, 30


class Encoder(BaseModel):
    encodings: list[Encoding]

    @cached_property
    def slots(self) -> dict[str, slice]:
        """Each column's place in the matrix."""
        ends = np.cumsum([len(encoding.typical[0]) for encoding in self.encodings]).tolist()
        return {
            encoding.column: slice(end - len(encoding.typical[0]), end)
            for encoding, end in zip(self.encodings, ends, strict=True)
        }

    @cached_property
    def _stand_ins(self) -> Array:
        """Members have learned nothing about gaps in a column that had none, so a typical value fills those."""
        fills = [[np.nan] * len(one.typical[0]) if one.blank_share else one.typical[0] for one in self.encodings]
        return np.concatenate(fills, dtype=np.float32)

    @cached_property
    def _numbers(self) -> tuple[list[str], Array, Array]:
        """The columns of plain numbers, with their slots and origins."""
        plain = [one for one in self.encodings if isinstance(one, NumberEncoding)]
        slots = [self.slots[one.column].start for one in plain]
        return [one.column for one in plain], np.array(slots, int), np.array([one.origin for one in plain])

    @cached_property
    def _others(self) -> list[Encoding]:
        return [one for one in self.encodings if not isinstance(one, NumberEncoding)]

    def encode(self, table: Table) -> Array:
        table.require(self.slots)
        names, slots, origins = self._numbers
        # For a few rows of a wide table, a call for each column is most of the time.
        block = typed_numbers(table, names) if len(names) > max(FEW_COLUMNS, len(table)) else None
        if block is None:
            matrix = joined([encoding.encode(table) for encoding in self.encodings])
        else:
            wide = np.empty((len(table), len(self._stand_ins)))
            wide[:, slots] = block - origins
            for encoding in self._others:
                wide[:, self.slots[encoding.column]] = encoding.encode(table)
            matrix = joined([wide])
        np.copyto(matrix, self._stand_ins, where=np.isnan(matrix))
        return matrix


def joined(blocks: list[Array]) -> Array:
    """The columns' blocks side by side, as the (rows, slots) matrix of 32-bit floats."""
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(np.concatenate(blocks, axis=1, dtype=np.float32))
    return np.clip(matrix, -LARGEST, LARGEST, out=matrix)
