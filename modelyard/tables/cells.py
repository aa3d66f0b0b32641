"""One cell, as people type it. Each parser gives None for a missing value and raises ValueError for a wrong one."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

MISSING = frozenset(
    ["", "-", "--", "—", "–", "―", "ー", "‐", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "無回答"]
)
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "はい": 1.0, "いいえ": 0.0}
SCALES = {"%": Decimal("0.01"), "千": Decimal(1000), "万": Decimal(10**4), "億": Decimal(10**8)}
ERAS = {"令和": 2018, "r": 2018, "平成": 1988, "h": 1988, "昭和": 1925, "s": 1925, "大正": 1911}
EXCEL_DAYS_TO_1970 = 25569
MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def _number_pattern(thousands: str, point: str) -> re.Pattern[str]:
    return re.compile(
        r"(?P<sign>[-+−△▲]?) ?[¥$€£\\]? ?(?P<inner_sign>[-−]?)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d*)"
        rf"(?:[{point}](?P<fraction>\d*))?(?P<power>e[-+]?\d{{1,3}})?"
        r" ?(?P<scale>[%千万億]?)(?:[円€$£個人歳才回件足本枚台点名]|eur|usd|gbp|jpy)?",
        re.ASCII,
    )


_NUMBER = {False: _number_pattern(",", "."), True: _number_pattern(".", ",")}
_CLOCK = re.compile(
    r"(?:t|,? |(?<=[日)]))\s*(?P<half_first>午[前後])? ?"
    r"(?P<hour>\d{1,2})[:時](?P<minute>\d{1,2})分?(?::?(?P<second>\d\d(?:\.\d+)?)秒?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?$"
)
_YEAR_FIRST = re.compile(
    rf"(?:(\d{{4}})|({'|'.join(ERAS)}) ?(\d\d?|元))[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日? ?(?:\(.\))?"
)
_PACKED = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_EXCEL_SERIAL = re.compile(r"[2-6]\d{4}(\.\d+)?")
_YEAR_AND_MONTH = re.compile(r"(\d{4})[-/年](\d\d?)月?")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})")
_NAMED_MONTH = re.compile(r"(?:(\d\d?)[ -])?([a-z]{3})[a-z]*\.?[ -](?:(\d\d?),? )?(\d{4})")
_EXCEL_SHORT = re.compile(r"(\d\d?)-([a-z]{3})-(\d\d)")
"""As in 1-Apr-24. Excel takes the years up to 29 for this century's."""
_TWO_SCALES = re.compile(r"([\d,]+[万億])(\d.*)")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def label(value: object) -> str | None:
    """A category's one spelling: 1, 1.0, "1" and "１" are the same; "00123" and "NA" stay as typed."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    text = str(value)
    text = (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip()
    if text.endswith(".0") and text[:-2].lstrip("-").isdecimal():
        return text[:-2]
    return text.lower() if text.lower() in ("true", "false") else text or None


def number(text: str, decimal_comma: bool = False) -> float | None:
    text = _plain(text)
    if text.lstrip("+-") in MISSING | {"inf", "infinity", "#div/0!"}:
        return None
    if parts := _TWO_SCALES.fullmatch(text):  # As in 1万5000円.
        return sum(number(part, decimal_comma) or 0 for part in parts.groups())
    bracketed = text.startswith("(") and text.endswith(")")
    found = _NUMBER[decimal_comma].fullmatch(text[1:-1] if bracketed else text)
    if not found or not (found["whole"] or found["fraction"]):
        raise ValueError(text)
    digits = f"0{re.sub(r'[^0-9]', '', found['whole'])}.{found['fraction'] or 0}{found['power'] or ''}"
    negative = bracketed or found["inner_sign"] or found["sign"] not in ("", "+")
    return float(Decimal(digits) * SCALES.get(found["scale"], 1) * (-1 if negative else 1))


def truth(text: str) -> float | None:
    if (spelled := _plain(text)) in TRUTHS:
        return TRUTHS[spelled]
    if (value := number(text)) not in (None, 0, 1):
        raise ValueError(text)
    return value


def moment(text: str, day_first: bool | None = None) -> float | None:
    """Seconds since 1970, in UTC if the text has an offset. Day and month are never guessed apart."""
    text = _plain(text)
    if text in MISSING or text == "nat":
        return None
    if _EXCEL_SERIAL.fullmatch(text):
        return round((float(text) - EXCEL_DAYS_TO_1970) * 86400)
    clock = _CLOCK.search(text)
    day = _calendar_day(text[: clock.start()].strip() if clock else text, day_first)
    return datetime.combine(day, time(), UTC).timestamp() + (_since_midnight(clock) if clock else 0)


def _calendar_day(text: str, day_first: bool | None) -> date:
    if found := _PACKED.fullmatch(text):
        return date(*map(int, found.groups()))
    if found := _YEAR_FIRST.fullmatch(text):
        year, era, era_year, month, day = found.groups()
        return date(int(year) if year else ERAS[era] + int(era_year.replace("元", "1")), int(month), int(day))
    if found := _YEAR_AND_MONTH.fullmatch(text):
        return date(int(found[1]), int(found[2]), 1)
    if (found := _YEAR_LAST.fullmatch(text)) and (day_first is not None or found[2] == "."):
        day, month = (found[3], found[1]) if day_first is False else (found[1], found[3])
        return date(int(found[4]), int(month), int(day))
    if found := _NAMED_MONTH.fullmatch(text):
        return date(int(found[4]), MONTHS.index(found[2]) + 1, int(found[1] or found[3] or 1))
    if found := _EXCEL_SHORT.fullmatch(text):
        year = int(found[3])
        return date(year + (2000 if year < 30 else 1900), MONTHS.index(found[2]) + 1, int(found[1]))
    raise ValueError(text)


def _since_midnight(clock: re.Match[str]) -> float:
    hour, minute = int(clock["hour"]), int(clock["minute"])
    if hour > 47 or minute > 59:  # Hours past 24 are the next morning, as timetables write them.
        raise ValueError(clock[0])
    if half := clock["half"] or clock["half_first"]:
        hour = hour % 12 + 12 * (half in ("pm", "午後"))
    offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    local = timedelta(hours=hour, minutes=minute, seconds=float(clock["second"] or 0))
    return (local + offset if clock["sign"] == "-" else local - offset).total_seconds()
