"""Free text as weighted terms: words where there are spaces, and pairs of characters in Japanese."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from modelyard.tables.table import Array

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
MAX_CHARACTERS = 5000

_WORD = re.compile(rf"[^\W_{CJK}]+|[\u3400-\u9fff]")
_ASCII_BREAKS = {code: " " for code in range(128) if not chr(code).isalnum()}
_CHARACTER_PAIR = re.compile(rf"(?=([{CJK}]{{2}}))")


def terms(text: str | None) -> set[str]:
    plain = unicodedata.normalize("NFKC", (text or "")[:MAX_CHARACTERS]).casefold()
    if plain.isascii():  # The same words as the pattern finds, several times as quickly.
        return set(plain.translate(_ASCII_BREAKS).split())
    return {*_WORD.findall(plain), *_CHARACTER_PAIR.findall(plain)}


def term_weights(
    documents: Sequence[set[str]], positions: Mapping[str, int], rarity: Array
) -> tuple[Array, Array, Array]:
    """A sparse TF-IDF matrix with rows of unit length, as (row, term, weight) triples."""
    known = [sorted(map(positions.__getitem__, positions.keys() & document)) for document in documents]
    rows = np.repeat(np.arange(len(known)), [len(found) for found in known])
    columns = np.fromiter(chain.from_iterable(known), np.int64, len(rows))
    weights = rarity[columns]
    return rows, columns, weights / np.sqrt(np.bincount(rows, weights**2, len(known)))[rows]
