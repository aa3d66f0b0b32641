"""The unit or currency of a column of numbers. Units are never converted, so a column must keep to one."""

import re
from collections import Counter
from collections.abc import Iterable

from modelyard.tables import cells

_WITH_UNIT = re.compile(
    r"(?P<before>[ぁ-ヶ一-龠]{0,6}) ?(?P<number>[-+−△▲]?[$€£¥]?\d[\d.,'’ ]{0,30}?) ?"
    r"(?P<after>(?:[^\W\d]|[°′\"/(])\D{0,18}\d{0,3})"
)
"""Japanese also puts words before the number, as in 徒歩5分."""
_CURRENCY = re.compile(rf"(?!\\n)(?:{cells.CURRENCY})")  # MySQL writes \N for a missing value.
_NOT_PART_OF_A_UNIT = re.compile(r"[,;:]|以[上下内]|未満|\b(?:or|and)\b")


def split_unit(text: str) -> tuple[str, str]:
    """The number and the unit of a text such as "52.5 kg". Any other text has an empty unit."""
    found = _WITH_UNIT.fullmatch(cells.plain(text).replace("新築", "築0年"))  # Listings' word for age zero.
    if not found or _NOT_PART_OF_A_UNIT.search(found["after"]):
        return text, ""
    # "1 day" and "2 days" have one unit, but "5 m" and "5 ms" do not.
    after = re.sub(r"(?<=[a-z]{2})s\b", "", found["after"])
    return found["number"], f"{found['before']}…{after}" if found["before"] else after


def without_unit(text: str, unit: str) -> str:
    digits, own = split_unit(text) if unit else (text, "")
    return digits if own == unit else text


def commonest_unit(texts: Iterable[str]) -> str:
    counts = Counter(split_unit(text)[1] for text in texts)
    return max(counts, key=counts.__getitem__, default="")


def first_unit(texts: Iterable[str]) -> str:
    return next((split_unit(text)[1] for text in texts if _needs_unit(text)), "")


def all_have_unit(texts: Iterable[str], unit: str) -> bool:
    return all(split_unit(text)[1] == unit or not _needs_unit(text) for text in texts)


def _needs_unit(text: str) -> bool:
    return cells.label(text) != "0" and not cells.is_missing(cells.plain(text))


def currencies(texts: Iterable[str]) -> list[str]:
    """The currencies in texts that are numbers, in the order in which they first appear."""
    signs = _CURRENCY.findall(cells.plain("\n".join(texts)))
    return list(dict.fromkeys(cells.CURRENCIES[sign] for sign in dict.fromkeys(signs)))
