"""Thresholds, and the ranges between them."""

import itertools
import math
from typing import Self

import numpy as np
from pydantic import BaseModel

from modelyard.components.thresholds.amounts import Amounts
from modelyard.components.thresholds.job import QuantityJob
from modelyard.tables.table import Array

ROUND_STEPS = ((1, 2, 5), (1, 1.5, 2, 3, 4, 5, 6, 8), tuple(step / 10 for step in range(10, 100)))
PROPOSED, MOST_BANDS = 4, 15
SMALLEST_SHARE = 0.03


def spelled(cut: float) -> str:
    return np.format_float_positional(cut, precision=12, fractional=False, trim="-")


def propose_thresholds(amounts: Amounts) -> list[str]:
    """The bands' lower ends; else the roundest numbers that cut the values into well-filled ranges."""
    values = np.sort(amounts.values[~np.isnan(amounts.values)])
    if amounts.bands:
        lows = sorted({band.low for band in amounts.bands.values() if band.low > values[0]})
        return [spelled(low) for low in (lows if len(lows) <= MOST_BANDS else _spread(values, np.array(lows)))]
    distinct = np.unique(values)
    options = [_spread(values, _round_numbers(values, steps)) for steps in ROUND_STEPS]
    options.append(_spread(values, np.unique(np.quantile(values, np.linspace(0, 1, 41), method="lower"))))
    evenness = [_evenness(values, cuts) for cuts in options]
    # Rounder numbers win unless they split the rows much less evenly.
    cuts = next(cuts for cuts, even in zip(options, evenness, strict=True) if even >= 0.85 * max(evenness))
    return [spelled(cut) for cut in cuts or distinct[1:2]]


def _round_numbers(values: Array, steps: tuple[float, ...]) -> Array:
    top = math.ceil(math.log10(abs(values).max() + 1e-300))
    positive = np.array([float(f"{step}e{power}") for power in range(top - 6, top + 1) for step in steps])
    candidates, whole = [*-positive[::-1], 0.0, *positive], (values == values.round()).all()
    return np.fromiter((number for number in candidates if number.is_integer() or not whole), float)


def _shares(values: Array, cuts: list[float]) -> Array:
    return np.diff(np.searchsorted(values, cuts) / len(values), prepend=0, append=1)


def _evenness(values: Array, cuts: list[float]) -> float:
    shares = _shares(values, cuts)
    return float(-(shares * np.log(shares)).sum())


def _spread(values: Array, candidates: Array) -> list[float]:
    """Add, one at a time, the cut that makes the ranges most even while leaving each well filled."""
    smallest = max(SMALLEST_SHARE, min(10 / len(values), 0.15))
    cuts: list[float] = []
    while len(cuts) < PROPOSED:
        tried = [sorted([*cuts, cut]) for cut in candidates[::-1].tolist()]
        filled = [option for option in tried if _shares(values, option).min() >= smallest]
        if not filled:
            break
        cuts = max(filled, key=lambda option: _evenness(values, option))
    return cuts


def check_thresholds(job: QuantityJob, amounts: Amounts) -> None:
    least, most = np.nanmin(amounts.values), np.nanmax(amounts.values)
    if least == most:
        raise job.error("target", f"Every row has the same {job.target!r}.", "Name a column whose values differ.")
    if not job.thresholds:
        raise job.error("target", "Its bands overlap, so they give no threshold.", "Use bands that follow one another.")
    refuse_split_bands(job, amounts)
    for threshold, cut in zip(job.thresholds, job.cuts, strict=True):
        if cut > most:
            cause = f"No row reaches {threshold}: the largest {job.target!r} is {spelled(most)}."
            raise job.error("thresholds", cause, "Remove that threshold, or lower it.")
        if cut <= least:
            cause = f"Every row reaches {threshold}: the smallest {job.target!r} is {spelled(least)}."
            raise job.error("thresholds", cause, "Remove that threshold, or raise it.")


def refuse_split_bands(job: QuantityJob, amounts: Amounts) -> None:
    for threshold, cut in zip(job.thresholds, job.cuts, strict=True):
        split = [text for text, band in amounts.bands.items() if band.low < cut <= band.high]
        # In "0-10, 10-20" the shared end belongs to the upper band.
        if split and all(band.low != cut for band in amounts.bands.values()):
            fix = f"Use the bands' lower ends, {', '.join(propose_thresholds(amounts))}, or leave `thresholds` out."
            raise job.error("thresholds", f"{threshold} falls inside the band {split[0]!r}.", fix)


def range_indexes(values: Array, cuts: list[float]) -> Array:
    """How many thresholds each value reaches, which is the position of its range."""
    return np.searchsorted(cuts, values, side="right")


def likely_ranges(chances: Array) -> Array:
    """The position of the last threshold whose chance, in the (rows, thresholds) array, is at least one half."""
    return np.asarray((chances >= 0.5).sum(axis=1))


class Ranges(BaseModel):
    names: list[str]
    means: list[float]
    """Of the training values in each range."""

    @classmethod
    def of(cls, amounts: Amounts, thresholds: list[str]) -> Self:
        values, cuts = amounts.values[~np.isnan(amounts.values)], [float(threshold) for threshold in thresholds]
        indexes, edges = range_indexes(values, cuts), [cuts[0], *cuts]
        means = [values[indexes == n].mean() if (indexes == n).any() else edge for n, edge in enumerate(edges)]
        ends = [end for band in amounts.bands.values() for end in band] if amounts.bands else values
        # "Under 5" ends a hair below 5, and counts as whole.
        whole = np.allclose([*ends, *cuts], np.round([*ends, *cuts]), rtol=2e-9, atol=2e-9)
        return cls(names=_names(thresholds, whole, starts_at_zero=values.min() >= 0), means=means)

    def expected(self, chances: Array) -> Array:
        return np.asarray(self.means[0] + (chances * np.diff(self.means)).sum(axis=1))


def _names(thresholds: list[str], whole: bool, starts_at_zero: bool) -> list[str]:
    """The dash is an en dash, which spreadsheets do not take for a date."""

    def between(low: str, high: str) -> str:
        if not whole:
            return f"{low}–<{high}"
        first, last = int(float(low)), int(float(high)) - 1
        return str(first) if first == last else f"{first}–{last}"

    lowest = between("0", thresholds[0]) if whole and starts_at_zero else f"<{thresholds[0]}"
    return [lowest, *itertools.starmap(between, itertools.pairwise(thresholds)), f"{thresholds[-1]}+"]
