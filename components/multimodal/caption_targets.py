"""Turn the shop's texts into captions that a photo alone could justify, and into the limits that hold the decoder.

An attribute's value becomes a slot, which the predicted value fills. A name, such as a brand or a model code, is kept
only for photos from which it can be told.
"""

from collections import Counter
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.caption_names import (
    BRAND,
    MOST_TOKENS,
    SMALL_WORDS,
    Ground,
    Part,
    names_in,
    with_whole_names,
    without,
)
from modelyard.components.multimodal.captions import BOUNDARY, MOST_WORDS, Lexicon
from modelyard.components.multimodal.ridge import fit_ridge
from modelyard.components.multimodal.spaces import JOINT_NATS
from modelyard.tables.table import Array

RARE_USES = 10
STATED_FROM, BRAND_STATED_FROM, NOT_STATED = 0.1, 0.85, 2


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
    drafts = _without_other_values(with_whole_names(drafts), attributes, [least < NOT_STATED for least in stated_from])
    names = names_in(texts, drafts)
    ground = Ground.of(names, drafts, looks)
    drafts = [without(draft, names - told) for draft, told in zip(drafts, ground.told, strict=True)]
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


def _without_other_values(drafts: list[list[Part]], attributes: Attributes, stated: list[bool]) -> list[list[Part]]:
    """Only its slot may name an attribute, or a caption could call a sandal a boot as well."""
    named = [value for value, owner in zip(attributes.values, attributes.owners, strict=True) if stated[owner]]
    taken = {tokens.stem(word) for value in named for word in (value, *value.split())} - {"", *SMALL_WORDS}
    return [
        [part for part in draft if (stated[part] if isinstance(part, int) else tokens.stem(part) not in taken)]
        for draft in drafts
    ]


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
