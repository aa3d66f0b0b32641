"""Read a quantity column, whose cells are numbers or survey bands such as 2〜4足, 10以上 and 5-9."""

import math
import re
import unicodedata
from typing import NamedTuple

import numpy as np

from modelyard.components.thresholds.job import QuantityJob
from modelyard.errors import UserError
from modelyard.tables import cells
from modelyard.tables.columns import ColumnType, distinct_texts, mapped, numbers, position_of
from modelyard.tables.table import Array, Table

NOTHING = frozenset(["なし", "無し", "ない", "none", "zero", "never"])
_NUMBER = r"[¥$€£]?(-?[0-9][0-9,]*(?:\.[0-9]+)?) ?([千万億]?)"
_UNIT = r"(?:(?!以[上下内]|未満|超|から|より)[^\x00-\x7f〜–—]){0,3}?|%|(?!or|and|to|plus)[a-z]{1,12}"
_AMOUNT = rf"{_NUMBER} ?(?:{_UNIT}) ?"
_TO = r"(?:[-~〜–—ー]|to|から)"
_SPAN = re.compile(rf"{_AMOUNT}(以上 ?{_TO}?|超え? ?{_TO}?|{_TO}) ?(<?){_AMOUNT}(未満|以下|以内|まで)?")
_AT_LEAST = re.compile(
    rf"(?:>=|≥|≧|at least) ?{_AMOUNT}|{_AMOUNT}(?:以上|\+|[~〜]|plus|or more|and over|or over)(?: ?[a-z]*)"
)
_OVER = re.compile(rf"(?:>|over|more than) ?{_AMOUNT}|{_AMOUNT}(?:超え?|より多い)")
_AT_MOST = re.compile(rf"(?:<=|≤|≦|[~〜]|up to) ?{_AMOUNT}|{_AMOUNT}(?:以下|以内|まで|or less|or fewer)")
_UNDER = re.compile(rf"(?:<|under|less than|fewer than) ?{_AMOUNT}|{_AMOUNT}未満")
_EXACTLY = re.compile(_AMOUNT)
_NOT_A_UNIT = re.compile(
    r"[\W\d千万億ー]|以[上下内]|未満|超え?|から|まで|より多い|\b(?:to|plus|or|and|more|over|less|fewer|than|at|least|up|under)\b"
)
_MULTIPLIER = re.compile(r"[十百兆]|(?:k|m|mn|bn|hundred|thousand|million|billion)s?$")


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


class Amounts(NamedTuple):
    values: Array
    """NaN where the cell is empty."""
    bands: dict[str, Band]
    """By their spelling; empty when every cell is a plain number."""


def _amount(digits: str, scale: str) -> float:
    return cells.number(digits + scale) or 0.0


def _single(found: re.Match[str]) -> float:
    digits, scale = [group for group in found.groups() if group is not None]
    return _amount(digits, scale)


def _just_under(value: float) -> float:
    return value - 1e-9 * max(1, abs(value))


def band(text: str) -> Band | None:
    """The band that a survey answer stands for, or None for a missing one. Raises ValueError for anything else."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    if text in NOTHING:
        return Band(0, 0)
    if text in cells.MISSING:
        return None
    if found := _SPAN.fullmatch(text):
        first, first_scale, joint, under, last, last_scale, ending = found.groups()
        high = _amount(last, last_scale)
        # In "3〜5万円" the scale belongs to both ends; in "5000〜1万円" it does not.
        low = _amount(first, first_scale or last_scale)
        low = low if low <= high else _amount(first, first_scale)
        if low > high:
            raise ValueError(text)
        return Band(
            low + (joint.startswith("超") and low.is_integer()),
            _just_under(high) if under or ending == "未満" else high,
        )
    if found := _AT_LEAST.fullmatch(text):
        return Band(_single(found), math.inf)
    if found := _OVER.fullmatch(text):
        return Band(_single(found) + _single(found).is_integer(), math.inf)
    if found := _AT_MOST.fullmatch(text):
        return Band(-math.inf, _single(found))
    if found := _UNDER.fullmatch(text):
        return Band(-math.inf, _just_under(_single(found)))
    if found := _EXACTLY.fullmatch(text):
        return Band(_single(found), _single(found))
    raise ValueError(text)


def amounts_of(job: QuantityJob, table: Table) -> Amounts:
    return read_amounts(table, job.target, job.types[job.target])


def read_amounts(table: Table, name: str, spelling: ColumnType = "number") -> Amounts:
    try:
        return Amounts(numbers(table, name, spelling), {})
    except UserError:
        bands = {text: found for text in distinct_texts(table[name]) if (found := _band_in(table, name, text))}
    _refuse_mixed_units(table, name, list(bands))
    if Band(0, 0) in bands.values():  # Beside "none", "under 5" means from 1.
        bands = {
            text: Band(1, high) if low == -math.inf and high >= 1 else Band(low, high)
            for text, (low, high) in bands.items()
        }
    values = mapped(table[name], lambda cell: bands[str(cell)].middle if str(cell) in bands else math.nan)
    return Amounts(np.array(values, np.float64), bands if any(low < high for low, high in bands.values()) else {})


def _refuse_mixed_units(table: Table, name: str, texts: list[str]) -> None:
    """Units are not converted, so 30分 beside 1時間, or 500 beside 5k, would be put in the wrong order."""
    first_unit = None
    for text in texts:
        plain = unicodedata.normalize("NFKC", text).strip().casefold()
        for unit in [] if plain in NOTHING else _NOT_A_UNIT.sub(" ", plain).split():
            first_unit = first_unit or unit.removesuffix("s")
            if unit.removesuffix("s") != first_unit or _MULTIPLIER.match(unit):
                fix = "Write all answers in one unit, with digits for hundreds, thousands and millions."
                raise table.cell_error(
                    name, position_of(table[name], text), f"The unit {unit!r} is not converted.", fix
                )


def _band_in(table: Table, name: str, text: str) -> Band | None:
    try:
        return band(text)
    except ValueError:
        fix = "A quantity must be numeric. Correct the cell or leave it empty; for labels, use `kind: automl`."
        if re.fullmatch(r"\d+月\d+日|\d+-[A-Z][a-z]{2}", text):
            fix = "A spreadsheet seems to have turned a band into a date. Export the column as text."
        cause = f"{text[:60]!r} is neither a number nor a band such as 2-4."
        raise table.cell_error(name, position_of(table[name], text), cause, fix) from None
