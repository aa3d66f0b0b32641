"""The saved preprocessing: it turns a table into the float matrix that every learner reads."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from modelyard.components.features.text import term_weights
from modelyard.tables import cells
from modelyard.tables.columns import ColumnType, labels, mapped, numbers_or_infinities, plain_numbers
from modelyard.tables.nested import fields_by_row, table_of_fields
from modelyard.tables.table import Array, Table
from modelyard.tables.zones import local_clock, timestamps

DAY = 86400
DATE_PARTS = ("elapsed", "month", "day of year", "day of month", "weekday", "hour")


class ColumnEncoding(BaseModel):
    """How one column fills its slots of the matrix. `encode` gives (rows, slots), with NaN for what is missing."""

    column: str
    read_as: ColumnType
    blank_share: float = 0
    typical: list[list[float]] = []
    """The slots of a few ordinary values, the most ordinary first. A row's own value is explained against them."""

    @property
    def stand_in(self) -> list[float]:
        """What fills the slots of an empty cell. Members have learned nothing about gaps in a column that had none."""
        return [np.nan] * len(self.typical[0]) if self.blank_share else self.typical[0]


class NumberEncoding(ColumnEncoding):
    method: Literal["number"] = "number"
    origin: float = 0
    """Taken off first, so that large values close together stay apart in 32 bits."""
    unit: str = ""
    """The unit or currency that the training rows had."""
    infinities: tuple[float, float] | None = None
    """What stands for minus and plus infinity: values beyond those of all training rows. Otherwise they are missing."""
    percent_limit: float | None = None
    """If the training rows had percent signs, a number beyond this has probably lost its sign."""
    blank_is_zero: bool = False
    """The training rows had "None" for zero and no empty cell, and pandas turns "None" into an empty cell."""

    @property
    def stand_in(self) -> list[float]:
        return [-self.origin] if self.blank_is_zero else super().stand_in

    def encode(self, table: Table) -> Array:
        values = numbers_or_infinities(table, self.column, self.read_as, self.unit)
        if self.percent_limit:
            self._refuse_bare_percents(table, np.flatnonzero(np.isfinite(values) & (abs(values) > self.percent_limit)))
        return self.slots_of(values)

    def _refuse_bare_percents(self, table: Table, rows: Array) -> None:
        for row, text in zip(rows.tolist(), labels(table[self.column].gather(rows)), strict=True):
            if "%" not in (text or ""):
                cause = f"The model learned this column in percent, and {text} without a sign would be 100 times that."
                raise table.cell_error(self.column, row, cause, f"Write it as {text}%, or as a fraction.")

    def slots_of(self, values: Array) -> Array:
        if np.isinf(values).any():
            lowest, highest = self.infinities or (np.nan, np.nan)
            values = np.nan_to_num(values, nan=np.nan, neginf=lowest, posinf=highest)
        return (values - self.origin)[:, None]


class DateEncoding(ColumnEncoding):
    method: Literal["date"] = "date"
    origin: float
    parts: list[str]
    timezone: str | None = "UTC"
    """The parts are those of this zone's clock. It is None if the training rows had local times of an unknown zone."""

    def local_seconds(self, table: Table) -> Array:
        found = timestamps(table, self.column, self.read_as)
        if self.timezone is None and "hour" not in self.parts:  # Only the day counts, and that is taken as written.
            return found.written_clock
        return local_clock(table, self.column, found, self.timezone)

    def encode(self, table: Table) -> Array:
        return self.slots_of(self.local_seconds(table))

    def slots_of(self, seconds: Array) -> Array:
        missing = np.isnan(seconds)
        known = np.where(missing, 0, seconds)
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
        block = np.array([every_part[DATE_PARTS.index(part)] for part in self.parts], np.float64).T
        block[missing] = np.nan
        return block


class CategoryEncoding(ColumnEncoding):
    method: Literal["category"] = "category"
    levels: list[str | None]
    """Most frequent first. Rare and unseen values share one more level, after the last."""
    flagged: int
    """How many of the first levels have a slot of their own."""
    statistics: list[list[float]] = []
    """For each level, its smoothed means of the target, after its frequency if not every level has a flag."""

    new_share: float = 1
    """The share of rows that are expected to have a rare or unseen value."""

    @cached_property
    def _positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _by_loose_label(self) -> dict[str, list[str | None]]:
        groups: dict[str, list[str | None]] = {}
        for level in self.levels:
            groups.setdefault(cells.loose_label(level), []).append(level)
        return groups

    @cached_property
    def alike_levels(self) -> dict[str, list[str | None]]:
        """The levels that differ only in spelling, by their loose label."""
        return {key: levels for key, levels in self._by_loose_label.items() if len(levels) > 1}

    def code(self, cell: object) -> int:
        """The position of the cell's own level or else of the only level that differs from it just in spelling."""
        position = self._positions.get(cells.label(cell))
        if position is not None:
            return position
        levels = self._by_loose_label.get(cells.loose_label(cell), [])
        return self._positions[levels[0]] if len(levels) == 1 else len(self.levels)

    @cached_property
    def slots_by_level(self) -> Array:
        flags = np.eye(len(self.levels) + 1, self.flagged, dtype=np.float32)
        return np.hstack([flags, np.array(self.statistics, np.float32)]) if self.statistics else flags

    def codes(self, table: Table) -> Array:
        return np.array(mapped(table[self.column], self.code), np.int64)

    def encode(self, table: Table) -> Array:
        return self.slots_by_level[self.codes(table)]

    def is_unseen(self, block: Array) -> Array:
        """Which rows of encoded slots have a rare or unseen value. They have no flag, or else no frequency."""
        if self.flagged < len(self.levels):
            return np.asarray(block[:, self.flagged] == 0)
        return np.asarray(~block[:, : self.flagged].any(axis=1))


class ChoicesEncoding(ColumnEncoding):
    """Slots: how many options are ticked, and a flag for each common one."""

    method: Literal["choices"] = "choices"
    options: list[str]
    new_share: float
    """The share of rows that are expected to tick only rare or unseen options."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {option: position for position, option in enumerate(self.options, 1)}

    def encode(self, table: Table) -> Array:
        block = np.zeros((len(table), 1 + len(self.options)), np.float32)
        for slots, ticked in zip(block, mapped(table[self.column], cells.choices), strict=True):
            slots[0] = len(ticked)
            for option in ticked & self._positions.keys():
                slots[self._positions[option]] = 1
        return block

    def is_unseen(self, block: Array) -> Array:
        return np.asarray((block[:, 0] > 0) & ~block[:, 1:].any(axis=1))


class NestedEncoding(ColumnEncoding):
    """The slots of a struct's or a list's fields, each of which is encoded as a column is."""

    method: Literal["nested"] = "nested"
    fields: "Encoder"

    @property
    def stand_in(self) -> list[float]:
        return [np.nan] * len(self.typical[0])  # Each field has filled its own gaps.

    def encode(self, table: Table) -> Array:
        paths = [name.removeprefix(self.column) for name in self.fields.slots]
        return self.fields.encode(table_of_fields(table, self.column, fields_by_row(table, self.column), paths))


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


Encoding = Annotated[
    NumberEncoding | DateEncoding | CategoryEncoding | ChoicesEncoding | NestedEncoding | TextEncoding,
    Field(discriminator="method"),
]
LARGEST = 1e30
MIN_BLOCK_COLUMNS = 10
"""Fewer columns of numbers are quicker to read one by one."""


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
        return np.concatenate([encoding.stand_in for encoding in self.encodings], dtype=np.float32)

    @cached_property
    def _numbers(self) -> tuple[list[str], Array, Array, list[Encoding]]:
        """The columns of plain numbers with their slots and origins, and the other encodings."""
        plain = {
            one.column: one
            for one in self.encodings
            if one.method == "number" and one.read_as == "number" and not one.percent_limit
        }
        slots, origins = [self.slots[name].start for name in plain], [one.origin for one in plain.values()]
        others = [one for one in self.encodings if one.column not in plain]
        return list(plain), np.array(slots, int), np.array(origins)[:, None], others

    def encode(self, table: Table) -> Array:
        """The (rows, slots) matrix of 32-bit floats. Like a frame, it lies in memory a column at a time."""
        table.require(self.slots)
        names, slots, origins, others = self._numbers
        by_slot = np.empty((len(self._stand_ins), len(table)), np.float32)
        block = plain_numbers(table, names) if len(names) >= MIN_BLOCK_COLUMNS else None
        with np.errstate(over="ignore"):
            if block is not None:  # All at once, since a call for each would be most of the time.
                by_slot[slots] = block.T - origins if origins.any() else block.T
            for encoding in self.encodings if block is None else others:
                by_slot[self.slots[encoding.column]] = encoding.encode(table).T
        np.copyto(by_slot, self._stand_ins[:, None], where=np.isnan(by_slot))
        return bounded(by_slot.T)


NestedEncoding.model_rebuild()


def bounded(matrix: Array) -> Array:
    return np.clip(matrix, -LARGEST, LARGEST, out=matrix)
