"""What a version's data looked like: the distribution of each input, of the target and of its own predictions."""

import re
from collections import Counter
from typing import Self

import numpy as np
from pydantic import BaseModel

from modelyard.components.evaluation.data_checks.sample import Column, periods_of
from modelyard.model_format import Files
from modelyard.tables.table import Array

PROFILE = "profile.json"
MAX_PERIODS, MIN_PERIOD_ROWS = 12, 200
MAX_VALUES, MIN_VALUE_SHARE, MIN_VALUE_ROWS = 30, 0.005, 5
"""Only common values are stored, so that the profile says nothing about one person."""
LEVELS = (0.001, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999)
CALENDAR_NAME = re.compile(
    r"(?i)(^|[\W_])(year|yr|quarter|season|month|mnth|mon|week|period|ym|yyyymm)$|(年|年度|月|週|期|季節)$"
)
MAX_CALENDAR_VALUES = 60


class Distribution(BaseModel):
    rows: int
    blank_share: float
    shares: dict[str, float]
    """The commonest values, each with its share of the rows that are not blank."""
    quantiles: list[float] = []
    """For numbers, at each of `LEVELS`."""
    magnitude: float | None = None
    """The upper quartile of the absolute values that are not zero. A change of unit multiplies it."""

    @classmethod
    def of(cls, column: Column) -> Self:
        filled, rows = column.filled, len(column.values)
        found = cls(rows=rows, blank_share=1 - len(filled) / max(rows, 1), shares=_common_values(column, filled))
        if column.is_numeric and len(filled) >= MIN_VALUE_ROWS:
            found.quantiles = np.quantile(filled, LEVELS).tolist()
            if np.count_nonzero(filled) >= 4 * MIN_VALUE_ROWS:
                found.magnitude = float(np.quantile(abs(filled[filled != 0]), 0.75))
        return found

    @property
    def filled_rows(self) -> int:
        return round(self.rows * (1 - self.blank_share))

    def quantile(self, level: float) -> float:
        return self.quantiles[LEVELS.index(level)]

    @property
    def spread(self) -> float:
        """A standard deviation that outliers do not move."""
        return (self.quantile(0.9) - self.quantile(0.1)) / 2.56


def _common_values(column: Column, filled: Array) -> dict[str, float]:
    if column.is_numeric:
        values, counts = np.unique(filled, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MAX_VALUES]
        # Adding zero turns -0.0 into 0.0.
        counted = [(f"{values[place] + 0.0:.7g}", int(counts[place])) for place in commonest]
    else:
        counted = Counter(filled.tolist()).most_common(MAX_VALUES)
    least = max(MIN_VALUE_ROWS, MIN_VALUE_SHARE * len(filled))
    return {value: round(count / len(filled), 5) for value, count in counted if count >= least}


class ColumnProfile(BaseModel):
    overall: Distribution
    periods: list[Distribution]
    """Oldest first. They show how much the column changes by itself."""
    follows_time: bool = False
    """Whether it is a month, a season or a running total, for which new values are normal."""
    turnover: float = 0
    """For a category, the largest share of a period's rows whose values no earlier period had."""

    @classmethod
    def of(cls, column: Column, periods: list[Array], times: Array | None) -> Self:
        return cls(
            overall=Distribution.of(column),
            periods=[Distribution.of(column.take(rows)) for rows in periods],
            follows_time=_follows_time(column, times),
            turnover=_turnover(column, periods) if column.value_type == "category" else 0,
        )


def _follows_time(column: Column, times: Array | None) -> bool:
    if column.is_target or column.value_type == "text":
        return False
    if column.value_type == "date":
        return True
    if CALENDAR_NAME.search(column.name) and len(set(column.filled.tolist())) <= MAX_CALENDAR_VALUES:
        return True
    if times is None:
        return False
    in_order = column.take(np.argsort(times, kind="stable")).filled
    if len(in_order) < MIN_PERIOD_ROWS:
        return False
    if np.count_nonzero(in_order[1:] != in_order[:-1]) <= 2 * MAX_PERIODS and Distribution.of(column).shares:
        return max(Distribution.of(column).shares.values()) < 0.95
    return column.is_numeric and bool((in_order[1:] >= in_order[:-1]).all())


def _turnover(column: Column, periods: list[Array]) -> float:
    seen, shares = set(column.values[periods[0]].tolist()), [0.0]
    for rows in periods[1:]:
        values = column.values[rows].tolist()
        shares.append(sum(value not in seen for value in values) / len(values))
        seen.update(values)
    # The share of values that occur once estimates how often the next row brings a new one.
    shares.append(list(Counter(column.values.tolist()).values()).count(1) / len(column.values))
    return round(max(shares), 5)


class Score(BaseModel):
    """How well a model predicts some rows."""

    error: float
    error_se: float
    naive_error: float
    skill: float
    """It is 1 for perfect predictions and 0 for unrelated ones. Unlike the error, seasons and growth hardly move it."""
    skill_se: float
    parts: dict[str, tuple[float, float]] = {}
    """The skill and its standard error for each class or attribute."""
    level: tuple[float, float] | None = None
    """For a positive number, the mean of the labels and that of the predictions."""


class Profile(BaseModel):
    rows: int
    """All the rows with a target, of which the distributions may describe a sample."""
    unlabelled_rows: int = 0
    pending_rows: int = 0
    relabelled_share: float = 0
    """Of the rows that the version before also had, the share whose label had changed."""
    times: list[float] = []
    """The percentiles of the rows' times, from the first to the last."""
    columns: dict[str, ColumnProfile]
    predictions: dict[str, Distribution] = {}
    score: Score | None = None
    """On the held-out rows."""
    leaks: list[str] = []
    """The columns that explained nearly all of the target."""

    def files(self) -> Files:
        return {PROFILE: self.model_dump_json(exclude_defaults=True).encode()}

    @classmethod
    def from_files(cls, files: Files) -> Self | None:
        return cls.model_validate_json(files[PROFILE]) if PROFILE in files else None


def profile_columns(columns: list[Column], times: Array | None, is_new: Array) -> dict[str, ColumnProfile]:
    """The rows that are new in this version form the last periods, so that the next data is compared with them."""
    batches = [rows for rows in (np.flatnonzero(~is_new), np.flatnonzero(is_new)) if len(rows)]
    if min(map(len, batches)) < 4 * MIN_VALUE_ROWS:
        batches = [np.arange(len(is_new))]
    periods = batches
    if times is not None:
        size = max(MIN_PERIOD_ROWS, len(times) / MAX_PERIODS)
        periods = [rows[some] for rows in batches for some in periods_of(times[rows], max(1, int(len(rows) / size)))]
    return {column.name: ColumnProfile.of(column, periods, times) for column in columns}
