"""From the ranker's scores to each record's best candidates."""

from typing import NamedTuple

import numpy as np

from modelyard.components.learners.graph_runner import Graph, in_chunks
from modelyard.components.linker.candidates import Candidates
from modelyard.tables.table import Array

SHOWN = 3


class Ranked(NamedTuple):
    masters: Array
    """(records, 3) positions, best first; -1 where there are fewer candidates."""
    confidences: Array
    none: Array
    """The chance that the record belongs to none of its candidates."""


def chances_among(scores: Array, records: Array) -> Array:
    """A softmax over each record's candidates and "none of these", whose score is 0."""
    odds = np.exp(scores, dtype=np.float64)
    return np.asarray(odds / (1 + np.bincount(records, odds))[records])


def rank(ranker: Graph, candidates: Candidates, count: int) -> Ranked:
    masters, confidences = np.full((count, SHOWN), -1), np.zeros((count, SHOWN))
    records = candidates.records
    if not len(records):
        return Ranked(masters, confidences, np.ones(count))
    chances = chances_among(in_chunks(ranker, candidates.matrix())[:, 0], records)
    order = np.lexsort((-chances, records))
    places = np.arange(len(records)) - np.searchsorted(records, records)
    shown = places < SHOWN
    masters[records[shown], places[shown]] = candidates.masters[order][shown]
    confidences[records[shown], places[shown]] = chances[order][shown]
    return Ranked(masters, confidences, (1 - np.bincount(records, chances, count)).clip(0))
