"""The values of the shop's attributes, and where a text mentions them."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from modelyard.components.multimodal.tokens import JAPANESE, stem
from modelyard.tables.table import Array

MOST_VALUES = 300
"""Of one attribute. Rarer ones are not predicted, but items that state them can still be filtered on them."""
MOST_PAIRS = 600
LONGEST_VALUE = 6


class Mention(NamedTuple):
    start: int
    end: int
    value: int


class Attributes(BaseModel):
    """Values are numbered across all attributes, one attribute after another."""

    names: list[str]
    values: list[str]
    owners: list[int]
    shares: list[float]
    phrases: list[tuple[int, ...]]
    """Each value alone, then the commonest pairs. A query in another language is read by its nearest phrases."""

    @classmethod
    def of(cls, columns: dict[str, list[str | None]]) -> Self:
        counts = {name: Counter(filter(None, column)) for name, column in columns.items()}
        counts = {name: count for name, count in counts.items() if len(count) > 1}
        kept = [
            (value, owner, count / counted.total())
            for owner, counted in enumerate(counts.values())
            for value, count in sorted(counted.items(), key=lambda pair: (-pair[1], pair[0]))[:MOST_VALUES]
        ]
        values, owners, shares = ([entry[n] for entry in kept] for n in range(3))
        bare = cls(names=list(counts), values=values, owners=owners, shares=shares, phrases=[])
        rows = bare.numbered(columns, len(next(iter(columns.values()), []))).tolist()
        pairs = Counter(pair for row in rows for pair in combinations(row, 2) if min(pair) >= 0)
        commonest = sorted(pairs, key=lambda pair: (-pairs[pair], pair))[:MOST_PAIRS]
        return bare.model_copy(update={"phrases": [(value,) for value in range(len(values))] + commonest})

    @cached_property
    def spans(self) -> list[slice]:
        """Each attribute's values."""
        ends = np.cumsum(np.bincount(np.array(self.owners, int))).tolist()
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]

    @property
    def phrase_texts(self) -> list[str]:
        return [" ".join(self.values[value] for value in phrase) for phrase in self.phrases]

    def numbered(self, columns: dict[str, list[str | None]], rows: int) -> Array:
        """(rows, attributes), with -1 where a value is empty or unknown."""
        numbers = np.full((rows, len(self.names)), -1)
        for owner, (name, span) in enumerate(zip(self.names, self.spans, strict=True)):
            known = {value.casefold(): span.start + n for n, value in reversed(list(enumerate(self.values[span])))}
            numbers[:, owner] = [known.get((cell or "").casefold(), -1) for cell in columns.get(name, [None] * rows)]
        return numbers

    def likeliest(self, chances: Array) -> Array:
        """(rows, attributes), from (rows, values)."""
        chosen = [span.start + chances[:, span].argmax(axis=1) for span in self.spans]
        return np.array(chosen, int).reshape(len(self.spans), len(chances)).T

    def with_stated(self, chances: Array, stated: dict[str, list[str | None]]) -> dict[str, list[str | None]]:
        """Each row's values: its own, for which `chances` are made certain, or else the likeliest."""
        for span, values in zip(self.spans, self.numbered(stated, len(chances)).T, strict=True):
            chances[values >= 0, span] = 0
            chances[values >= 0, values[values >= 0]] = 1
        filled = dict(stated)
        for name, likeliest in zip(self.names, self.likeliest(chances).T, strict=True):
            own = stated.get(name, [None] * len(chances))
            filled[name] = [value or self.values[guess] for value, guess in zip(own, likeliest, strict=True)]
        return filled

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for number, value in enumerate(self.values):
            for ending in ("", "い", "色") if JAPANESE.search(value) else ("",):
                found.setdefault(stem(value + ending), []).append(number)
        return found

    def mentions(self, parts: Sequence[str]) -> list[Mention]:
        """From the left, and the longest first: "navy blue" is no mention of blue."""
        found, start = [], 0
        while start < len(parts):
            for end in range(min(len(parts), start + LONGEST_VALUE), start, -1):
                if stem(parts[start]) and (values := self._by_stem.get(stem("".join(parts[start:end])))):
                    found += [Mention(start, end, value) for value in values]
                    break
            start = end
        return found
