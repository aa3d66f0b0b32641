"""Is one loss lower than another on the same rows, by more than chance?"""

from typing import NamedTuple

import numpy as np

from modelyard.model import Loss
from modelyard.tables.table import Array

BUCKETS, FEWER_BUCKETS, MANY_ROWS = 100, 20, 30_000
"""Each bucket costs a pass over the rows, and on many rows the margin is small however roughly it is known."""
CONFIDENCE = 0.95


class Comparison(NamedTuple):
    loss: float
    rival_loss: float
    error: float
    """The standard error of the difference between the two."""
    freedom: int

    def margin(self, confidence: float = CONFIDENCE) -> float:
        """How far the difference could be off in one direction."""
        from scipy.special import stdtrit

        return float(stdtrit(self.freedom, confidence) * self.error) if self.freedom else np.inf

    @property
    def gain(self) -> float:
        """The share of the rival's loss that is saved."""
        return 1 - self.loss / self.rival_loss if self.rival_loss else -float(self.loss > 0)

    @property
    def better(self) -> bool:
        return self.loss < self.rival_loss

    @property
    def clearly_better(self) -> bool:
        return self.loss + self.margin() < self.rival_loss

    @property
    def clearly_worse(self) -> bool:
        return self.loss - self.margin() > self.rival_loss


def compare(loss: Loss, rival_loss: Loss, units: Array, rows: Array | None = None) -> Comparison:
    """A paired jackknife that leaves out whole units, so it suits any metric and rows that come in groups."""
    rows = np.arange(len(units)) if rows is None else rows
    buckets = np.unique(units[rows], return_inverse=True)[1] % (BUCKETS if len(rows) < MANY_ROWS else FEWER_BUCKETS)
    freedom, error = int(buckets.max()), np.inf
    if freedom:
        kept = (rows[buckets != bucket] for bucket in range(freedom + 1))
        error = np.sqrt(freedom * np.var([loss(rest) - rival_loss(rest) for rest in kept]))
    return Comparison(loss(rows), rival_loss(rows), float(error), freedom)
