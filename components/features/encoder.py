"""The saved preprocessing: it turns a table into the float matrix that every learner reads."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from modelyard.components.features.text import term_weights
from modelyard.tables import cells
from modelyard.tables.columns import ColumnType, labels, mapped, numbers, plain_numbers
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
    """For each level, its smoothed means of the target, after its frequency if not every level has a flag."""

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
        texts = labels(table[self.column])
        return self.slots_of(texts, *term_weights(texts, *self._lookup[:2]))

    def slots_of(self, texts: list[str | None], rows: Array, found: Array, weights: Array) -> Array:
        scores = [np.bincount(rows, weights * score[found], len(texts)) for score in self._lookup[2]]
        flags = np.zeros((len(texts), self.flagged), np.float32)
        is_flagged = found < self.flagged
        flags[rows[is_flagged], found[is_flagged]] = 1
        return np.column_stack([*scores, flags, np.log1p([len(text or "") for text in texts])])


Encoding = Annotated[NumberEncoding | DateEncoding | CategoryEncoding | TextEncoding, Field(discriminator="method")]
LARGEST = 1e30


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
    def _numbers(self) -> tuple[list[str], Array, Array, list[Encoding]]:
        """The columns of plain numbers with their slots and origins, and the other encodings."""
        plain = {one.column: one for one in self.encodings if one.method == "number" and one.read_as == "number"}
        slots, origins = [self.slots[name].start for name in plain], [one.origin for one in plain.values()]
        others = [one for one in self.encodings if one.column not in plain]
        return list(plain), np.array(slots, int), np.array(origins)[:, None], others

    def encode(self, table: Table) -> Array:
        """The (rows, slots) matrix of 32-bit floats. Like a frame, it lies in memory a column at a time."""
        table.require(self.slots)
        names, slots, origins, others = self._numbers
        by_slot, block = np.empty((len(self._stand_ins), len(table)), np.float32), plain_numbers(table, names)
        with np.errstate(over="ignore"):
            if block is not None:  # All at once, since a call for each would be most of the time.
                by_slot[slots] = block.T - origins if origins.any() else block.T
            for encoding in self.encodings if block is None else others:
                by_slot[self.slots[encoding.column]] = encoding.encode(table).T
        np.copyto(by_slot, self._stand_ins[:, None], where=np.isnan(by_slot))
        return bounded(by_slot.T)


def bounded(matrix: Array) -> Array:
    return np.clip(matrix, -LARGEST, LARGEST, out=matrix)
