"""Find alike texts by their character n-grams."""

from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from modelyard.components.features.keys import mixed
from modelyard.process import cores
from modelyard.tables.table import Array

Aspect = Literal["title", "code", "summary"]
SIZES: dict[Aspect, tuple[int, ...]] = {"title": (2, 3), "code": (4, 6), "summary": (5,)}
BITS = 22
COMMON_SHARE, COMMON_COUNT = 0.01, 300
"""N-grams in more texts than both of these are not searched by: they cost most of the time and tell little."""


def _ngrams(texts: pl.Series, aspect: Aspect) -> csr_matrix:
    """Which hashed n-grams each text has. Spaces and punctuation are skipped, since shops split codes at will."""
    squeezed = texts.str.replace_all(r"[^\p{L}\p{N}]", "") + "\0"
    squeezed = "^" + squeezed if aspect == "title" else squeezed  # So that one character makes a pair.
    points = np.frombuffer("".join(squeezed.to_list()).encode("utf-32-le"), np.uint32).astype(np.uint64)
    owners = np.repeat(np.arange(len(texts), dtype=np.int32), squeezed.str.len_chars().to_numpy())
    allowed = (points > 0) & (points < 128) if aspect == "code" else points > 0
    digits = (points >= ord("0")) & (points <= ord("9"))
    rows, columns = [], []
    rolling, whole, has_digit = points, allowed, digits
    for size in range(2, max(SIZES[aspect]) + 1):
        rolling = rolling[:-1] * np.uint64(1_000_003) + points[size - 1 :]
        whole, has_digit = whole[:-1] & allowed[size - 1 :], has_digit[:-1] | digits[size - 1 :]
        if size in SIZES[aspect]:
            kept = np.flatnonzero(whole & has_digit if aspect == "code" else whole)
            hashes = mixed(rolling[kept])
            # Summaries are long, and a fixed third of their n-grams tells nearly as much.
            sampled = hashes % np.uint64(3 if aspect == "summary" else 1) == 0
            rows.append(owners[kept[sampled]])
            columns.append((hashes[sampled] >> np.uint64(64 - BITS)).astype(np.int32))
    row, column = np.concatenate(rows), np.concatenate(columns)
    return csr_matrix((np.ones(len(row), np.float32), (row, column)), shape=(len(texts), 2**BITS))


class Hits(NamedTuple):
    """Sorted by query, and then with the best first."""

    queries: Array
    masters: Array
    cosines: Array


class Search(NamedTuple):
    ngrams: Array
    """Sorted. They and `rarity` end with an entry that stands for all unseen n-grams."""
    rarity: Array
    starts: Array
    texts: Array
    weights: Array
    """With `starts` and `texts`, the sparse (n-grams, texts) matrix."""
    masters: Array
    """Of each text."""

    @classmethod
    def of(cls, texts: pl.Series, masters: Array, aspect: Aspect) -> Self:
        found = _ngrams(texts, aspect)
        counts = np.bincount(found.indices, minlength=2**BITS + 1)
        ngrams = np.append(np.flatnonzero(counts), 2**BITS).astype(np.int32)
        rarity = np.log((len(texts) + 2) / counts[ngrams].clip(1)).astype(np.float32)
        vectors = _vectors(found, np.cumsum(counts > 0)[found.indices] - 1, rarity)
        vectors.data[counts[found.indices] > max(COMMON_COUNT, COMMON_SHARE * len(texts))] = 0
        vectors.eliminate_zeros()
        by_ngram = vectors.T.tocsr()
        return cls(ngrams, rarity, by_ngram.indptr, by_ngram.indices, by_ngram.data, masters)

    def nearest(self, texts: pl.Series, aspect: Aspect, count: int) -> Hits:
        """For each text, the masters of its `count` nearest texts, each with its best cosine."""
        found = _ngrams(texts, aspect)
        positions = np.searchsorted(self.ngrams, found.indices)
        positions[self.ngrams[positions] != found.indices] = len(self.ngrams) - 1
        by_ngram = csr_matrix((self.weights, self.texts, self.starts), shape=(len(self.ngrams), len(self.masters)))
        threads = cores() if len(texts) > 100 else None
        top = sp_matmul_topn(_vectors(found, positions, self.rarity), by_ngram, count, n_threads=threads).tocoo()
        masters = self.masters[top.col].astype(np.int64)
        order = np.lexsort((-masters, -top.data, top.row))
        queries, masters = top.row[order].astype(np.int64), masters[order]
        best = np.sort(np.unique(queries << 32 | masters, return_index=True)[1])
        return Hits(queries[best], masters[best], top.data[order][best])


def _vectors(found: csr_matrix, positions: Array, rarity: Array) -> csr_matrix:
    """TF-IDF rows of unit length, over the known n-grams."""
    weights, rows = rarity[positions], np.repeat(np.arange(found.shape[0]), np.diff(found.indptr))
    weights = (weights / np.sqrt(np.bincount(rows, weights**2))[rows]).astype(np.float32)
    return csr_matrix((weights, positions.astype(np.int32), found.indptr), shape=(found.shape[0], len(rarity)))
