"""Free text as weighted terms: words where there are spaces, and pairs of characters in Japanese."""

import re
import unicodedata
from array import array
from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np

from modelyard.components.features.hashing import distinct
from modelyard.tables.table import Array

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
MAX_CHARACTERS = 5000

_WORD = re.compile(rf"[^\W_{CJK}]+|[\u3400-\u9fff]")
_ASCII_BREAKS = {code: " " for code in range(128) if not chr(code).isalnum()}
_CHARACTER_PAIR = re.compile(rf"(?=([{CJK}]{{2}}))")


def terms(text: str | None) -> list[str]:
    plain = unicodedata.normalize("NFKC", (text or "")[:MAX_CHARACTERS]).casefold()
    if plain.isascii():  # The same words as the pattern finds, several times as quickly.
        return plain.translate(_ASCII_BREAKS).split()
    return _WORD.findall(plain) + _CHARACTER_PAIR.findall(plain)


def term_weights(
    texts: Sequence[str | None], positions: Mapping[str, int], rarity: Array
) -> tuple[Array, Array, Array]:
    """A sparse TF-IDF matrix with rows of unit length, as (row, term, weight) triples. A term counts once a text."""
    found, sizes = array("q"), []
    for words in map(terms, texts):
        found.fromlist(list(map(positions.get, words, repeat(-1))))
        sizes.append(len(words))
    cells = distinct(np.repeat(np.arange(len(texts)) << 32, sizes) | np.asarray(found))
    cells = cells[np.searchsorted(cells, 0) :]  # Every unknown term has become -1.
    rows, columns = cells >> 32, cells & 0xFFFFFFFF
    weights = rarity[columns]
    return rows, columns, weights / np.sqrt(np.bincount(rows, weights**2, len(texts)))[rows]
