"""What a numeric target looks like, as the few figures that the task is told from."""

from typing import NamedTuple, Self

import numpy as np

from modelyard.tables.table import Array


class TargetShape(NamedTuple):
    rows: float
    distinct: float
    distinct_share: float
    whole: float
    least: float
    density: float
    """The share of the evenly spaced grid from least to most that occurs: 1 when there are no gaps."""
    skew: float
    evenness: float
    """Entropy, as a share of what equally frequent values would have."""
    rare_share: float
    """Of the distinct values, those seen at most twice."""
    thin_ends: float
    """How frequent the rarer end value is, against the average value."""
    smoothness: float
    """The correlation between the frequencies of neighbouring values. Codes for classes have none."""
    slope: float
    """The correlation between a value's rank and its frequency."""

    @classmethod
    def of(cls, values: Array, counts: Array) -> Self:
        """From the sorted distinct `values` and how often each occurs."""
        rows, distinct, frequency = counts.sum(), len(values), np.log(counts)
        shares, scaled = counts / rows, (values - values[0]) / np.ptp(values)
        centred = scaled - shares @ scaled
        return cls(
            rows=float(rows),
            distinct=distinct,
            distinct_share=distinct / rows,
            whole=float((values == values.round()).all()),
            least=float(values[0].clip(-1, 3)),
            density=float((distinct - 1) * np.diff(scaled).min()),
            skew=float(shares @ centred**3 / (shares @ centred**2) ** 1.5),
            evenness=float(-(shares @ np.log(shares)) / np.log(distinct)),
            rare_share=float((counts <= 2).mean()),
            thin_ends=float(min(counts[0], counts[-1]) / counts.mean()),
            smoothness=_correlation(frequency[1:], frequency[:-1]),
            slope=_correlation(np.arange(distinct), frequency),
        )

    @property
    def is_count(self) -> bool:
        """Whole numbers that start at 0 or 1 and thin out upward."""
        return bool(self.whole and self.least in (0, 1) and self.distinct > 2 and self.skew > 0.5 and self.slope < -0.6)


def _correlation(one: Array, other: Array) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if min(one.std(), other.std()) > 1e-9 else 0.0
