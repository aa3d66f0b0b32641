"""Texts as hashed terms: character n-grams, words and model codes. Saved indexes hold these hashes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelyard.components.features.hashing import distinct, mixed
from modelyard.tables.table import Array

NGRAM, WORD, NUMBER, CODE = SORTS = range(4)
"""A number is a word with digits in it. A code is an n-gram with digits, which survives being split by spaces."""
HASH_BITS = 30
_BY_PLACE = mixed(np.arange(256)) | np.uint64(1)


class Terms(NamedTuple):
    """Each text's distinct terms, in order. A term's top bits are its sort."""

    rows: Array
    terms: Array


def sort_of(terms: Array) -> Array:
    return np.asarray(terms >> HASH_BITS)


def title_terms(titles: Sequence[str]) -> Terms:
    points, rows, is_kept = _characters(titles)
    is_digit, is_cjk = (points >= ord("0")) & (points <= ord("9")), points >= 0x3040
    letters = is_kept * (1 + is_digit + 2 * is_cjk)
    keys = [*_words(points, rows, letters, is_digit), *_words(points, rows, is_kept & ~is_cjk, is_digit)]
    # Spaces and punctuation are skipped, since shops split codes at will.
    points, rows, is_digit, is_cjk = points[is_kept], rows[is_kept], is_digit[is_kept], is_cjk[is_kept]
    keys += [_keys(*_ngrams(points, rows, size)[:2], NGRAM) for size in (2, 3)]
    digits, others = (np.concatenate([[0], np.cumsum(marks)]) for marks in (is_digit, is_cjk))
    for size in (4, 6):
        owners, hashes, starts = _ngrams(points, rows, size)
        is_code = (digits[starts + size] > digits[starts]) & (others[starts + size] == others[starts])
        keys.append(_keys(owners[is_code], hashes[is_code], CODE))
    return _terms(np.concatenate(keys))


def summary_terms(summaries: Sequence[str]) -> Terms:
    """Summaries are long, and a fixed quarter of their n-grams tells nearly as much as all."""
    points, rows, is_kept = _characters(summaries)
    owners, hashes, _ = _ngrams(points[is_kept], rows[is_kept], 5)
    is_sampled = (hashes >> 32) & 3 == 0
    return _terms(_keys(owners[is_sampled], hashes[is_sampled], NGRAM))


def _characters(texts: Sequence[str]) -> tuple[Array, Array, Array]:
    """The code points of all texts with a space after each, their texts' rows, and which are letters or digits."""
    points = np.frombuffer(" ".join([*texts, ""]).encode("utf-32-le"), np.uint32)
    rows = np.repeat(np.arange(len(texts)), [len(text) + 1 for text in texts])
    # The vowels of Thai and Hindi are marks rather than letters, and an S24+ is no S24.
    is_letter = np.strings.isalnum(points.view("U1")) | ((points >= 0x900) & (points < 0x1100)) | (points == ord("+"))
    return points.astype(np.uint64), rows, is_letter


def _ngrams(points: Array, rows: Array, size: int) -> tuple[Array, Array, Array]:
    """Each one's row, hash and start."""
    count = max(0, len(points) - size + 1)
    hashes = sum(points[place : place + count] * _BY_PLACE[place] for place in range(size))
    starts = np.flatnonzero(rows[:count] == rows[size - 1 :])
    return rows[starts], np.asarray(hashes)[starts], starts


def _words(points: Array, rows: Array, classes: Array, is_digit: Array) -> list[Array]:
    """Runs of characters of one class other than 0. Japanese, which is class 3 and has no spaces, is cut into pairs."""
    if not len(points):
        return []
    is_start, places = np.concatenate([[True], classes[1:] != classes[:-1]]), np.arange(len(points))
    places -= np.maximum.accumulate(places * is_start)
    places &= np.where(classes == 3, 1, len(_BY_PLACE) - 1)
    starts = np.flatnonzero(places == 0)
    hashes, has_digit = np.add.reduceat(points * _BY_PLACE[-1 - places], starts), np.maximum.reduceat(is_digit, starts)
    return [_keys(rows[starts], hashes, np.where(has_digit, NUMBER, WORD))[classes[starts] > 0]]


def _keys(rows: Array, hashes: Array, sorts: Array | int) -> Array:
    return np.asarray(rows << 32 | sorts << HASH_BITS | (hashes >> 64 - HASH_BITS).view(np.int64))


def _terms(keys: Array) -> Terms:
    keys = distinct(keys)
    return Terms(keys >> 32, keys & 0xFFFFFFFF)
