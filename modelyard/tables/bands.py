"""Survey answers that stand for a span of numbers, such as 2〜4足, 10以上 and "60 or older"."""

import math
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from modelyard.tables import cells

NOTHING = re.compile(
    r"none|zero|never|nothing|none at all|not at all|なし|無し|ない|いない"
    r"|(?:全く|まったく)?(?:持ってい?|(?:購入|利用|使用)?し(?:てい?)?|買わ|買ってい?|使わ|使ってい?|行か|飲ま|吸わ)?ない"
)
MAX_LENGTH = 100

_MORE = r"more|over|above|older|up|upwards?|higher|greater|longer"
_LESS = r"less|fewer|under|below|younger|lower|shorter"
_NUMBER = r"[¥$€£\\]? ?(-?[0-9][0-9,]*(?:\.[0-9]+)?) ?([千万億]|k\b|)"
_UNIT = r"(?:(?!以[上下内]|未満|超|から|より)[^\x00-\x7f〜–—]){0,4}?|[%$]|(?!or\b|and\b|to\b|plus\b)[a-z]{1,12}"
_AMOUNT = rf"{_NUMBER} ?(?:{_UNIT}) ?"
_WORDS = r"(?: ?(?!or\b|and\b|to\b)[a-z/]+){0,4}"
"""What may follow a band, as in "years old" or "times a week"."""
_TO = r"(?:[-~〜–—−‐ー]|to|から|and)"
_SPAN = re.compile(
    rf"(?:between |from )?{_AMOUNT}(以上 ?(?:{_TO}|、)?|超え? ?{_TO}?|{_TO}) ?(<|under |less than |)"
    rf"{_AMOUNT}(未満|以下|以内|まで)?{_WORDS}"
)
_AT_LEAST = re.compile(
    rf"(?:>=|≥|≧|at least) ?{_AMOUNT}{_WORDS}"
    rf"|{_AMOUNT}{_WORDS} ?(?:以上[~〜]?|\+|[~〜]|plus|(?:or|and|&) (?:{_MORE})){_WORDS}"
)
_OVER = re.compile(rf"(?:>|over|above|(?:{_MORE}) than) ?{_AMOUNT}{_WORDS}|{_AMOUNT}(?:超え?|より多い)")
_AT_MOST = re.compile(
    rf"(?:<=|≤|≦|[~〜]|up to|at most) ?{_AMOUNT}{_WORDS}"
    rf"|[~〜]?{_AMOUNT}{_WORDS} ?(?:以下|以内|まで|(?:or|and|&) (?:{_LESS})){_WORDS}"
)
_UNDER = re.compile(rf"(?:<|under|below|(?:{_LESS}) than) ?{_AMOUNT}{_WORDS}|[~〜]?{_AMOUNT}(?:未満|より少ない)")
_EXACTLY = re.compile(rf"{_AMOUNT}(?: old| (?:a|per) [a-z]+)?")
_DECADE = re.compile(r"([1-9]0)歳?代(以上|以下)?")
_PERIOD = re.compile(r"^(?:1?[日週月年]|1週間|1[かヶカ]月)に?(?=\d)")
"""As in 週2回. It is part of the unit."""
_ASIDE = re.compile(r"^\d\d?[.)] (?=\S)| ?\(\D*\)$|\b(?:about|around) |約|くらい|ぐらい|程度")
"""A choice's number, a remark in brackets, or a word for "roughly"."""
_NOT_A_UNIT = re.compile(
    r"[\W\d千万億ー]|以[上下内]|未満|超え?|から|まで|より多い|より少ない|(?<=\d)k\b"
    rf"|\b(?:to|plus|or|and|than|at|least|most|between|from|a|per|old|of|age|{_MORE}|{_LESS})\b"
)
_MULTIPLIER = re.compile(r"[十百兆]|(?:m|mn|bn|hundred|thousand|million|billion)s?$")


class Band(NamedTuple):
    low: float
    high: float

    @property
    def middle(self) -> float:
        """What stands for the band in totals. An open top counts as its lower end."""
        if math.isinf(self.high):
            return self.low
        if math.isinf(self.low):
            return self.high / 2 if self.high >= 0 else self.high - 1
        return (self.low + self.high) / 2


def band(text: str) -> Band | None:
    """The band that a survey answer stands for, or None for a missing one. Raises ValueError for anything else."""
    text = cells.plain(text)
    if text != "none" and cells.is_missing(text):
        return None
    if NOTHING.fullmatch(text):
        return Band(0, 0)
    if len(text) > MAX_LENGTH:
        raise ValueError(text)
    text = _PERIOD.sub("", _in_digits(text))
    if found := _DECADE.fullmatch(text):
        start = int(found[1])
        return Band(-math.inf if found[2] == "以下" else start, math.inf if found[2] == "以上" else start + 9)
    if found := _SPAN.fullmatch(text):
        return _span(found)
    if found := _AT_LEAST.fullmatch(text):
        return Band(_single(found), math.inf)
    if found := _OVER.fullmatch(text):
        return Band(_single(found) + _single(found).is_integer(), math.inf)
    if found := _UNDER.fullmatch(text):
        return Band(-math.inf, _just_under(_single(found)))
    if found := _AT_MOST.fullmatch(text):
        return Band(-math.inf, _single(found))
    value = _single(found) if (found := _EXACTLY.fullmatch(text)) else cells.number(text)
    if value is None or math.isinf(value):
        raise ValueError(text)
    return Band(value, value)


def middle(text: str) -> float | None:
    found = band(text)
    return found.middle if found else None


def overlap(bands: Iterable[Band]) -> bool:
    """Whether two spans share more than an end, as scores and codes do but the choices of one question do not."""
    spans = sorted({one for one in bands if one.low < one.high})
    return any(second.low < first.high for first, second in pairwise(spans))


def unconverted_unit(texts: Iterable[str]) -> tuple[str, str] | None:
    """The first text whose unit differs from the earlier ones, with that unit.

    Units are not converted, so 30分 beside 1時間 would be put in the wrong order.
    """
    shared: set[str] = set()
    for text in texts:
        plain = cells.plain(text)
        if NOTHING.fullmatch(plain) or cells.is_missing(plain) or _DECADE.fullmatch(plain):
            continue
        plain = _in_digits(plain)
        units = [unit.removesuffix("s") for unit in _NOT_A_UNIT.sub(" ", plain).split()]
        shared = shared or set(units[:1] if _is_span_of_units(plain) else units)
        for unit in units:
            if unit not in shared or _MULTIPLIER.match(unit):
                return text, unit
    return None


def _in_digits(text: str) -> str:
    """The plain text without asides, and with each amount spelled as the patterns expect."""
    text = _ASIDE.sub("", text).replace("once", "1 time").replace("twice", "2 times")
    text = re.sub(r"(\d+)万(\d)千", r"\1.\2万", text)
    text = re.sub(r"(\d+)万(\d),?(\d{3})", r"\1.\2\3万", text)
    if "€" in text:  # Amounts of money have no third decimal, so this point stands between thousands.
        text = re.sub(r"(?<=\d)\.(?=\d{3}(?!\d))", ",", text)
    return text


def _is_span_of_units(text: str) -> bool:
    """Whether each end of a span has a unit of its own, as in 30分〜1時間."""
    ends = [_NOT_A_UNIT.sub(" ", words).split() for words in re.split(r"\d[\d,.]*", text)[1:]]
    return len({words[0].removesuffix("s") for words in ends if words}) > 1


def _span(found: re.Match[str]) -> Band:
    first, first_scale, joint, under, last, last_scale, ending = found.groups()
    high = _amount(last, last_scale)
    # In "3〜5万円" the scale belongs to both ends; in "5000〜1万円" it does not.
    low = _amount(first, first_scale or last_scale)
    low = low if low <= high else _amount(first, first_scale)
    if low > high:
        raise ValueError(found[0])
    return Band(
        low + (joint.startswith("超") and low.is_integer()), _just_under(high) if under or ending == "未満" else high
    )


def _amount(digits: str, scale: str) -> float:
    return cells.number(digits + scale.replace("k", "千")) or 0.0


def _single(found: re.Match[str]) -> float:
    digits, scale = [group for group in found.groups() if group is not None]
    return _amount(digits, scale)


def _just_under(value: float) -> float:
    return value - 1e-9 * max(1, abs(value))
