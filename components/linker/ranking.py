"""From the ranker's scores to each record's best candidates."""

from typing import NamedTuple

import numpy as np

from modelyard.components.learners.ensemble import Graph, in_chunks, sigmoid
from modelyard.components.linker.candidates import Candidates
from modelyard.tables.table import Array

SHOWN = 3


class Ranked(NamedTuple):
    masters: Array
    """(records, 3) positions, best first; -1 where there are fewer candidates."""
    confidences: Array
    none: Array
    """The chance that the record belongs to none of its candidates."""


def rank(ranker: Graph, candidates: Candidates, count: int) -> Ranked:
    masters, confidences = np.full((count, SHOWN), -1), np.zeros((count, SHOWN))
    records = candidates.records
    if not len(records):
        return Ranked(masters, confidences, np.ones(count))
    chances = sigmoid(in_chunks(ranker, candidates.matrix())[:, 0].astype(np.float64))
    totals = np.bincount(records, chances, count)
    chances /= totals.clip(1)[records]  # At most one candidate is right.
    order = np.lexsort((-chances, records))
    places = np.arange(len(records)) - np.searchsorted(records, records)
    shown = places < SHOWN
    masters[records[shown], places[shown]] = candidates.masters[order][shown]
    confidences[records[shown], places[shown]] = chances[order][shown]
    return Ranked(masters, confidences, (1 - totals).clip(0))
