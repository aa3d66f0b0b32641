"""Time zones. Weekdays and hours are always those of the local clock, however a time is written."""

from datetime import UTC, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from modelyard.tables import cells
from modelyard.tables.columns import DATE_ORDERS, ColumnType, cell_texts, other_spelling, typed_seconds
from modelyard.tables.table import Array, Table

HOUR = 3600
ZONE_STEP = 900
"""Clocks change only on the quarter hour, so a zone's offset is looked up once for each."""
MIN_SECONDS, MAX_SECONDS = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2, 9999))
FIXED_ZONE = "Etc/GMT"
"""The start of the names of zones that are only an offset. Their signs are reversed: Etc/GMT-9 is +09:00."""
COMMON_ZONES = (
    *("Europe/London", "Europe/Paris", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Halifax"),
    *("Asia/Kolkata", "Asia/Kathmandu", "Asia/Yangon", "Asia/Tehran", "Asia/Kabul"),
    *("Australia/Adelaide", "Australia/Darwin", "America/St_Johns"),
)
"""These stand for offsets that change with the seasons or are not whole hours."""


class Timestamps(NamedTuple):
    """A column of `times.Timestamp`, with NaN for a missing time or offset."""

    seconds: Array
    is_zoned: Array
    offsets: Array

    @property
    def written_clock(self) -> Array:
        return np.asarray(self.seconds + np.nan_to_num(self.offsets))

    def local_clock(self, zone: str) -> Array:
        """Seconds since 1970 on the zone's clock. Times without an offset are local already."""
        if zone == "UTC" or not self.is_zoned.any():
            return self.seconds
        local = self.seconds.copy()
        local[self.is_zoned] += _zone_offsets(zone, local[self.is_zoned])
        return np.where(self.clocks_changed(zone), self.written_clock, local)

    def clocks_changed(self, zone: str) -> Array:
        """Which times are an hour from a zone that is only an offset, as they are once summer time starts or ends."""
        if not zone.startswith(FIXED_ZONE):
            return np.zeros(len(self.seconds), bool)
        return np.asarray(abs(self.offsets - _fixed_offset(zone)) == HOUR)


def timestamps(table: Table, name: str, read_as: ColumnType) -> Timestamps:
    column = table[name]
    if column.dtype in (pl.Date, pl.Datetime):
        seconds = typed_seconds(column)
        return Timestamps(seconds, ~np.isnan(seconds) & bool(_typed_zone(column)), np.full(len(seconds), np.nan))
    texts = cell_texts(column)
    distinct = [text for text in dict.fromkeys(texts) if text]
    try:
        found = [cells.timestamp(text, DATE_ORDERS[read_as]) for text in distinct]
    except ValueError:
        order = DATE_ORDERS[other_spelling(table, name, read_as, distinct)]
        found = [cells.timestamp(text, order) for text in distinct]
    missing = (None, False, None)
    positions: dict[str | None, int] = {text: position for position, text in enumerate(distinct)}
    parts = np.array([*(one or missing for one in found), missing], np.float64)
    seconds, is_zoned, offsets = parts[[positions.get(text, -1) for text in texts]].T
    return Timestamps(seconds, is_zoned == 1, offsets)


def local_clock(table: Table, name: str, found: Timestamps, zone: str | None) -> Array:
    """The column's times on the zone's clock. Without a zone, a time that has an offset is refused."""
    if zone is None and found.is_zoned.any():
        cause = "This time is in UTC or has an offset, but the job has no `timezone`, so its local hour is not known."
        fix = "Write it in local time, or train with a zone, such as `timezone: Asia/Tokyo`."
        raise table.cell_error(name, int(found.is_zoned.argmax()), cause, fix)
    return found.local_clock(zone) if zone else found.seconds


def zone_of(table: Table, name: str, read_as: ColumnType) -> str | None:
    """The column's own zone or, for text, a zone that has all of its offsets."""
    if table[name].dtype in (pl.Date, pl.Datetime):
        return _typed_zone(table[name])
    found = timestamps(table, name, read_as)
    has_offset = ~np.isnan(found.offsets)
    seconds, offsets = found.seconds[has_offset], found.offsets[has_offset]
    if not len(offsets):
        return None
    if np.ptp(offsets) == 0 and offsets[0] % HOUR == 0 and -12 <= offsets[0] / HOUR <= 14:
        return f"{FIXED_ZONE}{-int(offsets[0] / HOUR):+d}"
    # The first time rules out most zones, which saves looking up all the others.
    zones = (zone for zone in COMMON_ZONES if _zone_offsets(zone, seconds[:1]) == offsets[0])
    return next((zone for zone in zones if (_zone_offsets(zone, seconds) == offsets).all()), None)


def zone_name(zone: str) -> str:
    """The zone as people write it."""
    return f"UTC{int(_fixed_offset(zone) / HOUR):+03d}:00" if zone.startswith(FIXED_ZONE) else zone


def _typed_zone(column: pl.Series) -> str | None:
    return getattr(column.dtype, "time_zone", None)


def _zone_offsets(zone: str, seconds: Array) -> Array:
    """The zone's offset from UTC at each of the moments."""
    if zone.startswith(FIXED_ZONE):
        return np.full(len(seconds), _fixed_offset(zone))
    steps = seconds.clip(MIN_SECONDS, MAX_SECONDS) // ZONE_STEP * ZONE_STEP
    if len(steps) == 1:
        return np.array([_offset_at(zone, steps[0])])
    distinct, positions = np.unique(steps, return_inverse=True)
    return np.array([_offset_at(zone, step) for step in distinct.tolist()])[positions]


def _fixed_offset(zone: str) -> float:
    return _offset_at(zone, 0)


def _offset_at(zone: str, seconds: float) -> float:
    offset = datetime.fromtimestamp(seconds, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
