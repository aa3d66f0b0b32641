"""Each record's candidate masters: those of alike titles and summaries, and the GRU's choice."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from modelyard.components.features.hashing import distinct
from modelyard.components.linker.evidence import Evidence, as_matrix, past_of_master, word_overlap
from modelyard.components.linker.gru import Gru, Opinion
from modelyard.components.linker.index import Index
from modelyard.components.linker.search import Hits, Search
from modelyard.components.linker.terms import Terms, summary_terms, title_terms
from modelyard.tables.table import Array

NEAREST_TITLES, BY_TITLE = 60, 12
NEAREST_SUMMARIES, BY_SUMMARY = 8, 2
CLOSE = 0.3
"""A candidate's cosine is at least this share of the best."""


class Candidates(NamedTuple):
    records: Array
    """For each pair, in order, its record's position."""
    masters: Array
    evidence: Evidence

    def only(self, kept: Array) -> "Candidates":
        evidence = {name: values[kept] for name, values in self.evidence.items()}
        return Candidates(self.records[kept], self.masters[kept], evidence)

    def matrix(self) -> Array:
        return as_matrix(self.evidence, self.records)


class _Searched(NamedTuple):
    """A column's distinct texts, each searched for once."""

    text_of: Array
    """For each record."""
    terms: Terms
    weights: Array
    hits: Hits

    @classmethod
    def of(cls, column: pl.Series, search: Search, read: Callable[[Sequence[str]], Terms], most: int) -> Self:
        numbers: dict[str, int] = {}
        text_of = np.array([numbers.setdefault(text, len(numbers)) for text in column.to_list()], np.int64)
        places = search.places((found := read(list(numbers))).terms)
        return cls(text_of, found, search.weights[places], search.nearest(found, places, len(numbers), most))

    def shortlisted(self, most: int) -> Array:
        """Each record with its best masters, as one number a pair."""
        queries, masters, cosines = self.hits
        firsts = np.searchsorted(queries, queries)
        ranks = np.arange(len(queries)) - firsts
        is_close = (cosines >= CLOSE * cosines[firsts]) & (ranks < most)
        shortlists = np.full((len(self.text_of), most), -1)
        shortlists[queries[is_close], ranks[is_close]] = masters[is_close]
        rows, ranks = np.nonzero(shortlists[self.text_of] >= 0)
        return np.asarray(rows << 32 | shortlists[self.text_of[rows], ranks])

    def cosines(self, rows: Array, masters: Array) -> Array:
        """Of each pair; 0 for one that the search did not find."""
        keys = np.append(self.hits.queries << 32 | self.hits.masters, np.iinfo(np.int64).max)
        wanted, order = self.text_of[rows] << 32 | masters, np.argsort(keys)
        found = order[np.searchsorted(keys[order], wanted)]
        return np.asarray(np.append(self.hits.cosines, np.float32(0))[found] * (keys[found] == wanted))


def find_candidates(records: pl.DataFrame, index: Index, gru: Gru) -> tuple[Candidates, Opinion]:
    opinion = gru.read(records)
    titles = _Searched.of(records["title"], index.titles, title_terms, NEAREST_TITLES)
    summaries = _Searched.of(records["summary"], index.summaries, summary_terms, NEAREST_SUMMARIES)
    has_text = (records["title"].str.len_bytes() + records["summary"].str.len_bytes()).to_numpy() > 0
    named = np.flatnonzero(has_text & (index.facts["records"][opinion.best] > 0))
    chosen = [named << 32 | opinion.best[named], titles.shortlisted(BY_TITLE), summaries.shortlisted(BY_SUMMARY)]
    pairs = distinct(np.concatenate(chosen))
    rows, masters = pairs >> 32, pairs & 0xFFFFFFFF
    score = gru.scores(opinion.vectors[rows], masters)
    evidence = {
        "gru_score": score,
        "gru_log_chance": score - opinion.log_total[rows],
        "title": titles.cosines(rows, masters),
        "summary": summaries.cosines(rows, masters),
        **past_of_master(records, index, rows, masters),
        **word_overlap(titles.terms, titles.weights, index, titles.text_of[rows], masters),
    }
    return Candidates(rows, masters, evidence), opinion
