"""A numeric target as learners see it: standardised, and on a log scale if the recipe says so."""

from typing import NamedTuple

import numpy as np

from modelyard.components.learners.ensemble import Head
from modelyard.tables.table import Array


class Scaled(NamedTuple):
    values: Array
    head: Head
    """Turns a learner's scores back into the target's units."""


def scaled(labels: Array, on_logs: bool) -> Scaled:
    # A tenth of the median keeps zeros, and values near them, from dominating the logarithm.
    lift = float(np.median(labels[labels > 0])) / 10 if on_logs else 0
    values = np.log(labels + lift) if on_logs else labels
    centre, spread = values.mean(), values.std() or 1
    head = Head(link="exp" if on_logs else "identity", scale=[spread], shift=[centre], offset=-lift)
    return Scaled((values - centre) / spread, head)


def unbiased(head: Head, scores: Array, labels: Array) -> Head:
    """The mean of logarithms undershoots the mean, so lift the answers until their total is right."""
    if head.link != "exp":
        return head
    ratio = (labels - head.offset).sum() / (head(scores) - head.offset).sum()
    return head.model_copy(update={"shift": [head.shift[0] + float(np.log(ratio))]})
