"""Names in a shop's texts, such as brands and model codes, and the photos from which each can be told."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.ridge import fit_ridge
from modelyard.tables.table import Array

MOST_TOKENS, LONGEST_NAME = 4000, 4
FEWEST_USES_OF_A_NAME, NAME_PRECISION = 3, 0.85
BRAND = re.compile("brand|maker|manufacturer|vendor|designer|label|ブランド|メーカー", re.IGNORECASE)
BRACKETED = re.compile(r"[【「『\[](.+?)[】」』\]]")
SMALL_WORDS = frozenset(["a", "an", "the", "this", "these", "our", "and", "with", "for", "in", "of", "on", "by"])

Part = str | int
"""A word, or the number of an attribute."""


def with_whole_names(drafts: list[list[Part]]) -> list[list[Part]]:
    """Capitalised words that all but always come together are one name, which is written whole or not at all."""
    for _ in range(LONGEST_NAME - 1):
        used = Counter(part.lower() for draft in drafts for part in draft if isinstance(part, str))
        neighbours = [[_pair(one, other) for one, other in pairwise(draft)] for draft in drafts]
        counts = Counter(pair for pairs in neighbours for pair in pairs if pair)
        tight = {
            pair
            for pair, count in counts.items()
            if count >= max(FEWEST_USES_OF_A_NAME, 0.8 * min(map(used.__getitem__, pair)))
        }
        merged = []
        for draft in drafts:
            merged.append(draft[:1])
            for part in draft[1:]:
                merged[-1] += [f"{merged[-1].pop()} {part}"] if _pair(merged[-1][-1], part) in tight else [part]
        drafts = merged
    return drafts


def _pair(one: Part, other: Part) -> tuple[str, str] | None:
    if isinstance(one, str) and isinstance(other, str) and one[0].isupper() and not tokens.JAPANESE.search(one + other):
        return one.lower(), other.lower()
    return None


def names_in(texts: list[str], drafts: list[list[Part]]) -> set[str]:
    """Words that are written like a name: with a capital or a digit, as a proper noun, in brackets, or at the start."""
    used = Counter(part for draft in drafts for part in draft if isinstance(part, str) and tokens.stem(part))
    leading = Counter(word for text in texts if " " in text.strip() for word in tokens.words(text.split()[0]))
    leading += Counter(word for text in texts for inner in BRACKETED.findall(text) for word in tokens.words(inner))
    before_values = (draft[0] for draft in drafts if any(isinstance(part, int) for part in draft[1:]))
    leading += Counter(first for first in before_values if isinstance(first, str) and tokens.KATAKANA.fullmatch(first))
    has_capitals = sum(text != text.lower() for text in texts) > len(texts) / 10

    def is_name(word: str) -> bool:
        if tokens.JAPANESE.search(word):
            return 2 * leading[word] > used[word] or tokens.is_proper_noun(word)
        is_capitalised = word != word.lower() and used[word.lower()] < used[word]
        return word.lower() not in SMALL_WORDS and (is_capitalised or not has_capitals or not word.isalpha())

    return set(filter(is_name, used))


class Ground(NamedTuple):
    """A name may be written when `looks @ matrix` reaches `enough`."""

    names: list[str]
    matrix: Array
    enough: Array
    told: list[set[str]]
    """For each training photo, the names that a fit without it would have allowed."""

    @staticmethod
    def of(names: set[str], drafts: list[list[Part]], looks: Array) -> "Ground":
        counts = Counter(part for draft in drafts for part in set(draft) & names if isinstance(part, str))
        tried = sorted(name for name, count in counts.items() if count >= FEWEST_USES_OF_A_NAME)[:MOST_TOKENS]
        present = np.array([[name in held for name in tried] for held in map(set, drafts)], np.float32)
        ridge = fit_ridge(looks, present)
        order = np.argsort(-ridge.left_out, axis=0)
        hits = np.cumsum(np.take_along_axis(present, order, 0), axis=0)
        # Half a miss is added, so that a few lucky hits do not pass.
        precise = hits / (np.arange(len(order))[:, None] + 1.5) >= NAME_PRECISION
        last = len(order) - 1 - precise[::-1].argmax(axis=0)
        columns = np.arange(len(tried))
        enough = np.where(precise.any(axis=0), ridge.left_out[order[last, columns], columns], np.inf)
        told = [{tried[column] for column in np.flatnonzero(row)} for row in ridge.left_out >= enough]
        return Ground(tried, ridge.matrix, (enough - ridge.shift).astype(np.float32), told)


def without(draft: list[Part], unwanted: set[str]) -> list[Part]:
    """Also without the "of" or "&" that joined unwanted words, and the particle that followed one."""
    gone = [True, *(part in unwanted for part in draft), True]
    if not any(gone[1:-1]):
        return draft
    placed = zip(draft, gone, gone[1:], gone[2:], strict=False)
    return [part for part, before, itself, after in placed if not itself and not (before and _is_glue(part, after))]


def _is_glue(part: Part, next_is_gone: bool) -> bool:
    if isinstance(part, int):
        return False
    return part in ("の", "of", "by", "&") or not tokens.stem(part) or (next_is_gone and part in SMALL_WORDS)
