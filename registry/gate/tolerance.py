"""The gate's statistical test: can it be ruled out that the new version is worse by more than a tolerance?"""

from typing import NamedTuple

from modelyard.components.evaluation.comparison import Comparison

ONE_SIDE = 0.975
"""Of a two-sided 95% interval."""
USUAL_TOLERANCE, WIDEST_TOLERANCE = 0.01, 0.25
SMOOTH_WIDENING = 1.04
"""Over the root of the number of groups: 1.9% for 3,000, and 4.2% for 600.

A version that is worse by just the tolerance passes one time in forty, so these lie a little under 2% and 5%.
"""
EQUAL_PASSES = 0.95
"""The tolerance is widened until a version that is just as good would pass this often."""
REFRESH_TOLERANCE, REFRESH_SHARE_OF_LEAD = 0.1, 0.25
"""A refresh may be worse by this share of the champion's loss, but lose no more than this of its lead over naive."""
MAX_REFRESH_LOSS = 1 / 3
"""A refresh that is worse by more than this is refused however wide the interval is."""


class Test(NamedTuple):
    """Each figure is a share of the model's `tolerance_scale`, and positive where the new version is worse."""

    low: float
    high: float
    tolerance: float
    is_blunt: bool
    """Whether the rows are too few for this tolerance, so that a failure may just be chance."""
    passes: bool


def widest_tolerance(units: int, counts_errors: bool) -> float:
    """Answers that are worse also differ more, which would buy them a wider tolerance if the table's size set no limit.

    A count of errors is so much noisier that under this limit no retrain would pass.
    """
    return (
        WIDEST_TOLERANCE if counts_errors else min(max(USUAL_TOLERANCE, SMOOTH_WIDENING / units**0.5), WIDEST_TOLERANCE)
    )


def within_tolerance(paired: Comparison, widest: float, given: float | None = None, scale: float | None = None) -> Test:
    scale = max(scale or paired.rival_loss, 1e-12)
    worse, margin = (paired.loss - paired.rival_loss) / scale, paired.margin(ONE_SIDE) / scale
    luck = paired.margin(EQUAL_PASSES) / scale
    tolerance = min(max(USUAL_TOLERANCE, margin + luck), widest) if given is None else given
    return Test(worse - margin, worse + margin, tolerance, is_blunt=worse <= luck, passes=worse + margin <= tolerance)


def refresh_within_tolerance(paired: Comparison, naive_loss: float, widest: float, scale: float) -> Test:
    """For the champion's own job on later rows, which passes unless it is shown to be worse.

    Two sound models can differ by a fifth on one short period, according to how its days resemble the last ones
    that each learned. That says little about the next period, for which the newer model is the better guess.
    """
    usual, scale = within_tolerance(paired, widest, None, scale), max(scale, 1e-12)
    lead = (naive_loss - paired.rival_loss) / scale
    tolerance = max(usual.tolerance, min(REFRESH_TOLERANCE, REFRESH_SHARE_OF_LEAD * lead))
    worse = (paired.loss - paired.rival_loss) / scale
    return Test(
        usual.low, usual.high, tolerance, is_blunt=False, passes=usual.low <= tolerance and worse <= MAX_REFRESH_LOSS
    )


def is_clearly_worse(paired: Comparison, allowance: float, tests: int) -> bool:
    """For one of several `tests`, which together raise a false alarm no more often than one would."""
    return paired.loss - paired.margin(1 - (1 - ONE_SIDE) / tests) > paired.rival_loss + allowance
