"""A table's rows as the linker reads them."""

import zlib
from collections.abc import Iterable

import numpy as np
import polars as pl

from modelyard.components.features.encoder import DAY
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.titles import plain, read_title
from modelyard.tables import cells
from modelyard.tables.columns import mapped, numbers
from modelyard.tables.table import Array, Table

OFFSET = r"(?i):\d\d(\.\d+)? ?(z|utc|[+-]\d\d(:?\d\d)?)\s*$"
FIXED_ZONE = "Etc/GMT"
ENDING = 16


def hashed(texts: Iterable[str]) -> Array:
    """Saved indexes hold these hashes, so they must never change."""
    return np.array([zlib.crc32(text.encode()) for text in texts], np.uint64)


def category_hash(cell: object) -> int:
    return zlib.crc32((cells.label(cell) or "").casefold().encode())


def has_offsets(column: pl.Series) -> Array:
    """Which cells name a moment, rather than a time on the local clock."""
    if isinstance(column.dtype, pl.Datetime) or column.dtype == pl.Date:
        return np.full(len(column), getattr(column.dtype, "time_zone", None) is not None)
    return column.cast(pl.String).str.contains(OFFSET).fill_null(False).to_numpy()


def offset_hours(column: pl.Series) -> pl.Series:
    """The offsets written in a column of text. They are null for UTC's letters, and where there are odd minutes."""
    return column.str.extract(OFFSET, 2).str.extract(r"^([+-]\d\d)(:?00)?$").cast(pl.Int64)


def fixed_zone(hours: int) -> str:
    return f"{FIXED_ZONE}{-hours:+d}"  # These zones' signs are reversed.


def _refuse_summer_time(zone: str, table: Table, name: str) -> None:
    """A zone that is just an offset would put every record an hour out once the clocks change."""
    if zone.startswith(FIXED_ZONE) and table[name].dtype == pl.String:
        own = -int(zone.removeprefix(FIXED_ZONE) or 0)
        for row in ((offset_hours(table[name]) - own).abs() == 1).arg_true():
            cause = f"This offset is an hour from the job's own, {own:+03d}:00, as if the clocks had changed."
            raise table.cell_error(name, row, cause, "Train with a named zone, such as `timezone: Europe/London`.")


def _clock_and_moment(job: LinkerJob, table: Table, name: str | None) -> tuple[Array, Array]:
    """Seconds on the local clock, and seconds as written; NaN where the time is missing."""
    if name is None:
        return np.full(len(table), np.nan), np.full(len(table), np.nan)
    written, zoned = numbers(table, name, job.types[name]), has_offsets(table[name])
    if not zoned.any():
        return written, written
    if job.timezone is None:
        cause = "This time has an offset, but the job has no `timezone`, so its weekday and hour are not known."
        raise table.cell_error(name, int(zoned.argmax()), cause, "Train with one, such as `timezone: Asia/Tokyo`.")
    _refuse_summer_time(job.timezone, table, name)
    moments = pl.Series(np.nan_to_num(written * 1000).astype(np.int64)).cast(pl.Datetime("ms", "UTC"))
    local = moments.dt.convert_time_zone(job.timezone).dt.replace_time_zone(None).cast(pl.Int64).to_numpy() / 1000
    return np.where(zoned & ~np.isnan(written), local, written), written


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
                pl.Series(f"category_{number}", mapped(table[name], category_hash), pl.UInt64)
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
