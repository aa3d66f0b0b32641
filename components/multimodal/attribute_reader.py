"""What a photo shows, and what a query asks for, in terms of the shop's attributes."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.spaces import unit
from modelyard.model_format import Files, unpacked
from modelyard.tables.table import Array

ATTRIBUTES, HEADS, OWN_WORDS = "attributes.json", "attribute_heads.npz", "own_words.json"
FILLERS = frozenset(map(tokens.stem, ["a", "an", "the", "for", "in", "and", "or", "の", "な", "と", "用", "色"]))
EVERYDAY_VALUE = re.compile(r"(?i)yes|no|true|false|none|other|あり|なし|[a-z]|[\d.]+")
"""Such a value counts only beside its attribute's name, as in "size M"."""
CONTENT_WORD = re.compile("[A-Za-z]?[ァ-ヺー]+|[一-鿿々]+い?|[A-Za-z-]+")
SHARPNESS, COMMON_SHARE, MOST_WORDS = 50, 0.01, 3
NEAR_IN_SAME_SCRIPT, NEAR_IN_OTHER_SCRIPT = (0.45, 0.65), (0.25, 0.45)
"""A query is read as its nearest phrases from the first cosine, and as nothing more from the second."""


class Reading(NamedTuple):
    asked: Array
    """The chance that each value is meant. An attribute's sum is the chance that it is mentioned at all."""
    focus: float
    """From 0 to 1: how far the query is about attributes alone, as "black belts" is."""
    is_literal: bool


class Reader:
    def __init__(self, files: Files, own_words: list[str]) -> None:
        self.attributes, self.own_words = Attributes.model_validate_json(files[ATTRIBUTES]), own_words
        saved = unpacked(files[HEADS])
        self.weights, self.direct, self.shift = saved["weights"], saved["direct"], saved["shift"]
        phrases = saved["phrases"].astype(np.float32)
        self.phrase_mean = phrases.mean(axis=0) if len(phrases) else 0
        self.phrases = unit(phrases - self.phrase_mean)
        self.phrase_values = np.zeros((len(phrases), len(self.attributes.values)), np.float32)
        for row, phrase in zip(self.phrase_values, self.attributes.phrases, strict=False):
            row[list(phrase)] = 1
        rarest = [min(self.attributes.shares[value] for value in phrase) for phrase in self.attributes.phrases]
        self.phrase_odds = np.log(np.minimum(rarest, COMMON_SHARE), dtype=np.float32)
        self.is_japanese = bool(tokens.JAPANESE.search("".join(self.attributes.values)))

    def chances(self, raw: Array, looks: Array) -> Array:
        """(photos, values). `direct` is the untrained model's opinion, which carries the values with few photos."""
        scores = looks @ self.weights + raw[:, : len(self.direct)] @ self.direct + self.shift
        for span in self.attributes.spans:
            scores[:, span] = softmax(scores[:, span], axis=1)
        return np.asarray(scores, np.float32)

    def literal(self, text: str) -> Reading | None:
        """The values that the text spells out, if any."""
        parts = tokens.pieces(text, self.own_words) if self.attributes.values else []
        attributes, stems = self.attributes, set(map(tokens.stem, parts))
        mentions = [
            mention
            for mention in attributes.mentions(parts)
            if not EVERYDAY_VALUE.fullmatch(attributes.values[mention.value])
            or tokens.stem(attributes.names[attributes.owners[mention.value]]) in stems
        ]
        if not mentions:
            return None
        asked = np.zeros(len(self.attributes.values), np.float32)
        asked[[mention.value for mention in mentions]] = 1
        for span in self.attributes.spans:
            asked[span] /= max(1, asked[span].sum())
        covered = {position for mention in mentions for position in range(mention.start, mention.end)}
        others = {tokens.stem(part) for position, part in enumerate(parts) if position not in covered} - {"", *FILLERS}
        return Reading(asked, float(not others), is_literal=True)

    def _is_foreign(self, text: str) -> bool:
        return bool(tokens.JAPANESE.search(text)) != self.is_japanese

    def needed(self, text: str) -> list[str]:
        """What to embed for a text: itself and, if it is a short phrase in the other language, each of its words."""
        words = [word for word in CONTENT_WORD.findall(text) if tokens.stem(word) not in FILLERS]
        is_split = len(self.phrases) and self._is_foreign(text) and 1 < len(words) <= MOST_WORDS
        return [text, *words] if is_split else [text]

    def nearest(self, text: str, meanings: Mapping[str, Array], one_value: bool = False) -> Reading:
        """For synonyms and the other language. The encoder knows single foreign words better than their phrases."""
        values = len(self.attributes.values)
        count = min(len(self.phrases), values) if one_value else len(self.phrases)
        if not count:
            return Reading(np.zeros(values, np.float32), 0, is_literal=False)
        cosines, *of_words = (
            self.phrases[:count] @ unit(meanings[one] - self.phrase_mean) for one in self.needed(text)
        )
        near, nearness = NEAR_IN_OTHER_SCRIPT if self._is_foreign(text) else NEAR_IN_SAME_SCRIPT, cosines.max()
        if of_words:
            to_values = np.array(of_words)[:, :values]
            cosines += self.phrase_values[:count] @ (to_values.max(axis=0) - near[0])
            nearness = max(nearness, to_values.max(axis=1).min())
        asked = softmax(SHARPNESS * cosines + self.phrase_odds[:count]) @ self.phrase_values[:count]
        return Reading(asked, float(np.interp(nearness, near, [0, 1])), is_literal=False)
