"""Check a linker job against its data, and fill in what it leaves open."""

import re

import numpy as np

from modelyard.components.features.inference import column_type
from modelyard.components.features.settling import settle_rows
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.master_list import listed_masters
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.records import start_and_duration
from modelyard.components.linker.rules import read_rules
from modelyard.components.linker.sources import sources
from modelyard.errors import UserError, quoted
from modelyard.tables import cells
from modelyard.tables.columns import DATES, ColumnType, labels, mapped
from modelyard.tables.table import Array, Table
from modelyard.tables.zones import zone_of
from modelyard.words import tell

SAMPLE = 5000
TIME_NAME = re.compile(r"(?i)start|(?<![a-z])end|date|time|開始|終了|日時|日付")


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
    zone = job.timezone or (before and before.timezone) or (job.start and zone_of(table, job.start, types[job.start]))
    job = job.replacing(
        time=job.time or job.start,
        timezone=zone,
        loose_categories=[name for name in job.categories if _spellings_are_distinct(table, name)],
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


def _spellings_are_distinct(table: Table, name: str) -> bool:
    """Whether no two values of the column differ only as 01 and 1 do."""
    values = {(label or "").casefold() for label in labels(table[name].unique())}
    return len(set(map(cells.loose_label, values))) == len(values)


def _inferred_type(job: LinkerJob, table: Table, name: str) -> ColumnType | None:
    """A column that is in doubt stops the job only if it is likely to be the start or the end."""
    try:
        return column_type(table, name, job.types.get(name))
    except UserError as error:
        if TIME_NAME.search(name) and not job.start:
            raise
        tell(f"{name!r} is not used. {error.cause}")
        return None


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
    found = {name: _inferred_type(job, sample, name) for name in table.frame.columns if name not in taken}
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
