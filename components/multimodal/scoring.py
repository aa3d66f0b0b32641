"""Score a catalog model on held-out photos. The gallery holds the pictures alone, and their texts are the queries."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from modelyard.components.multimodal import listing, tokens
from modelyard.components.multimodal.index import Index
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.search import Query, Searcher
from modelyard.components.multimodal.spaces import JointSpace
from modelyard.model import Loss
from modelyard.tables.table import Array, Table

if TYPE_CHECKING:
    from modelyard.components.multimodal.model import CatalogModel

DEPTHS = (1, 5, 10)
DEEPEST = max(DEPTHS)


def top_rows(model: "CatalogModel", table: Table, texts: list[str]) -> list[Array]:
    """For each text, the table's rows that a search returns."""
    raw, looks, chances = model.see(table, keep=True)
    keys = table[listing.PRODUCT].rank("dense").cast(pl.String).str.zfill(4)  # Too short to be taken for product codes.
    items = pl.DataFrame({"key": keys}).with_columns(text=pl.lit(""))
    gallery = Index(items, model.space.photos(raw, looks).astype(np.float16), np.ascontiguousarray(chances.T))
    searcher, nothing = Searcher(gallery, model.space, model.reader), np.zeros(len(table), bool)
    queries = list(map(Query, texts))
    meanings = searcher.meanings(queries, keep=True)
    return [searcher.best(query, meanings, DEEPEST, nothing)[0] for query in queries]


def untrained_top_rows(model: "CatalogModel", table: Table, texts: list[str]) -> list[Array]:
    """The same by the encoder's own score or, if it has no text side, by chance."""
    if isinstance(model.space, JointSpace) and texts:
        scores = model.space.meanings(texts, keep=True) @ model.see(table, keep=True).raw[:, model.space.likeness].T
    else:
        scores = np.random.default_rng(0).random((len(texts), len(table)))
    products = table[listing.PRODUCT].to_numpy()
    return [order[np.sort(np.unique(products[order], return_index=True)[1])[:DEEPEST]] for order in np.argsort(-scores)]


def _ranks(texts: list[str], table: Table, found: list[Array]) -> Array:
    """Where each row's product, or another with the same text, came. It is NaN for a row without text."""
    described, products = np.flatnonzero(list(map(bool, texts))), table[listing.PRODUCT].to_numpy()
    spelled, places = np.array(texts, object), np.full(len(texts), np.nan)
    for row, rows in zip(described, found, strict=True):
        hits = (products[rows] == products[row]) | (spelled[rows] == texts[row])
        places[row] = hits.argmax() + 1 if hits.any() else np.inf
    return places


def ranks(model: "CatalogModel", job: CatalogJob, table: Table) -> Array:
    texts = listing.descriptions(job, table)
    return _ranks(texts, table, top_rows(model, table, list(filter(None, texts))))


def untrained_ranks(model: "CatalogModel", table: Table) -> Array:
    texts = listing.descriptions(model.job, table)
    return _ranks(texts, table, untrained_top_rows(model, table, list(filter(None, texts))))


def _mean_of(values: Array, weights: Array) -> Loss:
    weighted = np.where(weights > 0, values, 0) * weights
    return lambda rows: float(weighted[rows].sum() / max(weights[rows].sum(), 1e-12))


def miss_rate(places: Array) -> Loss:
    """One less the recall, averaged over three depths so that neither a small nor a large gallery blunts it."""
    return _mean_of((places[:, None] > np.array(DEPTHS)).mean(axis=1), ~np.isnan(places))


def stems(text: str) -> set[str]:
    return set(map(tokens.stem, tokens.pieces(text))) - {""}


def caption_loss(job: CatalogJob, table: Table, captions: list[str]) -> Loss:
    """One less the F1 score of a caption's words against those of the product's own text."""
    titles = listing.descriptions(job, table, columns=1)
    pairs = zip(map(stems, captions), map(stems, titles), strict=True)
    shared = np.array([2 * len(said & true) / max(1, len(said) + len(true)) for said, true in pairs])
    return _mean_of(1 - shared, np.array(list(map(bool, titles))))


def click_loss(job: CatalogJob, table: Table, rates: Array) -> Loss:
    clicks, impressions = listing.click_counts(job, table)
    return _mean_of((rates - clicks / np.maximum(impressions, 1)) ** 2, impressions)
