"""The figures behind the reports, computed apart from their rendering."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from modelyard.tables.table import Array


class Curve(NamedTuple):
    x: Array
    y: Array
    area: float


def _running_totals(amounts: Array, scores: Array) -> tuple[Array, Array]:
    """Rows and `amounts` summed from the highest score down. Tied scores make one step, so file order cannot help."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    return ends + 1, np.cumsum(amounts[order], dtype=np.float64)[ends]


def _from_origin(x: Array, y: Array) -> Curve:
    x, y = np.append(0, x / (x[-1] or 1)), np.append(0, y / (y[-1] or 1))
    return Curve(x, y, float(np.trapezoid(y, x)))


def roc_curve(truth: Array, scores: Array) -> Curve:
    rows, hits = _running_totals(truth, scores)
    return _from_origin(rows - hits, hits)


def precision_recall_curve(truth: Array, scores: Array) -> Curve:
    """Its area is the average precision."""
    rows, hits = _running_totals(truth, scores)
    recall, precision = hits / (hits[-1] or 1), hits / rows
    return Curve(recall, precision, float(np.diff(recall, prepend=0) @ precision))


def gain_curve(amounts: Array, scores: Array) -> Curve:
    """The share of the total held by the top share of rows."""
    return _from_origin(*_running_totals(amounts, scores))


def calibration_curve(truth: Array, chances: Array) -> Curve:
    """Said and observed rates in bins of equal size. Its area is the mean gap between the two."""
    count = int(np.clip(len(truth) // 50, 3, 10))
    _, bins = np.unique(
        np.searchsorted(np.quantile(chances, np.arange(1, count) / count), chances), return_inverse=True
    )
    sizes = np.bincount(bins)
    said, observed = np.bincount(bins, chances) / sizes, np.bincount(bins, truth) / sizes
    return Curve(said, observed, float(np.average(abs(said - observed), weights=sizes)))


def rank_correlation(one: Array, other: Array) -> Callable[[Array], float]:
    """Spearman's correlation on the rows at the given positions. It is 0 where either side is constant."""

    def ranks(values: Array) -> Array:
        _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
        return np.asarray((np.cumsum(counts) - counts / 2)[position])

    ranked = np.array([ranks(one), ranks(other)])

    def correlation(rows: Array) -> float:
        x, y = ranked[:, rows] - ranked[:, rows].mean(axis=1, keepdims=True)
        return float(x @ y / (np.sqrt((x @ x) * (y @ y)) or 1))

    return correlation


def cross_table(rows: Array, columns: Array, shape: tuple[int, int]) -> Array:
    """How often each pair of indexes occurs: a confusion matrix, for one."""
    return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)


def deciles(scores: Array) -> Array:
    """Each row's tenth, 0 being the highest scores. Ties fall at random, not in file order."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), -scores))
    return np.argsort(order) * 10 // len(scores)
