"""A table's rows as the linker reads them."""

import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl

from modelyard.components.features.encoder import DAY
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.titles import plain, read_title
from modelyard.tables import cells
from modelyard.tables.columns import mapped
from modelyard.tables.table import Array, Table
from modelyard.tables.zones import local_clock, timestamps

ENDING = 16


def hashed(texts: Iterable[str]) -> Array:
    """Saved indexes hold these hashes, so they must never change."""
    return np.array([zlib.crc32(text.encode()) for text in texts], np.uint64)


def category_key(job: LinkerJob, name: str, cell: object) -> str:
    """The one spelling in which the column's values are compared."""
    return cells.loose_label(cell) if name in job.loose_categories else (cells.label(cell) or "").casefold()


def category_hash(job: LinkerJob, name: str, cell: object) -> int:
    return zlib.crc32(category_key(job, name, cell).encode())


def has_offsets(column: pl.Series) -> Array:
    """Which cells name a moment, rather than a time on the local clock."""
    return timestamps(Table.of(column.to_frame()), column.name, "date").is_zoned


def _clock_and_moment(job: LinkerJob, table: Table, name: str | None) -> tuple[Array, Array]:
    """Seconds on the local clock, and seconds as written; NaN where the time is missing."""
    if name is None:
        return np.full(len(table), np.nan), np.full(len(table), np.nan)
    found = timestamps(table, name, job.types[name])
    # Rules name hours, so a zone that is only an offset must not be trusted once the clocks have changed.
    if job.timezone and (changed := found.clocks_changed(job.timezone)).any():
        cause = "This offset is an hour from the job's own, as if the clocks had changed."
        fix = "Train with a named zone, such as `timezone: Europe/London`."
        raise table.cell_error(name, int(changed.argmax()), cause, fix)
    return local_clock(table, name, found, job.timezone), found.seconds


def start_and_duration(job: LinkerJob, table: Table) -> tuple[Array, Array]:
    (start, started), (end, ended) = (_clock_and_moment(job, table, name) for name in (job.start, job.end))
    # Moments as written are right across a change of the clocks, if both are written alike.
    duration = np.where((start == started) == (end == ended), ended - started, end - start)
    return start, duration


def read_records(job: LinkerJob, table: Table) -> pl.DataFrame:
    """Columns: title, season, episode, summary, start (local seconds), duration, and category_<n> as hashes."""
    table.require(job.features)
    titles = mapped(table[job.text[0]], lambda cell: read_title(cells.label(cell) or ""))
    summaries = [mapped(table[name], lambda cell: plain(cells.label(cell) or "")) for name in job.text[1:]]
    # Many guides give the season and the episode at the summary's end instead, as in "(S3 Ep18)".
    endings = mapped(table[job.text[-1]], lambda cell: read_title(str(cell)[-ENDING:])) if summaries else titles
    start, duration = start_and_duration(job, table)
    return pl.DataFrame(
        [
            pl.Series("title", [title.text for title in titles], pl.String),
            pl.Series("season", [one.season or end.season for one, end in zip(titles, endings, strict=True)], pl.Int64),
            pl.Series(
                "episode", [one.episode or end.episode for one, end in zip(titles, endings, strict=True)], pl.Int64
            ),
            pl.Series("summary", list(map(" ".join, zip(*summaries, strict=True))) or [""] * len(table), pl.String),
            pl.Series("start", start),
            pl.Series("duration", np.where(duration < 0, np.nan, duration)),
            *(
                pl.Series(f"category_{number}", mapped(table[name], partial(category_hash, job, name)), pl.UInt64)
                for number, name in enumerate(job.categories)
            ),
        ]
    )


def category_columns(records: pl.DataFrame) -> list[str]:
    return [name for name in records.columns if name.startswith("category_")]


def is_among_latest(count: int, *within: str) -> pl.Expr:
    """Of its master's records, which lie oldest first."""
    return pl.int_range(pl.len()).reverse().over("master", *within) < count


def weekday_and_hour(start: Array) -> tuple[Array, Array]:
    """Monday is 0. Both are NaN where the time is missing."""
    return (start // DAY + 3) % 7, start % DAY / 3600


def months(start: Array) -> Array:
    """Since January 1970; NaN where the time is missing."""
    counted = (np.nan_to_num(start) // DAY).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    return np.where(np.isnan(start), np.nan, counted)
