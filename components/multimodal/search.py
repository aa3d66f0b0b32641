"""Score an index's photos for a query, and keep each product's best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from modelyard.components.multimodal.attribute_reader import Reader, Reading
from modelyard.components.multimodal.index import Index, attribute_column, search_terms
from modelyard.components.multimodal.spaces import JOINT_NATS, WORD_NATS, JointSpace, Space, unit
from modelyard.errors import UserError, suggestion
from modelyard.process import one_blas_thread
from modelyard.tables import cells
from modelyard.tables.table import Array, find_header

ALWAYS_EXACT, SHORTLIST = 20_000, 300
# Each weight is for a query that says more than attributes, then for one that names attributes alone.
ATTRIBUTE_WEIGHT = (0.7, 5)
LIKENESS_NATS = (30, 6)
CHANGE_WEIGHT = (0.9, 0.05)
OWN_TEXT_WEIGHT = (3, 1)
CODE_WEIGHT, EVERY_WORD_NATS = 10, 30
SAME_PHOTO_NATS = 100
REMOVE_WEIGHT = 0.5
LEAST_ODDS, LEAST_AGREEMENT, NEGLIGIBLE = 0.01, 0.001, 0.01

Filters = Mapping[str, object]


class Example(NamedTuple):
    """The photo that a search starts from."""

    vector: Array
    chances: Array


@dataclass
class Query:
    text: str = ""
    example: Example | None = None
    add: list[str] = field(default_factory=list)
    remove: list[str] = field(default_factory=list)
    left_out: Sequence[int] = ()

    @property
    def texts(self) -> list[str]:
        return [text for text in (self.text, *self.add, *self.remove) if text]


def _between(weights: tuple[float, float], focus: float) -> float:
    return weights[0] + focus * (weights[1] - weights[0])


class Searcher:
    def __init__(self, index: Index, space: Space, reader: Reader) -> None:
        self.index, self.space, self.reader = index, space, reader
        self.spans, self.shares = reader.attributes.spans, np.array(reader.attributes.shares, np.float32)
        self.word_nats = JOINT_NATS if isinstance(space, JointSpace) else WORD_NATS

    def example_at(self, rows: Sequence[int]) -> Example:
        vectors = self.index.vectors[rows].astype(np.float32)
        return Example(vectors.mean(axis=0), self.index.chances[:, rows].mean(axis=1))

    def excluded_by(self, where: Filters, names: list[str]) -> Array:
        """The photos whose attributes are not among those wanted. An item's own value counts before a predicted one."""
        excluded = np.zeros(len(self.index), bool)
        for given, wanted in where.items():
            if not (name := find_header(given, names)):
                fix = suggestion(given, names) if names else "Train with `attributes`."
                raise UserError("the filter", f"There is no attribute {given!r}.", fix)
            column = self.index.items[attribute_column(name)]
            choices = {value.casefold(): value for value in column.unique().drop_nulls().sort()}
            attributes = self.reader.attributes
            owned = zip(attributes.values, attributes.owners, strict=True)
            known = {*choices, *(value.casefold() for value, owner in owned if attributes.names[owner] == name)}
            values = [
                cells.label(one) or "" for one in (wanted if isinstance(wanted, list | tuple | set) else [wanted])
            ]
            for value in values:
                if value.casefold() not in known:
                    raise UserError(
                        "the filter", f"No item's {name} is {value!r}.", suggestion(value, choices.values())
                    )
            lowered = pl.Series([value.lower() for value in values], dtype=pl.String).implode()
            excluded |= ~column.str.to_lowercase().is_in(lowered).fill_null(False).to_numpy()
        return excluded

    def meanings(self, queries: Sequence[Query], keep: bool = False) -> dict[str, Array]:
        texts = list({one: None for query in queries for text in query.texts for one in self.reader.needed(text)})
        return dict(zip(texts, self.space.meanings(texts, keep), strict=True)) if texts else {}

    def best(self, query: Query, meanings: Mapping[str, Array], k: int, excluded: Array) -> tuple[Array, Array]:
        """The rows of the best photos of the `k` best products, and their scores."""
        with one_blas_thread():
            return self._best(query, meanings, k, excluded)

    def _best(self, query: Query, meanings: Mapping[str, Array], k: int, excluded: Array) -> tuple[Array, Array]:
        index = self.index
        vector, scores = self._from_example(query, meanings) if query.example else self._from_text(query, meanings)
        if not vector.any() and not scores.any():  # Word vectors know none of the words, and no item has them.
            return np.empty(0, int), np.empty(0)
        scores[excluded] = scores[list(query.left_out)] = -np.inf
        needed = k * index.most_photos
        if len(index) > ALWAYS_EXACT:
            axes, sketched = index.sketch
            rows = _highest(scores + sketched @ (vector @ axes), SHORTLIST + 2 * needed)
            scores = scores[rows] + index.vectors[rows].astype(np.float32) @ vector
        else:
            scores += index.exact @ vector
            scores = scores[rows := _highest(scores, needed)]
        order = np.lexsort((rows, -scores))[: np.isfinite(scores).sum()]
        firsts = np.sort(np.unique(index.products[rows[order]], return_index=True)[1])[:k]
        return rows[order[firsts]], scores[order[firsts]]

    def _read(self, text: str, meanings: Mapping[str, Array], one_value: bool = False) -> Reading:
        return self.reader.literal(text) or self.reader.nearest(text, meanings, one_value)

    def _from_text(self, query: Query, meanings: Mapping[str, Array]) -> tuple[Array, Array]:
        reading = self._read(query.text, meanings)
        if not reading.is_literal and search_terms(query.text) <= self.index.rows_by_term.keys():
            reading = reading._replace(focus=0)  # The shop's own words, such as a brand, are no synonym of a colour.
        vector = self.space.query(meanings[query.text], 1 - reading.focus)
        scores = self._own_text(query.text, reading.focus)
        scores *= _between(OWN_TEXT_WEIGHT, reading.focus * reading.is_literal)
        weight = _between(ATTRIBUTE_WEIGHT, reading.focus) * (1 if reading.is_literal else reading.focus)
        for span in self.spans:
            mentioned = reading.asked[span].sum()
            if weight and mentioned > NEGLIGIBLE:
                odds = self._overlap(reading.asked[span] / self.shares[span], span)
                scores += weight * np.log(odds + max(0, 1 - mentioned) + LEAST_ODDS)
        for text in query.remove:
            vector[self.space.likeness] -= REMOVE_WEIGHT * self.word_nats * meanings[text]
            if unwanted := self.reader.literal(text):
                shown = self._overlap(unwanted.asked > 0, slice(0, None))
                scores += ATTRIBUTE_WEIGHT[1] * np.log(np.maximum(1 - shown, LEAST_AGREEMENT))
        return vector, scores

    def _from_example(self, query: Query, meanings: Mapping[str, Array]) -> tuple[Array, Array]:
        """Attributes that the words name are changed, and the others are held, so ivory pumps stay pumps."""
        assert query.example
        added, removed = ([self._read(text, meanings, True) for text in texts] for texts in (query.add, query.remove))
        nothing = np.zeros_like(query.example.chances)
        asked, unwanted = (
            sum((reading.asked * (reading.is_literal or reading.focus) for reading in readings), nothing)
            for readings in (added, removed)
        )
        scores = np.zeros(len(self.index), np.float32)
        for span in self.spans:
            kept = query.example.chances[span] * np.maximum(1 - unwanted[span], 0)
            wanted = asked[span] + max(0, 1 - asked[span].sum()) * kept / max(kept.sum(), 1e-9)
            scores += np.log(self._overlap(wanted, span) + LEAST_AGREEMENT)
        focus = min((reading.focus for reading in added or removed), default=1)
        likeness = unit(query.example.vector[self.space.likeness])
        likeness *= _between(LIKENESS_NATS, focus) if query.texts else SAME_PHOTO_NATS
        for texts, sign in ((query.add, 1), (query.remove, -REMOVE_WEIGHT)):
            for text in texts:
                likeness += sign * _between(CHANGE_WEIGHT, focus) * self.word_nats * meanings[text] / len(texts)
        if focus < 1:
            scores += (1 - focus) * self._own_text(" ".join(query.add), 1)
        vector = np.zeros_like(query.example.vector)
        vector[self.space.likeness] = likeness
        return vector, scores

    def _overlap(self, weights: Array, span: slice) -> Array:
        """`weights` times each photo's chances. Most weights are nil, so most of the chances are never read."""
        total = np.zeros(len(self.index), np.float32)
        for value in np.flatnonzero(weights > NEGLIGIBLE * weights.max()):
            total += np.float32(weights[value]) * self.index.chances[span.start + value]
        return total

    def _own_text(self, text: str, focus: float) -> Array:
        """A shared word counts by its rarity, so a brand weighs more than "shirt", and a product code most.

        Items that have every word come first, unless the words name attributes, which the heads rank better.
        """
        scores, wanted = np.zeros(len(self.index), np.float32), search_terms(text)
        shared = np.zeros(len(self.index), np.int16)
        for term in sorted(wanted & self.index.rows_by_term.keys()):
            rows = self.index.rows_by_term[term]
            shared[rows] += 1
            is_code = len(term) > 3 and not term.isalpha()
            scores[rows] += np.log(len(self.index) / len(rows)) * (CODE_WEIGHT if is_code else 1)
        scores[shared == max(1, len(wanted))] += (1 - focus) * EVERY_WORD_NATS
        return scores


def _highest(scores: Array, count: int) -> Array:
    return np.arange(len(scores)) if count >= len(scores) else np.argpartition(scores, -count)[-count:]
