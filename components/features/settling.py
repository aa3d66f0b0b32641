"""Check a table job against its data, and fill in what it leaves open."""

from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from modelyard.components.features.blanks import is_blank
from modelyard.components.features.inference import column_type, number_spelling
from modelyard.components.features.job import TableJob
from modelyard.components.features.keys import Learned
from modelyard.components.features.splits import PreviousSplit, times, with_holdout_period
from modelyard.components.features.structure import none_is_zero
from modelyard.errors import UserError, quoted
from modelyard.tables.columns import DATES, NUMBERS, PARSERS, ColumnType, distinct_texts, numbers
from modelyard.tables.table import Array, Table, check_headers
from modelyard.tables.zones import FIXED_ZONE, timestamps, zone_name, zone_of
from modelyard.words import tell

FEWEST_ROWS = 30
FEWEST_GROUPS = 10
ZONE_SAMPLE = 100
INFINITY = r"(?i)^\s*[-+−]?(inf|infinity|∞)\s*$"

J = TypeVar("J", bound=TableJob)


class Champion(Protocol):
    @property
    def job(self) -> TableJob: ...

    @property
    def learned(self) -> Learned: ...


def settle_columns(job: J, champion: TableJob | None) -> J:
    """The job with its columns spelled as the table spells them, and with each one's type but the target's."""
    table = job.table("data")
    check_headers(table.frame.columns, table.source)
    job = job.with_headers(table)
    if job.population:
        job = _without_unknown_to_population(job)
    known = (champion.types if champion else {}) | job.types
    skipped = job.non_features - {job.time, *job.other_labels, *job.split_by}
    names = [name for name in table.frame.columns if name not in skipped]
    found = {name: column_type(table, name, known.get(name), as_feature=True) for name in names}
    types = {name: read_as for name, read_as in found.items() if read_as}
    job = job.replacing(types=types | {name: read_as for name, read_as in job.types.items() if name == job.target})
    if empty := [name for name in job.other_labels if name not in types]:
        tell(f"Nothing can be learned from {quoted(empty)}: every cell is empty.")
    if isinstance(job.holdout, str):
        job.table("holdout").require(filter(None, (job.target, job.id, job.group, job.time)))
    for key in ("holdout", "population"):
        if key in job.inputs():
            _check_readable(job, job.table(key))
    return _with_split_columns(_with_zone(job, champion), champion)


def _with_zone(job: J, champion: TableJob | None) -> J:
    """The job with the champion's zone, or else with the one zone other than UTC that its columns have."""
    zone = job.timezone or (champion.timezone if champion else None)
    if zone:
        return job.replacing(timezone=zone)
    dates = [name for name in job.features if job.types[name] in DATES]
    found = (zone_of(job.table("data"), name, job.types[name]) for name in dates)
    zones = set(filter(None, found)) - {"UTC", f"{FIXED_ZONE}+0"}
    if not zones:
        sample = job.table("data").sample(ZONE_SAMPLE)
        if in_utc := [name for name in dates if timestamps(sample, name, job.types[name]).is_zoned.any()]:
            tell(
                f"Hours and weekdays in {quoted(in_utc)} are those of UTC, and so a time without an offset will be "
                "taken as UTC. If inputs will have local times, set `timezone`."
            )
    if len(zones) != 1:
        return job
    zone = zones.pop()
    tell(
        f"Hours and weekdays are those of the zone {zone_name(zone)}, which fits the data. Set `timezone` to change it."
    )
    return job.replacing(timezone=zone)


def _without_unknown_to_population(job: J) -> J:
    population = job.table("population")
    if not len(population):
        raise UserError(population.source, "The population has no rows.", "Check the export.")
    candidates = [name for name in job.table("data").frame.columns if name not in job.non_features]
    unknown = [name for name in candidates if not population.find(name) or _is_empty(population, name)]
    if unknown:
        tell(f"Not features, being absent or empty in the population: {quoted(unknown)}.{job.UNKNOWN_COLUMN_ADVICE}")
    return job.replacing(ignore=[*job.ignore, *unknown])


def _is_empty(table: Table, name: str) -> bool:
    try:
        return column_type(table, name) is None
    except UserError:  # Its cells are checked later, against the type that the job gives it.
        return False


def _check_readable(job: TableJob, table: Table) -> None:
    table.require(job.features)
    for name in job.features:
        if job.types[name] in PARSERS:
            numbers(table, name, job.types[name])


def _with_split_columns(job: J, champion: TableJob | None) -> J:
    """Keep hashing the champion's columns, so that adding or ignoring one does not deal the rows again."""
    table = job.table("data")
    if job.split_by:
        return job.replacing(split_by=[name for name in job.split_by if name in job.types])
    if champion and all(name in table.frame.columns and name != job.target for name in champion.split_by):
        types = {name: champion.types[name] for name in champion.split_by if name not in job.types}
        try:
            for name, read_as in types.items():
                column_type(table, name, read_as)
            return job.replacing(split_by=champion.split_by, types=job.types | types)
        except UserError:
            pass  # An ignored column no longer reads as it did, so the old keys are out of reach.
    return job.replacing(split_by=[name for name in job.features if not is_blank(table, name, job.types[name])])


def target_spelling(job: TableJob, champion: TableJob | None) -> ColumnType:
    """Whether a numeric target is written with a decimal point, with a decimal comma or in bands."""
    table, given = job.table("data"), job.types.get(job.target)
    if given and given in NUMBERS:
        return given
    if none_is_zero(table, job.target):
        return "band"
    inherited = champion.types.get(job.target) if champion else None
    if inherited and inherited in NUMBERS and not given:
        return inherited
    texts = [] if table[job.target].dtype.is_numeric() else distinct_texts(table[job.target])
    if any(text.strip().lower() == "none" for text in texts) and number_spelling(table, job.target, texts):
        tell(f"'None' in {job.target!r} counts as missing. If it means zero, set `types: {{{job.target}: band}}`.")
    return number_spelling(table, job.target, texts) or "number"


def refuse_infinite_target(job: TableJob) -> None:
    """An infinity is not a missing value, and leaving out the largest targets would bias the model."""
    for key in {"data", "holdout"} & job.inputs().keys():
        table = job.table(key)
        column = table[job.target]
        if column.dtype.is_integer() or column.dtype.is_nested():
            continue
        infinite = column.is_infinite() if column.dtype.is_float() else column.cast(pl.String).str.contains(INFINITY)
        if infinite.any():
            fix = "Put a number in its place, or leave the cell empty so that the row is left out."
            raise table.cell_error(job.target, infinite.arg_true()[0], "The target is infinite.", fix)


def refuse_total_row(job: TableJob, values: Array) -> None:
    """A spreadsheet's line of totals would pass for an enormous row."""
    filled = np.flatnonzero(~np.isnan(values))
    others = values[filled[:-1]]
    if np.count_nonzero(others) > 10 and others.min() >= 0 and np.isclose(values[filled[-1]], others.sum(), atol=0):
        raise job.table("data").cell_error(job.target, filled[-1], "This is the total of all rows.", "Remove the row.")


def settle_rows(job: J, labelled: Array, champion: Champion | None) -> J:
    """The job with the start of its held-out period, once the table is known to have rows enough."""
    table = job.table("data").take(labelled)
    if len(table) < FEWEST_ROWS:
        cause = f"Only {len(table)} rows have a value for {job.target!r}."
        raise UserError(table.source, cause, f"At least {FEWEST_ROWS} are needed; a few hundred are better.")
    if not job.features:
        cause = "No column is left to learn from: each is an id, empty or left out by the job."
        raise UserError(table.source, cause, "Add columns that describe each row, or set a column's `types`.")
    key, name = ("group", job.group) if job.group or job.time else ("id", job.id)
    if name and 0 < (groups := table[name].drop_nulls().n_unique()) < FEWEST_GROUPS:
        cause = f"{name!r} has only {groups} values, too few to hold some out."
        raise job.error(key, cause, f"Name a column with {FEWEST_GROUPS} or more, or leave `{key}` out.")
    return _with_cut(job, table, champion) if job.time else job


def _with_cut(job: J, table: Table, champion: Champion | None) -> J:
    assert job.time
    name = job.time
    if job.types.get(job.time) not in (*DATES, *NUMBERS):
        is_running_number = table[job.time].cast(int, strict=False).count() > 0
        job = job.replacing(types=job.types | {job.time: "number" if is_running_number else "date"})
    undated, moments = np.isnan(numbers(table, name, job.types[name])), times(job, table)
    if undated.all() or (undated.any() and not job.ALLOWS_UNDATED_ROWS):
        raise table.cell_error(name, int(undated.argmax()), "The time is empty.", "Fill it in, or remove the row.")
    previous = PreviousSplit(champion.job, champion.learned.last_time) if champion else None
    return with_holdout_period(job, moments, job.types[name] in DATES, previous)
