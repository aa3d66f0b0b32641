"""Check a linker job against its data, and fill in what it leaves open."""

import numpy as np
import polars as pl

from modelyard.components.features.inference import column_type
from modelyard.components.features.settling import settle_rows
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.master_list import listed_masters
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.records import fixed_zone, offset_hours, start_and_duration
from modelyard.components.linker.rules import read_rules
from modelyard.components.linker.sources import sources
from modelyard.errors import quoted
from modelyard.tables import cells
from modelyard.tables.columns import DATES, ColumnType, mapped
from modelyard.tables.table import Array, Table
from modelyard.words import tell

SAMPLE = 5000


def has_master(job: LinkerJob, table: Table) -> Array:
    return np.array(mapped(table[job.target], lambda cell: cells.label(cell) is not None), bool)


def settle(job: LinkerJob, champion: LinkerModel | None) -> LinkerJob:
    before, table = champion.job if champion else None, job.table("data")
    job = job.with_headers(table)
    if not job.text:
        job = _with_inferred_columns(job, before)
    if job.end and not job.start:
        raise job.error("end", "An end needs a start.", "Name that column under `start`.")
    if len({job.target, *job.features}) <= len(job.features):
        raise job.error("text", "A column has two roles.", "Name each once among target, text, categories, start, end.")
    known = (before.types if before else {}) | job.types
    types: dict[str, ColumnType] = {name: "text" if name in job.text else "category" for name in job.features}
    for name in filter(None, (job.start, job.end)):
        types[name] = column_type(table, name, known[name] if known.get(name) in DATES else "date") or "date"
    zone = job.timezone or (before and before.timezone) or (job.start and _zone_of(table[job.start]))
    job = job.replacing(
        time=job.time or job.start,
        timezone=zone,
        split_by=[name for name in job.split_by if name in job.features] or job.features,
        types=known | types,
    )
    for key in {"data", "holdout"} & job.inputs().keys():
        backwards = job.table(key).row_numbers[start_and_duration(job, job.table(key))[1] < 0].tolist()
        if backwards:
            tell(f"{job.table(key).source}, row {quoted(backwards)}: the end is before the start, so it is not used.")
        sources(job, job.table(key))
    read_rules(job)
    if job.masters:
        listed_masters(job)
    return settle_rows(job, has_master(job, table), champion)


def _zone_of(column: pl.Series) -> str | None:
    """The column's own zone or, for text, the one offset in whole hours that all its cells have."""
    if column.dtype != pl.String:
        return getattr(column.dtype, "time_zone", None)
    offsets = offset_hours(column).drop_nulls().unique()
    return fixed_zone(offsets[0]) if len(offsets) == 1 else None


def _names_the_master(job: LinkerJob, table: Table, name: str) -> bool:
    """A column with one value a master is the answer under another name."""
    return table[name].n_unique() == table[job.target].n_unique() == table.frame.select(name, job.target).n_unique()


def _with_inferred_columns(job: LinkerJob, champion: LinkerJob | None) -> LinkerJob:
    table = job.table("data")
    roles = ("text", "categories", "start", "end")
    if champion and all(map(table.find, champion.features)):
        return job.replacing(**{role: getattr(job, role) or getattr(champion, role) for role in roles})
    sample, taken = table.sample(SAMPLE), {*job.non_features, *job.features, job.source}
    taken |= {name for name in table.frame.columns if name not in taken and _names_the_master(job, table, name)}
    found = {name: column_type(sample, name, job.types.get(name)) for name in table.frame.columns if name not in taken}
    length = {name: np.mean(mapped(sample[name], lambda cell: len(str(cell or "")))) for name in found}
    wordy = [
        name for name, read_as in found.items() if read_as == "text" or (read_as == "category" and length[name] > 15)
    ]
    named = [name for name in found if name.casefold() in ("title", "name", "タイトル", "番組名", "商品名")]
    text = list(dict.fromkeys([*named[:1], *sorted(wordy, key=length.__getitem__)]))
    if not text:
        raise job.error("text", "No column looks like a title.", "Name it under `text`.")
    dates = [name for name, read_as in found.items() if read_as in DATES]
    dates.sort(key=lambda name: "start" not in name.casefold() and "開始" not in name)
    ends = [name for name in dates[not job.start :] if "end" in name.casefold() or "終" in name]
    job = job.replacing(
        text=text,
        categories=job.categories or [name for name in found if found[name] == "category" and name not in text],
        start=job.start or next(iter(dates), None),
        end=job.end or next(iter(ends), None),
        types={name: read_as for name, read_as in found.items() if read_as and read_as in (*DATES, "id")} | job.types,
    )
    chosen = {role: [value] if isinstance(value := getattr(job, role), str) else value for role in roles}
    said = "; ".join(f"{role} {quoted(names)}" for role, names in chosen.items() if names)
    tell(f"Columns, from the data: {said}.")
    return job
