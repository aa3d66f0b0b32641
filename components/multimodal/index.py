"""The photos that can be found: a row each, with what a search needs in order to score and show them."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from modelyard.components.features.text import terms
from modelyard.model_format import Files, packed, unpacked
from modelyard.tables.table import Array

ITEMS, VECTORS = "index.parquet", "index.npz"
SKETCH_WIDTH, SKETCH_SAMPLE = 64, 4000
SHORTEST_CODE = 5


def attribute_column(name: str) -> str:
    return f"attribute:{name}"


@dataclass(frozen=True)
class Index:
    items: pl.DataFrame
    """id, key (the id's one spelling), photo (a digest), text, caption, click_rate, thumbnail, and each attribute."""
    vectors: Array
    """(photos, width), as float16."""
    chances: Array
    """(values, photos)"""

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        items = pl.concat([part.items for part in parts], how="vertical_relaxed", rechunk=True)
        chances = np.hstack([part.chances for part in parts]).astype(np.float32, order="C")
        return cls(items, np.vstack([part.vectors for part in parts]), chances)

    def files(self) -> Files:
        items = io.BytesIO()
        self.items.write_parquet(items)
        arrays = {"vectors": self.vectors, "chances": self.chances.astype(np.float16)}
        return {ITEMS: items.getvalue(), VECTORS: packed(arrays)}

    @classmethod
    def from_files(cls, files: Files) -> Self:
        saved = unpacked(files[VECTORS])
        return cls(pl.read_parquet(files[ITEMS]), saved["vectors"], saved["chances"].astype(np.float32))

    @cached_property
    def rows_by_key(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, key in enumerate(self.items["key"]):
            rows.setdefault(key, []).append(row)
        return rows

    @cached_property
    def products(self) -> Array:
        """For each photo, the row of its product's first photo."""
        return np.array([self.rows_by_key[key][0] for key in self.items["key"]], np.int64)

    @cached_property
    def most_photos(self) -> int:
        return max(map(len, self.rows_by_key.values()), default=1)

    @cached_property
    def exact(self) -> Array:
        return self.vectors.astype(np.float32)

    @cached_property
    def sketch(self) -> tuple[Array, Array]:
        """The directions in which the photos differ most, and each photo along them. It picks a shortlist quickly."""
        sample = self.vectors[:: max(1, len(self) // SKETCH_SAMPLE)].astype(np.float32)
        axes = np.linalg.eigh(np.cov(sample.T))[1][:, -SKETCH_WIDTH:].astype(np.float32)
        chunks = np.array_split(self.vectors, 1 + len(self) // SKETCH_SAMPLE)
        return axes, np.vstack([chunk.astype(np.float32) @ axes for chunk in chunks])

    @cached_property
    def rows_by_term(self) -> dict[str, Array]:
        """Of the items' own text. An id long enough to be a product code is part of it."""
        rows: dict[str, list[int]] = {}
        for row, (key, text) in enumerate(self.items.select("key", "text").iter_rows()):
            for term in search_terms(f"{key if len(key) >= SHORTEST_CODE else ''} {text or ''}"):
                rows.setdefault(term, []).append(row)
        return {term: np.array(found) for term, found in rows.items()}


def search_terms(text: str) -> set[str]:
    """A code is found with its hyphens or without."""
    return {*terms(text), *(terms(text.replace("-", "")) if "-" in text else [])}
