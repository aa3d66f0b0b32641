"""Turn the shop's texts into captions that a photo alone could justify, and into the limits that hold the decoder.

An attribute's value becomes a slot, which the predicted value fills. A name, such as a brand or a model code, is kept
only for photos from which it can be told.
"""

import re
from collections import Counter
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.captions import BOUNDARY, MOST_WORDS, Lexicon
from modelyard.components.multimodal.ridge import fit_ridge
from modelyard.components.multimodal.spaces import JOINT_NATS
from modelyard.tables.table import Array

MOST_TOKENS, LONGEST_NAME = 4000, 4
RARE_USES = 10
FEWEST_USES_OF_A_NAME, NAME_PRECISION = 3, 0.85
BRAND = re.compile("brand|maker|manufacturer|vendor|designer|label|ブランド|メーカー", re.IGNORECASE)
BRACKETED = re.compile(r"[【「『\[](.+?)[】」』\]]")
STATED_FROM, BRAND_STATED_FROM, NOT_STATED = 0.1, 0.85, 2
SMALL_WORDS = frozenset(["a", "an", "the", "this", "these", "our", "and", "with", "for", "in", "of", "on", "by"])

Part = str | int
"""A word, or the number of an attribute."""


class Targets(NamedTuple):
    captions: list[list[int]]
    lexicon: Lexicon
    limits: dict[str, Array]


def caption_targets(texts: list[str], values: Array, looks: Array, attributes: Attributes, own: list[str]) -> Targets:
    spellings: list[Counter[str]] = [Counter() for _ in attributes.values]
    drafts = [_slotted(text, row, attributes, own, spellings) for text, row in zip(texts, values.tolist(), strict=True)]
    stated_from = [
        _stated_from(owner, name, drafts) if _is_visible(values[:, owner], looks) else NOT_STATED
        for owner, name in enumerate(attributes.names)
    ]
    drafts = _without_other_values(_with_whole_names(drafts), attributes, [least < NOT_STATED for least in stated_from])
    names = _names(texts, drafts)
    ground = _Ground.of(names, drafts, looks)
    drafts = [_without(draft, names - told) for draft, told in zip(drafts, ground.told, strict=True)]
    drafts = [_first_sentences(draft) for draft in drafts]

    counts = Counter(part for draft in drafts for part in draft if isinstance(part, str))
    words = sorted(counts, key=lambda word: (-counts[word], word))[:MOST_TOKENS]
    slots = range(len(attributes.names))
    numbers: dict[Part, int] = {part: 1 + n for n, part in enumerate([*slots, *words])}
    captions = [[numbers[part] for part in draft if part in numbers] for draft in drafts]
    size, kept = 1 + len(numbers), [column for column, name in enumerate(ground.names) if name in numbers]
    uses = np.zeros((len(captions), size), np.int8)
    for row, caption in zip(uses, captions, strict=True):
        np.add.at(row, caption, 1)
    pairs = {pair for caption in captions for pair in pairwise([BOUNDARY, *caption, BOUNDARY])}
    may_repeat = np.array([False] * (1 + len(slots)) + [len(word) < 2 or word in SMALL_WORDS for word in words])
    limits = {
        "pairs": np.array(sorted(pairs), np.int32),
        "most_uses": np.where(may_repeat, uses.max(axis=0).clip(1, 3), 1),
        "goes_with": _goes_with(uses > 0, values, attributes),
        "names": np.array([numbers[ground.names[column]] for column in kept], int),
        "ground": ground.matrix[:, kept],
        "enough_ground": ground.enough[kept],
    }
    usual = [
        max(sorted(seen), key=seen.__getitem__, default=value)
        for seen, value in zip(spellings, attributes.values, strict=True)
    ]
    return Targets(
        captions, Lexicon(words=[""] * (1 + len(slots)) + words, spellings=usual, stated_from=stated_from), limits
    )


def word_affinity(captions: list[list[int]], size: int, looks: Array, pooled: Array, texts: Array) -> Array:
    """(looks, tokens): how well the untrained model finds that a rare word's texts suit a photo, in nats.

    The decoder saw such a word too seldom to learn when to use it. For all other tokens this is 0.
    """
    if not texts.shape[1]:
        return np.zeros((looks.shape[1], size), np.float16)
    used = np.zeros((size, len(captions)), np.float32)
    for row, caption in enumerate(captions):
        used[caption, row] = 1
    counts = used.sum(axis=1, keepdims=True)
    meanings = used @ (texts - texts.mean(axis=0)) / np.maximum(counts, 1) * (counts < RARE_USES)
    return np.asarray(JOINT_NATS * np.linalg.lstsq(looks, pooled - pooled.mean(axis=0))[0] @ meanings.T, np.float16)


def _slotted(
    text: str, values: list[int], attributes: Attributes, own: list[str], seen: list[Counter[str]]
) -> list[Part]:
    chunks = [tokens.pieces(chunk, own) for chunk in ([text] if text.isascii() else text.split())]
    pieces = [piece for chunk in chunks for piece in chunk]
    parts: list[Part | None] = list(pieces)
    mentions = attributes.mentions(pieces)
    for start, end, value in mentions:
        if value in values:
            # 緑の and 黒い fill the same slot before a noun, so the particle is part of the spelling.
            end += pieces[end : end + 1] == ["の"] and any(other.start == end + 1 for other in mentions)
            owner = attributes.owners[value]
            parts[start:end] = [None if owner in parts else owner] + [None] * (end - start - 1)
            seen[value][tokens.joined(pieces[start:end])] += 1
    for owner, value in enumerate(values):
        # "Shoes" alone stands for "Casual Shoes".
        last = tokens.stem(attributes.values[value].split()[-1]) if value >= 0 and owner not in parts else None
        for position in [n for n, part in enumerate(parts) if isinstance(part, str) and tokens.stem(part) == last][-1:]:
            parts[position] = owner
    chunk_numbers = [number for number, chunk in enumerate(chunks) for _ in chunk]
    draft: list[Part] = []
    placed = zip(parts, chunk_numbers, strict=True)
    for (is_text, _), run in groupby(placed, lambda pair: (isinstance(pair[0], str), pair[1])):
        found = [part for part, _ in run if part is not None]
        draft += tokens.with_whole_katakana(list(map(str, found)), own) if is_text else found
    return draft


def _is_visible(values: Array, looks: Array) -> bool:
    """Whether a photo tells the value, as it tells a colour and does not tell a size."""
    truth = values[values >= 0]
    if not len(truth):
        return False
    kinds, counts = np.unique(truth, return_counts=True)
    said = kinds[fit_ridge(looks[values >= 0], (truth[:, None] == kinds).astype(np.float32)).left_out.argmax(axis=1)]
    return bool((said == truth).sum() > min(counts.max() + 2 * np.sqrt(counts.max()), 0.9 * len(truth)))


def _stated_from(owner: int, name: str, drafts: list[list[Part]]) -> float:
    if 2 * sum(owner in draft for draft in drafts) < len(drafts):
        return NOT_STATED
    return BRAND_STATED_FROM if BRAND.search(name) else STATED_FROM


def _with_whole_names(drafts: list[list[Part]]) -> list[list[Part]]:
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


def _without_other_values(drafts: list[list[Part]], attributes: Attributes, stated: list[bool]) -> list[list[Part]]:
    """Only its slot may name an attribute, or a caption could call a sandal a boot as well."""
    named = [value for value, owner in zip(attributes.values, attributes.owners, strict=True) if stated[owner]]
    taken = {tokens.stem(word) for value in named for word in (value, *value.split())} - {"", *SMALL_WORDS}
    return [
        [part for part in draft if (stated[part] if isinstance(part, int) else tokens.stem(part) not in taken)]
        for draft in drafts
    ]


def _names(texts: list[str], drafts: list[list[Part]]) -> set[str]:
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


class _Ground(NamedTuple):
    """A name may be written when `looks @ matrix` reaches `enough`."""

    names: list[str]
    matrix: Array
    enough: Array
    told: list[set[str]]
    """For each training photo, the names that a fit without it would have allowed."""

    @staticmethod
    def of(names: set[str], drafts: list[list[Part]], looks: Array) -> "_Ground":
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
        return _Ground(tried, ridge.matrix, (enough - ridge.shift).astype(np.float32), told)


def _without(draft: list[Part], unwanted: set[str]) -> list[Part]:
    """Also without the "of" or "&" that joined unwanted words, and the particle that followed one."""
    gone = [True, *(part in unwanted for part in draft), True]
    return (
        [
            part
            for part, before, itself, after in zip(draft, gone, gone[1:], gone[2:], strict=False)
            if not itself and not (before and _is_glue(part, after))
        ]
        if any(gone[1:-1])
        else draft
    )


def _is_glue(part: Part, next_is_gone: bool) -> bool:
    if isinstance(part, int):
        return False
    return part in ("の", "of", "by", "&") or not tokens.stem(part) or (next_is_gone and part in SMALL_WORDS)


def _first_sentences(draft: list[Part]) -> list[Part]:
    ends = [n + 1 for n, part in enumerate(draft[:MOST_WORDS]) if part in (".", "。", "!")]
    return draft[: ends[-1] if ends and len(draft) > MOST_WORDS else MOST_WORDS]


def _goes_with(used: Array, values: Array, attributes: Attributes) -> Array:
    """(values, tokens). A word that keeps to some values, as "sleeve" does to types, is not written for the others."""
    allowed, counts = np.ones((len(attributes.values), used.shape[1]), bool), used.sum(axis=0)
    for owner, span in enumerate(attributes.spans):
        seen = np.array([used[values[:, owner] == value].any(axis=0) for value in range(span.start, span.stop)])
        by_chance = (np.array(attributes.shares[span]) @ seen).clip(max=1) ** counts
        allowed[span] = seen | (by_chance > 0.05)
    return allowed
