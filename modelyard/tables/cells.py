"""One cell, as people type it. Each parser gives None for a missing value and raises ValueError for a wrong one."""

import json
import math
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal

from modelyard.tables import times

MISSING = frozenset(
    ["", "-", "--", "—", "–", "―", "ー", "‐", ".", "?", "na", "n/a", "#n/a", "nan", "null", "none", "無回答"]
)
"""These say nothing about the type of their column."""
_NO_VALUE = re.compile(
    r"[-−—–―‐ー.・*?:_/]+|x+|×|\\n|n\.?[ad]\.?|k\. ?a\.|n/a|nat|nil"
    r"|[(<\[](?:null|na|none|blank|empty|missing|not set)[)>\]]"
    r"|#(?:div/0|value|ref|num|null|zahl|wert)!|#name\?|#nv|0000-?00-?00(?: 00:00:00)?"
    r"|unknown|undefined|missing|unsure|refused|declined?|skipped|dk|no (?:answer|response|data|opinion|idea)"
    r"|not (?:sure|applicable|available|answered|asked|stated|specified|known|reported)"
    r"|(?:i )?(?:do not|don['’]?t|cannot|can['’]?t) (?:know|remember|recall|say)"
    r"|(?:i |i['’]d |i would |would )?(?:prefer|choose|rather) not (?:to )?(?:say|answer|disclose|respond)"
    r"|i['’]m not sure|decline to (?:answer|state|say)|keine angabe|weiss nicht"
    r"|\D{0,4}不[明詳]|秘匿|欠[損測]値?|[未無][回記][答入]|未入力|[非未]該当|該当なし|回答なし|\(空白\)"
    r"|(?:わ|分|判)から(?:ない|ず)|(?:わ|分)かりません|覚えて(?:い?ない|いません)|(?:答え|回答し)(?:たく)?ない"
)
_NO_VALUE_JOINER = re.compile(r" ?(?:(?<!\bn)/|[・、,]| or ) ?")
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "はい": 1.0, "いいえ": 0.0}
INFINITIES = frozenset(["inf", "infinity", "∞"])
SCALES = {"%": Decimal("0.01"), "千": Decimal(1000), "万": Decimal(10**4), "億": Decimal(10**8)}
CURRENCIES = {
    **dict.fromkeys(["¥", "\\", "円", "jpy"], "¥"),  # Japanese code pages put the yen sign where the backslash is.
    **dict.fromkeys(["us$", "$", "usd", "ドル"], "$"),
    **dict.fromkeys(["€", "eur", "ユーロ"], "€"),
    **dict.fromkeys(["£", "gbp"], "£"),
    **dict.fromkeys(["₹", "inr"], "₹"),
    **dict.fromkeys(["₩", "krw"], "₩"),
    **{name: name for name in ["r$", "a$", "c$", "ca$", "hk$", "nt$", "s$", "chf", "cad", "aud", "cny", "sek", "pln"]},
}
CURRENCY = "|".join(map(re.escape, sorted(CURRENCIES, key=len, reverse=True)))
NULL_WORDS = frozenset(["na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "none"])
"""pandas reads these as missing, even among labels."""


def _number_pattern(thousands: str, point: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<sign>[-+−△▲]?) ?(?:{CURRENCY})? ?(?P<inner_sign>[-−]?)"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|\d*)"
        rf"(?:[{point}](?P<fraction>\d*))?(?P<power>e[-+]?\d{{1,3}})?"
        rf" ?(?P<scale>[%千万億]?)(?:[個人歳才回件足本枚台点名]|{CURRENCY})?",
        re.ASCII,
    )


_NUMBER = {False: _number_pattern(",", "."), True: _number_pattern(".", ",")}
_TWO_SCALES = re.compile(r"([\d,]+[万億])(\d.{0,40})")
_NUMERIC_CODE = re.compile(r"[-+]?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?(?:e[-+]\d\d?)?", re.ASCII)
_COMMA_DECIMAL = re.compile(r"-?\d+,\d\d?")
_CHOICE_SEPARATOR = re.compile(r"[;|,、・/\n]|(?<=\w)\+(?=\w)|(?<=\d) (?=\d)|['\"] ['\"]")


def plain(text: str) -> str:
    """The text without differences of width, letter case and padding."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def is_missing(text: str) -> bool:
    """Whether the plain text stands for a missing value, if its column holds numbers or dates."""
    return text in MISSING or all(_NO_VALUE.fullmatch(part) for part in _answers_in(text))


def _answers_in(text: str) -> list[str]:
    """Surveys often join two ways of not answering, as in "Don't know / Refused"."""
    if _NO_VALUE.fullmatch(text):
        return [text]
    return _NO_VALUE_JOINER.split(text.removesuffix("."))


def label(value: object) -> str | None:
    """A category's one spelling: 1, 1.0, "1" and "１" are the same; "00123" and "NA" stay as typed."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    text = str(value)
    text = (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip()
    if text.endswith(".0") and text[:-2].lstrip("-").isdecimal():
        return text[:-2]
    return text.lower() if text.lower() in ("true", "false") else text or None


def loose_label(value: object) -> str:
    """What is left of a label once other programs have changed its case, padding, final period, zeros or decimals.

    Saved linkers hold hashes of these, so they must never change.
    """
    text = " ".join((label(value) or "").casefold().rstrip("\0.。").split())
    if _COMMA_DECIMAL.fullmatch(text):
        text = text.replace(",", ".")
    if _NUMERIC_CODE.fullmatch(text):
        whole, _, fraction = f"{Decimal(text.replace(',', '')):f}".partition(".")
        return f"{whole}.{fraction.rstrip('0')}".removesuffix(".")
    return "" if text in NULL_WORDS else text


def choices(value: object) -> frozenset[str]:
    """The options that are ticked in a cell such as "tv;web", "1, 2, 10" or a list."""
    text = label(value) or ""
    if text.startswith('["'):  # JSON may write each Japanese character as an escape.
        with suppress(ValueError, RecursionError):
            text = str(json.loads(text))
    parts = [] if text.casefold() in NULL_WORDS else _CHOICE_SEPARATOR.split(text)
    options = (part.strip(" []{}'\"") for part in parts)
    return frozenset(loose_label(option) or option.casefold() for option in options if option)


def number(text: str, decimal_comma: bool = False) -> float | None:
    text = plain(text)
    bracketed = text.startswith("(") and text.endswith(")")
    found = _NUMBER[decimal_comma].fullmatch(text[1:-1] if bracketed else text)
    if not found or not (found["whole"] or found["fraction"]):
        return _unusual_number(text, decimal_comma)
    digits = f"0{re.sub(r'[^0-9]', '', found['whole'])}.{found['fraction'] or 0}{found['power'] or ''}"
    sign = -1 if bracketed or found["inner_sign"] or found["sign"] not in ("", "+") else 1
    return sign * float(Decimal(digits) * SCALES[found["scale"]] if found["scale"] else digits)


def _unusual_number(text: str, decimal_comma: bool) -> float | None:
    if text.lstrip("+-−") in INFINITIES:
        return -math.inf if text[0] in "-−" else math.inf
    if is_missing(text.lstrip("+-")):
        return None
    if parts := _TWO_SCALES.fullmatch(text):  # As in 1万5000円.
        return sum(number(part, decimal_comma) or 0 for part in parts.groups())
    raise ValueError(text)


def truth(text: str) -> float | None:
    if (spelled := plain(text)) in TRUTHS:
        return TRUTHS[spelled]
    value = number(text)
    if value not in (None, 0, 1) or spelled in ("x", "×"):  # A cross can mean either yes or no.
        raise ValueError(text)
    return value


def timestamp(text: str, order: times.DateOrder | None = None) -> times.Timestamp | None:
    text = plain(text)
    try:
        return times.timestamp(text, order)
    except ValueError:
        if is_missing(text) or text in ("0", "0.0"):  # Systems that pack dates write 0 for none.
            return None
        raise


def moment(text: str, order: times.DateOrder | None = None) -> float | None:
    """Seconds since 1970, in UTC if the text has an offset."""
    found = timestamp(text, order)
    return found.seconds if found else None


def time_of_day(text: str) -> float | None:
    """Seconds since midnight."""
    text = plain(text)
    return None if is_missing(text) else times.time_of_day(text)
