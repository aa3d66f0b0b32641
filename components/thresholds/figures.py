"""The figures of a quantity report, from actual and predicted values alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelyard.components.evaluation.comparison import Comparison, compare
from modelyard.components.evaluation.curves import Question, questions
from modelyard.components.evaluation.metrics import Curve, cross_table, deciles, gain_curve
from modelyard.components.thresholds.ranges import range_indexes
from modelyard.tables.table import Array

TOP = 0.25


@dataclass(frozen=True)
class Figures:
    thresholds: list[str]
    names: list[str]
    """Of the ranges."""
    amounts: Array
    predicted: Array
    """Each row's range, by position."""
    scores: Array
    """What the rows are ranked by."""
    chances: Array | None
    base_rates: Array
    """The naive guess's chance for each threshold."""
    units: Array

    @cached_property
    def actual(self) -> Array:
        return range_indexes(self.amounts, [float(threshold) for threshold in self.thresholds])

    def _reached(self, ranges: Array) -> Array:
        return np.asarray((ranges[:, None] > np.arange(len(self.thresholds))) * 1.0)

    @cached_property
    def comparison(self) -> Comparison:
        """Brier scores. Plain predictions count as certain, and face the best naive guess that is certain too."""
        said, naive = self.chances, self.base_rates
        if said is None:
            said, naive = self._reached(self.predicted), (naive >= 0.5) * 1.0
        ours, theirs = (((chances - self._reached(self.actual)) ** 2).mean(axis=1) for chances in (said, naive))
        return compare(lambda rows: float(ours[rows].mean()), lambda rows: float(theirs[rows].mean()), self.units)

    @property
    def commonest(self) -> int:
        return int((-np.diff([1, *self.base_rates, 0])).argmax())

    def within(self, ranges: int, naive: bool = False) -> float:
        """The share of rows that are at most this many ranges off."""
        return float((abs(self.actual - (self.commonest if naive else self.predicted)) <= ranges).mean())

    @cached_property
    def confusion(self) -> Array:
        return cross_table(self.actual, self.predicted, (len(self.names), len(self.names)))

    @cached_property
    def gain(self) -> Curve:
        return gain_curve(self.amounts.clip(0), self.scores)

    @property
    def best_gain(self) -> Curve:
        return gain_curve(self.amounts.clip(0), self.amounts)

    @property
    def top_share(self) -> float:
        return float(np.interp(TOP, self.gain.x, self.gain.y))

    @cached_property
    def by_decile(self) -> Array:
        counts = cross_table(deciles(self.scores), self.actual, (10, len(self.names)))
        return np.asarray(counts / counts.sum(axis=1, keepdims=True).clip(1))

    @cached_property
    def questions(self) -> list[Question]:
        scores = np.tile(self.scores[:, None], len(self.thresholds)) if self.chances is None else self.chances
        return questions(self.thresholds, self._reached(self.actual), scores, are_chances=self.chances is not None)

    @property
    def metrics(self) -> dict[str, float]:
        overall = {
            "brier": self.comparison.loss,
            "naive_brier": self.comparison.rival_loss,
            "gain_over_naive": self.comparison.gain,
            "exact_range": self.within(0),
            "within_one_range": self.within(1),
            "top_quarter_share": self.top_share,
        }
        return overall | {
            f"roc_auc_ge_{float(question.name):g}".replace("+", ""): question.roc.area for question in self.questions
        }
