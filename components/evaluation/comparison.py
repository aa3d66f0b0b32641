"""Is one loss lower than another on the same rows, by more than chance?"""

from typing import NamedTuple

import numpy as np

from modelyard.model import Loss
from modelyard.tables.table import Array

BUCKETS = 40
CONFIDENCE = 0.95


class Comparison(NamedTuple):
    loss: float
    rival_loss: float
    margin: float
    """How far the difference between the two could be off, at one-sided `CONFIDENCE`."""

    @property
    def gain(self) -> float:
        """The share of the rival's loss that is saved."""
        return 1 - self.loss / self.rival_loss if self.rival_loss else -float(self.loss > 0)

    @property
    def better(self) -> bool:
        return self.loss < self.rival_loss

    @property
    def clearly_better(self) -> bool:
        return self.loss + self.margin < self.rival_loss

    @property
    def clearly_worse(self) -> bool:
        return self.loss - self.margin > self.rival_loss


def compare(loss: Loss, rival_loss: Loss, units: Array) -> Comparison:
    """A paired jackknife that leaves out whole units, so it suits any metric and rows that come in groups."""
    from scipy.special import stdtrit

    everything = np.arange(len(units))
    buckets = np.unique(units, return_inverse=True)[1] % BUCKETS
    count = int(buckets.max()) + 1
    margin = np.inf
    if count > 1:
        kept = (everything[buckets != bucket] for bucket in range(count))
        gaps = [loss(rows) - rival_loss(rows) for rows in kept]
        margin = stdtrit(count - 1, CONFIDENCE) * np.sqrt((count - 1) * np.var(gaps))
    return Comparison(loss(everything), rival_loss(everything), float(margin))
