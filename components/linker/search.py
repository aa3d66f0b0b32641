"""Find the masters of alike texts. A term counts by how rare it is, and by how well a master's texts agree on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from modelyard.components.features.hashing import distinct
from modelyard.components.linker.terms import NUMBER, SORTS, WORD, Terms, sort_of
from modelyard.process import cores
from modelyard.tables.table import Array

COMMON_SHARE, COMMON_COUNT = 0.01, 300
"""Terms in more texts than both of these are not searched by: they cost most of the time and tell little."""
PRIOR_TEXTS = 2
UNSEEN = 2**32
FEW_QUERIES = 100


class Hits(NamedTuple):
    """Sorted by query, and then with the best first."""

    queries: Array
    masters: Array
    cosines: Array


@dataclass(frozen=True)
class Search:
    terms: Array
    """Sorted. They and `weights` end with an entry that stands for all unseen terms."""
    weights: Array
    starts: Array
    texts: Array
    values: Array
    """With `starts` and `texts`, the sparse (terms, texts) matrix."""
    masters: Array
    """Of each text."""

    @classmethod
    def of(cls, found: Terms, masters: Array) -> Self:
        terms, places, counts = np.unique(np.append(found.terms, UNSEEN), return_inverse=True, return_counts=True)
        rarity, places = np.log((len(masters) + 2) / counts), places[:-1]
        weights = (rarity * _loyalty(places, masters, found.rows, len(terms))).astype(np.float32)
        is_rare = counts[places] <= max(COMMON_COUNT, COMMON_SHARE * len(masters))
        cells = _unit_rows(found, weights[places])[is_rare], (places[is_rare], found.rows[is_rare])
        by_term = csr_matrix(cells, shape=(len(terms), len(masters)))
        return cls(terms, weights, by_term.indptr, by_term.indices, by_term.data, masters)

    @cached_property
    def _by_term(self) -> csr_matrix:
        return csr_matrix((self.values, self.texts, self.starts), shape=(len(self.terms), len(self.masters)))

    def places(self, terms: Array) -> Array:
        places = np.searchsorted(self.terms, terms)
        return np.where(self.terms[places] == terms, places, len(self.terms) - 1)

    def nearest(self, found: Terms, places: Array, count: int, most: int) -> Hits:
        """For each of `count` texts, the masters of its `most` nearest texts, each with its best cosine."""
        starts = np.searchsorted(found.rows, np.arange(count + 1)).astype(np.int32)
        cells = _unit_rows(found, self.weights[places]), places.astype(np.int32), starts
        asked = csr_matrix(cells, shape=(count, len(self.terms)))
        top = sp_matmul_topn(asked, self._by_term, most, n_threads=cores() if count > FEW_QUERIES else None)
        queries, masters = np.repeat(np.arange(count), np.diff(top.indptr)), self.masters[top.indices].astype(np.int64)
        order = np.lexsort((-top.indices, -top.data, queries))  # Of equals, the latest text comes first.
        queries, masters = queries[order], masters[order]
        best = np.sort(np.unique(queries << 32 | masters + 1, return_index=True)[1])
        return Hits(queries[best], masters[best], top.data[order][best])


def _loyalty(places: Array, masters: Array, rows: Array, term_count: int) -> Array:
    """For each term, the chance that a master's text has it, given that another of its texts does.

    It is high for a model code or a programme's name, and low for a shop's boilerplate or this week's guest.
    """
    _, owners, sizes = np.unique(masters, return_inverse=True, return_counts=True)
    keys = np.sort(owners[rows] << 32 | places)
    pairs = distinct(keys)
    counts, others, terms = (
        np.diff(np.searchsorted(keys, pairs), append=len(keys)),
        sizes[pairs >> 32] - 1,
        pairs % UNSEEN,
    )
    tried = np.bincount(terms, counts * (others > 0), term_count)
    kept = np.bincount(terms, counts * (counts - 1) / others.clip(1), term_count)
    return np.asarray((kept + PRIOR_TEXTS * (kept.sum() + 1) / (tried.sum() + 1)) / (tried + PRIOR_TEXTS))


def _unit_rows(found: Terms, weights: Array) -> Array:
    """N-grams, words and codes each have an equal say in a cosine, however many there are of each."""
    sorts = sort_of(found.terms)
    blocks = found.rows * len(SORTS) + np.where(sorts == NUMBER, WORD, sorts)
    weights = weights / np.sqrt(np.bincount(blocks, weights**2))[blocks]
    return np.asarray(weights / np.sqrt(np.bincount(found.rows, weights**2))[found.rows], np.float32)
