"""Dates and times of day, as people, forms and logs write them.

The parsers take text that `cells.plain` has normalized, and raise ValueError for what they cannot read.
"""

import re
from datetime import date, datetime
from typing import Literal, NamedTuple

DateOrder = Literal["dmy", "mdy", "ymd"]

DAY = 86400
UNIX_ORDINAL = date(1970, 1, 1).toordinal()
EXCEL_DAYS_TO_1970 = 25569
MAX_HOUR = 47
"""Hours past 24 are the next morning, as timetables write them."""
MAX_DAY_LENGTH = 9
"""A text this short has no room for a clock."""
CENTURY_PIVOT = 30
"""As in Excel, the two-digit years before this one are in the 2000s."""
MIN_EPOCH, MAX_EPOCH = 10**8, 5 * 10**9
"""In seconds, from 1973 to 2128. The span is narrow enough to tell seconds from milliseconds and smaller units."""
EPOCH_UNITS = (1, 10**3, 10**6, 10**9)
ERAS = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925, "s": 1925, "大正": 1911}
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
ZONE_HOURS = {
    **{"jst": 9, "kst": 9, "hkt": 8, "sgt": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3, "msk": 3},
    **{"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
}
"""Other abbreviations, such as CST and IST, stand for several zones, so their times count as local."""

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[t ][01]\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:z|[-+]\d\d:\d\d)?)?", re.ASCII)
_EXCEL_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")
_EPOCH = re.compile(r"\d{9,19}(\.\d+)?|\d\.\d+e\+1[5-8]")
_PACKED_DAY = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0)?")
_PACKED_TIME = re.compile(r"((?:19|20)\d{6})[t _-]?(\d\d)(\d\d)(?:(\d\d)(?:\.?(\d{3}))?)?(?:\.0)?( ?[-+a-z].*)?")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_AFTER_CLOCK = re.compile(r"([a-z]{3} \d\d?) (\d\d:.*) (\d{4})")

_TIME = (
    r"(?P<half_first>午[前後])? ?(?P<hour>\d{1,2})"
    r"(?:[:時.h](?P<minute>\d{1,2})分?(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?)秒?)?|時|(?= ?[ap]\.?m))"
    r" ?(?:(?P<half>[ap]\.?m\.?|午[前後])|uhr)?"
)
_ZONE = (
    r" ?(?P<zone>z|utc?|gmt|[a-z]{2,3}[tkz])? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: [a-z]{3,4}| ?[a-z]+/[a-z_/]+| ?\(.{1,60}\)|\[.{1,60}\])?"
)
_CLOCK = re.compile(
    rf"(?:(?<=[\d日)曜月])(?: ?t ?|,? (?:at |- )?)|(?<=[日)])|(?<=\d{{4}}):|(?<=\d)[-_](?=\d\d[:.]\d\d[:.]))"
    rf"{_TIME}{_ZONE}$"
)
_TIME_OF_DAY = re.compile(_TIME)
_ELAPSED = re.compile(r"(?:(\d{1,5}) days?,? )?(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?)(?:z|[-+]\d\d(?::?\d\d)?)?)?")
_DURATION = re.compile(
    r"(?:pt(?=\d))?(?:(\d{1,5}) ?(?:d|days?) ?)?(?:(\d{1,4}) ?(?:時間|h|hrs?|hours?) ?)?"
    r"(?:(\d{1,4}) ?(?:分|m|mins?|minutes?) ?)?(?:(\d{1,4}) ?(?:秒|s|secs?|seconds?))?"
)
_DAY_FRACTION = re.compile(r"0(\.\d+)?")

_YEAR = rf"(?:(\d{{4}})|({'|'.join(ERAS)})\.? ?(\d\d?|元))"
_YEAR_FIRST = re.compile(rf"{_YEAR}[-/.:年] ?(\d\d?)[-/.:月] ?(\d\d?)日? ?(?:\(.{{1,3}}\)|.曜日?)?")
_YEAR_AND_MONTH = re.compile(rf"{_YEAR}[-/年](\d\d?)月?")
_ORDERED = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_ORDINAL = r"(\d\d?)(?:st|nd|rd|th)?"
_NAMED_MONTH = re.compile(rf"(?:{_ORDINAL}\.?[ /-]?)?([a-z]{{3}})[a-z]*\.?,?[ /-]?(?:{_ORDINAL},? )?(\d{{4}})")
_EXCEL_SHORT = re.compile(r"(\d\d?)[ -]([a-z]{3})[ -](\d\d)")


class Timestamp(NamedTuple):
    seconds: float
    """Since 1970: in UTC if the time is zoned, and otherwise on the local clock."""
    is_zoned: bool = False
    offset: float | None = None
    """The written offset in seconds. UTC and epoch times have none, since they do not show the local clock."""


def timestamp(text: str, order: DateOrder | None = None) -> Timestamp:
    """Read a date, with or without a time. The order of day, month and year is never guessed."""
    if _ISO.fullmatch(text):
        return _iso(text)
    text = " ".join(text.split())
    if not text[:5].isdecimal() and "e+" not in text:
        return _day_and_clock(text if text[:1].isdecimal() else _starting_with_day(text), order)
    if _EXCEL_SERIAL.fullmatch(text):
        return Timestamp(round((float(text) - EXCEL_DAYS_TO_1970) * DAY))
    if found := _PACKED_TIME.fullmatch(text):
        day, hour, minute, second, fraction, zone = found.groups("")
        return _day_and_clock(f"{day} {hour}:{minute}:{second or '00'}.{fraction or 0}{zone}", order)
    if _EPOCH.fullmatch(text):
        return Timestamp(_epoch_seconds(float(text)), is_zoned=True)
    return _day_and_clock(text, order)


def _starting_with_day(text: str) -> str:
    """The text without a weekday or the brackets of a web log, and with the year before the clock."""
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    text = _WEEKDAY.sub("", text)
    found = _YEAR_AFTER_CLOCK.fullmatch(text)
    return f"{found[1]} {found[3]} {found[2]}" if found else text


def _day_and_clock(text: str, order: DateOrder | None) -> Timestamp:
    clock = _CLOCK.search(text) if len(text) > MAX_DAY_LENGTH else None
    day = _calendar_day(text[: clock.start()].strip() if clock else text, order)
    midnight = (day.toordinal() - UNIX_ORDINAL) * DAY
    if not clock:
        return Timestamp(midnight)
    offset = _offset(clock)
    is_zoned = offset is not None or clock["zone"] in ("z", "ut", "utc", "gmt")
    return Timestamp(midnight + (_since_midnight(clock) - (offset or 0)), is_zoned, offset)


def time_of_day(text: str) -> float:
    """Read a time of day, or a duration such as 1:30:00, in seconds."""
    if found := _ELAPSED.fullmatch(text) or (text and _DURATION.fullmatch(text)):
        days, hours, minutes, seconds = map(float, found.groups("0"))
        return DAY * days + 3600 * hours + 60 * minutes + seconds
    if _DAY_FRACTION.fullmatch(text):  # A spreadsheet shows a time like this once the cell has lost its format.
        return round(float(text) * DAY)
    found = _TIME_OF_DAY.fullmatch(text)
    if not found or re.fullmatch(r"[\d.:]+", text):  # Without its unit, 9.30 is a number and 16:9 is a ratio.
        raise ValueError(text)
    return _since_midnight(found)


def _iso(text: str) -> Timestamp:
    parsed = datetime.fromisoformat(text.upper())
    midnight = (parsed.toordinal() - UNIX_ORDINAL) * DAY
    clock = 3600 * parsed.hour + 60 * parsed.minute + parsed.second + parsed.microsecond / 1e6
    offset = parsed.utcoffset()
    if offset is None:
        return Timestamp(midnight + clock)
    return Timestamp(midnight + (clock - offset.total_seconds()), True, None if "z" in text else offset.total_seconds())


def _epoch_seconds(value: float) -> float:
    for unit in EPOCH_UNITS:
        if MIN_EPOCH <= value / unit < MAX_EPOCH:
            return value / unit
    raise ValueError(value)


def _calendar_day(text: str, order: DateOrder | None) -> date:
    if found := _PACKED_DAY.fullmatch(text):
        return date(*map(int, found.groups()))
    if found := _YEAR_FIRST.fullmatch(text) or _YEAR_AND_MONTH.fullmatch(text):
        year, era, era_year, month, *day = found.groups()
        year = int(year) if year else ERAS[era] + int(era_year.replace("元", "1"))
        return date(year, int(month), int(day[0]) if day else 1)
    if found := _ORDERED.fullmatch(text):
        first, mark, second, third = found.groups()
        if order is None and mark == "." and len(third) == 4:  # No country writes 4.13.2024.
            order = "dmy"
        if order is None or (order == "ymd" and (len(first), len(third)) != (2, 2)):
            raise ValueError(text)
        parts = dict(zip(order, (first, second, third), strict=True))
        return date(_full_year(parts["y"]), int(parts["m"]), int(parts["d"]))
    if found := _NAMED_MONTH.fullmatch(text):
        return date(int(found[4]), MONTHS.index(found[2]) + 1, int(found[1] or found[3] or 1))
    if found := _EXCEL_SHORT.fullmatch(text):
        return date(_full_year(found[3]), MONTHS.index(found[2]) + 1, int(found[1]))
    if order == "ymd" and (found := re.fullmatch(r"(\d\d)年(\d\d?)月(\d\d?)日", text)):
        return date(_full_year(found[1]), int(found[2]), int(found[3]))
    raise ValueError(text)


def _full_year(digits: str) -> int:
    if len(digits) == 4:
        return int(digits)
    return int(digits) + (2000 if int(digits) < CENTURY_PIVOT else 1900)


def _since_midnight(clock: re.Match[str]) -> float:
    hour, minute = int(clock["hour"]), int(clock["minute"] or 0)
    if hour > MAX_HOUR or minute > 59:
        raise ValueError(clock[0])
    if half := clock["half"] or clock["half_first"]:
        hour = hour % 12 + 12 * half.startswith(("p", "午後"))
    return 3600 * hour + 60 * minute + round(float((clock["second"] or "0").replace(",", ".")), 6)


def _offset(clock: re.Match[str]) -> float | None:
    if clock["sign"]:
        if int(clock["hours"]) > 23:
            raise ValueError(clock[0])
        seconds = 3600 * int(clock["hours"]) + 60 * int(clock["minutes"] or 0)
        return -seconds if clock["sign"] == "-" else seconds
    return 3600 * ZONE_HOURS[clock["zone"]] if clock["zone"] in ZONE_HOURS else None
