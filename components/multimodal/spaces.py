"""The one space of photos and texts, in which a dot product scores a match. There are two ways into it.

Scores are in nats, like the evidence from attributes and from items' own text, so the three can be added.
"""

import json
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.special import logsumexp

from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.embedding import Embedder
from modelyard.model_format import Files, unpacked
from modelyard.tables.table import Array

JOINT, WORDS, WORD_LIST, LOOKS = "joint.npz", "words.npz", "words.json", "looks.npz"
JOINT_NATS, WORD_NATS = 100, 15
"""For a cosine of 1."""
HUB_WEIGHT = 0.5


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


class Projection:
    """Raw features, turned and scaled to the few hundred directions in which the shop's photos differ: their looks."""

    def __init__(self, content: bytes) -> None:
        saved = unpacked(content)
        self.mean, self.matrix = saved["mean"], saved["matrix"].astype(np.float32)

    def __call__(self, raw: Array) -> Array:
        return np.asarray((raw - self.mean) @ self.matrix)


class Space(Protocol):
    likeness: slice
    """The part of a photo's vector that has length 1, and by which photos resemble each other."""

    def photos(self, raw: Array, looks: Array) -> Array: ...

    def meanings(self, texts: Sequence[str], keep: bool = False) -> Array:
        """Texts as unit vectors beside the photos' `likeness`."""

    def query(self, meaning: Array, trained: float) -> Array:
        """The vector to search with. `trained`, from 0 to 1, is how much the heads that tell items apart count."""


class JointSpace:
    """A pretrained image-text model's own score, plus a trained one between the text's vector and the looks."""

    def __init__(self, files: Files, embedder: Embedder) -> None:
        saved, self.embedder = unpacked(files[JOINT]), embedder
        self.text_mean, self.gain = saved["text_mean"], float(saved["gain"])
        self.text_map, self.typical_texts = (saved[name].astype(np.float32) for name in ("text_map", "typical_texts"))
        self.usual_hub = saved["usual_hub"]
        self.likeness = slice(0, len(self.text_mean))

    def photos(self, raw: Array, looks: Array) -> Array:
        vectors = np.hstack([raw[:, self.likeness], looks])
        # A photo that scores well for any text would crowd out the right one, so its last entry is a handicap.
        typical = self._scored(self.typical_texts, 1)
        hubs = [logsumexp(chunk @ typical.T, axis=1) for chunk in np.array_split(vectors, 1 + len(raw) // 4096)]
        return np.column_stack([vectors, np.concatenate(hubs) - self.usual_hub])

    def meanings(self, texts: Sequence[str], keep: bool = False) -> Array:
        return self.embedder.texts(texts, keep)

    def query(self, meaning: Array, trained: float) -> Array:
        return np.append(self._scored(meaning, trained), np.float32(-HUB_WEIGHT * trained))

    def _scored(self, meanings: Array, trained: float) -> Array:
        own = JOINT_NATS * (trained * self.gain + (1 - trained) * 0.5) * meanings
        return np.concatenate([own, trained * (meanings - self.text_mean) @ self.text_map], axis=-1)


class WordVectors:
    """A text as the TF-IDF-weighted mean of its words' vectors, less that of the shop's average text."""

    def __init__(self, words: list[str], own_words: list[str], weighted: Array, centre: Array) -> None:
        self.rows = {word: row for row, word in enumerate(words)}
        self.own_words, self.weighted, self.centre = own_words, weighted, centre

    def _rows(self, text: str) -> list[int]:
        rows = []
        for word in tokens.words(text, self.own_words):
            parts = [word] if tokens.stem(word) in self.rows else tokens.pieces(word)
            rows += [self.rows[key] for key in map(tokens.stem, parts) if key in self.rows]
        return rows

    def __call__(self, texts: Sequence[str]) -> Array:
        sums = np.array([self.weighted[self._rows(text)].sum(axis=0, dtype=np.float32) for text in texts])
        return unit(unit(sums) - self.centre * sums.any(axis=1, keepdims=True))


class WordSpace:
    """For a network without a text side: a ridge-fitted matrix maps its features onto word vectors."""

    likeness = slice(None)

    def __init__(self, files: Files) -> None:
        saved, listed = unpacked(files[WORDS]), json.loads(files[WORD_LIST])
        self.vectors = WordVectors(listed["words"], listed["own_words"], saved["weighted"], saved["centre"])
        self.matrix, self.shift = saved["matrix"].astype(np.float32), saved["shift"]

    def photos(self, raw: Array, looks: Array) -> Array:
        return unit(raw @ self.matrix + self.shift)

    def meanings(self, texts: Sequence[str], keep: bool = False) -> Array:
        return self.vectors(texts)

    def query(self, meaning: Array, trained: float) -> Array:
        return WORD_NATS * meaning


def load_space(files: Files, embedder: Embedder) -> Space:
    return JointSpace(files, embedder) if JOINT in files else WordSpace(files)
