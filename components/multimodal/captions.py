"""Write captions with the exported decoder, held to what the photo shows."""

import numpy as np
from pydantic import BaseModel

from modelyard.components.learners.graph_runner import opened
from modelyard.components.multimodal import tokens
from modelyard.components.multimodal.attributes import Attributes
from modelyard.model_format import Files, unpacked
from modelyard.tables.table import Array

DECODER, LEXICON, LIMITS = "decoder.onnx", "lexicon.json", "caption_limits.npz"
MOST_WORDS = 30
BOUNDARY = 0
"""The token before the first word and after the last. A slot for each attribute follows it, then the words."""
BEAMS, CHUNK_PHOTOS = 3, 256
WORD_REWARD, UNSEEN_PAIR_COST, MISSING_SLOT_COST = 0.5, 8, 20
AFFINITY_MARGIN = 6
"""A rare word is favoured if it suits the photo within that many nats of the best one."""
NEVER = np.float32(-1e9)


class Lexicon(BaseModel):
    words: list[str]
    spellings: list[str]
    """How the shop's text writes each attribute value."""
    stated_from: list[float]
    """For each attribute, the chance from which its value is stated. It is over 1 if the text seldom states it."""


class Captioner:
    def __init__(self, files: Files, attributes: Attributes) -> None:
        self.step = opened(files[DECODER])
        self.lexicon, self.attributes = Lexicon.model_validate_json(files[LEXICON]), attributes
        self.limits = unpacked(files[LIMITS])
        size = len(self.lexicon.words)
        self.pair_costs = np.full((size, size), UNSEEN_PAIR_COST, np.uint8)
        self.pair_costs[tuple(self.limits["pairs"].T)] = 0
        self.affinity = self.limits["affinity"].astype(np.float32)
        self.slots = slice(1, 1 + len(attributes.names))

    def __call__(self, looks: Array, chances: Array) -> list[str]:
        captions = []
        for start in range(0, len(looks), CHUNK_PHOTOS):
            chunk = slice(start, start + CHUNK_PHOTOS)
            values = self.attributes.likeliest(chances[chunk])
            written = self._decode(looks[chunk], self._allowances(looks[chunk], chances[chunk], values))
            for row, chosen in zip(written.tolist(), values.tolist(), strict=True):
                spelled = [self._spelled(token, chosen) for token in row if token != BOUNDARY]
                captions.append(tokens.joined(" ".join(spelled).split()[:MOST_WORDS]))
        return captions

    def _spelled(self, token: int, values: list[int]) -> str:
        return self.lexicon.spellings[values[token - 1]] if token <= len(values) else self.lexicon.words[token]

    def _allowances(self, looks: Array, chances: Array, values: Array) -> Array:
        """(photos, tokens): how often each token may be written."""
        limits = self.limits
        allowed = np.all(limits["goes_with"][values], axis=1)
        allowed[:, limits["names"]] &= looks @ limits["ground"] >= limits["enough_ground"]
        allowed[:, self.slots] = np.take_along_axis(chances, values, 1) >= self.lexicon.stated_from
        return np.asarray(allowed * limits["most_uses"], np.int8)

    def _decode(self, looks: Array, allowances: Array) -> Array:
        """A beam search. A finished beam keeps writing the boundary, at no cost."""
        count, size = allowances.shape
        looks, left = np.repeat(looks, BEAMS, axis=0).astype(np.float32), np.repeat(allowances, BEAMS, axis=0)
        affinity = looks @ self.affinity
        bar = np.maximum(affinity.max(axis=1, keepdims=True) - AFFINITY_MARGIN, 0)
        rewards = WORD_REWARD + (affinity - bar) * self.affinity.any(axis=0)
        state = np.zeros((len(looks), self.step.get_inputs()[2].shape[1]), np.float32)
        written = np.full((len(looks), 1), BOUNDARY, np.int32)
        totals, beams = np.tile([0, *[NEVER] * (BEAMS - 1)], count).astype(np.float32), np.arange(len(looks))
        for position in range(MOST_WORDS + 1):
            last = written[:, -1]
            scores, state = self.step.run(None, {"looks": looks, "word": last, "state": state})
            scores += rewards - self.pair_costs[last]
            ending = scores[:, BOUNDARY] - MISSING_SLOT_COST * left[:, self.slots].sum(axis=1)
            scores[(left <= 0) | (position == MOST_WORDS)] = NEVER
            # A pair of words is written once, so that a caption cannot loop.
            again, earlier = np.nonzero(written[:, :-1] == last[:, None])
            scores[again, written[again, earlier + 1]] = scores[beams, last] = NEVER
            scores[:, BOUNDARY] = ending if position else NEVER / 2
            if position:
                scores[last == BOUNDARY] = np.where(np.arange(size) == BOUNDARY, 0, NEVER)
            options = (scores + totals[:, None]).reshape(count, -1)
            best = np.argpartition(options, -BEAMS, axis=1)[:, -BEAMS:]
            totals, chosen = np.take_along_axis(options, best, 1).ravel(), (best % size).ravel()
            parents = (best // size + BEAMS * np.arange(count)[:, None]).ravel()
            written = np.column_stack([written[parents], chosen.astype(np.int32)])
            state, left = state[parents], left[parents]
            left[beams, chosen] -= 1
            if (chosen == BOUNDARY).all():
                break
        return np.asarray(written[totals.reshape(count, BEAMS).argmax(axis=1) + BEAMS * np.arange(count)])
