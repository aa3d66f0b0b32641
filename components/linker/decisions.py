"""Operators' decisions on single records, and how a record is known again in another file."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.records import category_key
from modelyard.edits import Edit
from modelyard.tables import cells
from modelyard.tables.columns import DATES, labels, mapped
from modelyard.tables.table import Array, Table, find_header
from modelyard.tables.zones import timestamps


def cells_of(job: LinkerJob, table: Table) -> list[dict[str, str]]:
    """Each row as an edit keeps it: its features and whatever else would place it in a split."""
    table.require(job.features)
    names = dict.fromkeys(name for name in (job.id, job.group, job.time, *job.features) if name and table.find(name))
    columns = [_spelled(job, table, name) for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _spelled(job: LinkerJob, table: Table, name: str) -> list[str]:
    """A day and a month are written out, since a later version may not know which of them came first."""
    if job.types.get(name) in DATES[1:] and table[name].dtype == pl.String:
        found = timestamps(table, name, job.types[name])
        moments = pl.Series(found.seconds * 1000, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
        texts = moments.dt.to_string("%F %T").fill_null("").to_list()
        return [text + "Z" * is_zoned for text, is_zoned in zip(texts, found.is_zoned.tolist(), strict=True)]
    return ["" if cell is None else str(cell) for cell in table[name].to_list()]


def _meanings(job: LinkerJob, table: Table, name: str) -> list[Any]:
    if name in job.categories:
        return mapped(table[name], partial(category_key, job, name))
    if job.types.get(name) not in DATES:
        return labels(table[name])
    seconds = timestamps(table, name, job.types[name]).local_clock(job.timezone or "UTC")
    return np.nan_to_num(seconds.round()).tolist()  # type: ignore[no-any-return]


class Decisions:
    """A record is the one decided on if it has the same id and title, or all the same cells."""

    def __init__(self, job: LinkerJob, edits: Sequence[Edit]) -> None:
        self.job = job
        self.edits = [edit for edit in edits if edit.action in ("link", "audit")]
        headers = {tuple(edit.record) for edit in self.edits}
        wanted = dict.fromkeys(filter(None, (job.id, job.group, job.time, *job.features)))
        self._headers = {own: {name: find_header(name, own) for name in wanted} for own in headers}
        found = [self._headers[tuple(edit.record)] for edit in self.edits]
        columns = {
            name: [edit.record.get(own[name] or "") or None for edit, own in zip(self.edits, found, strict=True)]
            for name in wanted
        }
        self.table = Table.of(pl.DataFrame(columns, dict.fromkeys(wanted, pl.String)), "the edits")
        """The decided records, as this job would read them."""

    @cached_property
    def _latest(self) -> dict[tuple[str, ...], dict[tuple[Any, ...], int]]:
        """For each set of columns that tells records apart, the latest decision on each record."""
        job, latest = self.job, dict[tuple[str, ...], dict[tuple[Any, ...], int]]()
        meanings = {name: _meanings(job, self.table, name) for name in self.table.frame.columns}
        shared = {own: tuple(name for name in job.features if found[name]) for own, found in self._headers.items()}
        for number, edit in enumerate(self.edits):
            by_id = (job.id, job.text[0]) if job.id and meanings[job.id][number] else ()
            for names in (shared[tuple(edit.record)], by_id):
                if job.text[0] in names:
                    latest.setdefault(names, {})[tuple(meanings[name][number] for name in names)] = number
        return latest

    @cached_property
    def _titles(self) -> set[str | None]:
        return set(labels(self.table[self.job.text[0]]))

    def on(self, table: Table, by_id_alone: bool = False) -> Array:
        """For each row, the position in `edits` of the latest decision on it, or -1.

        One on its own id comes first. With `by_id_alone`, one on another id never counts, however alike the cells.
        """
        found, by_id = np.full(len(table), -1), np.full(len(table), -1)
        rows = np.flatnonzero(
            [title in self._titles for title in labels(table[self.job.text[0]])] if self.edits else []
        )
        some, meanings = table.take(rows), dict[str, list[Any]]()
        for names, decided in self._latest.items() if len(rows) else []:
            if all(map(table.find, names)):
                meanings |= {name: _meanings(self.job, some, name) for name in names if name not in meanings}
                numbered = [decided.get(key, -1) for key in zip(*map(meanings.__getitem__, names), strict=True)]
                kept = by_id if self.job.id in names else found
                kept[rows] = np.maximum(kept[rows], numbered)
        if by_id_alone and self.job.id and table.find(self.job.id):
            has_id = np.array([*map(bool, labels(self.table[self.job.id])), False])
            found[has_id[found] & table[self.job.id].is_not_null().to_numpy()] = -1
        return np.where(by_id >= 0, by_id, found)

    def masters(self, positions: Array) -> list[str | None]:
        return [cells.label(self.edits[position].master) for position in positions]
