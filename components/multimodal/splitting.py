"""Hold products out whole: with all their photos, and with every other product that shows the same picture."""

from typing import Self

import numpy as np
import polars as pl

from modelyard.components.features.hashing import mixed
from modelyard.components.features.inference import column_type
from modelyard.components.features.keys import cell_hashes
from modelyard.components.features.splits import drawn, in_holdout_period, latest_time
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.listing import PHOTO, PRODUCT, Listing
from modelyard.model_format import packed, unpacked
from modelyard.tables.columns import DATES, PARSERS, numbers
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Array, Table

LEARNED = "learned.npz"
COARSE_DIFFERENCE, FINE_DIFFERENCE, NEIGHBOURS = 3, 10, 4
"""Of 255, in any colour of any cell. Resizing and recompressing stay within them."""


def row_keys(job: CatalogJob, table: Table) -> Array:
    """(rows, keys): hashes of the group and the id, which are 0 if empty, and of the photo."""
    names = [name for name in (job.group, job.id) if name and table.find(name)]
    hashes = [cell_hashes(table, name, "id") for name in [*names, PHOTO]]
    if job.group in names:  # Group 7 is not item 7.
        hashes[0] = np.where(hashes[0] == 0, hashes[0], mixed(hashes[0]))
    return np.column_stack(hashes)


def _same_pictures(glances: Array) -> Array:
    """Pairs of rows. A coarse look finds neighbours quickly, and a finer one confirms them."""
    from scipy.spatial import KDTree

    count = len(glances)
    coarse = glances.reshape(count, 4, 4, 4, 4, 3).mean(axis=(2, 4)).reshape(count, -1)
    found = KDTree(coarse).query(coarse, NEIGHBOURS, p=np.inf, distance_upper_bound=COARSE_DIFFERENCE)[1]
    pairs = np.column_stack([np.repeat(np.arange(count), NEIGHBOURS), found.ravel()])[found.ravel() < count]
    differences = np.abs(glances[pairs[:, 0]].astype(np.int16) - glances[pairs[:, 1]])
    return np.asarray(pairs[differences.max(axis=(1, 2, 3)) <= FINE_DIFFERENCE])


def with_units(job: CatalogJob, listings: list[Listing]) -> list[Table]:
    """Rows of one product share `PRODUCT`. Products of one group also share `UNIT`."""
    keys = np.vstack([row_keys(job, listing.table) for listing in listings])
    pictures = _same_pictures(np.concatenate([listing.glances for listing in listings]))
    ends = np.cumsum([len(listing.table) for listing in listings])[:-1]
    units, products = (np.split(_clusters(some, pictures), ends) for some in (keys, keys[:, bool(job.group) :]))
    pieces = zip(listings, units, products, strict=True)
    return [
        listing.table.with_columns(pl.Series(UNIT, unit), pl.Series(PRODUCT, product))
        for listing, unit, product in pieces
    ]


def _clusters(keys: Array, pairs: Array) -> Array:
    """One hash for all the rows that are joined by a shared key or by one of the `pairs`."""
    from scipy.sparse import coo_array, csgraph

    rows = np.arange(len(keys))
    for column in keys.T:
        _, firsts, inverse = np.unique(column, return_index=True, return_inverse=True)
        pairs = np.vstack([pairs, np.column_stack([rows, firsts[inverse]])[column != 0]])
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(keys), len(keys)))
    clusters = csgraph.connected_components(graph, directed=False)[1]
    own = pl.DataFrame({"key": keys[rows, (keys != 0).argmax(axis=1)], "cluster": clusters})
    return mixed(own.select(pl.col("key").min().over("cluster")).to_series().to_numpy())


def row_times(job: CatalogJob, table: Table) -> tuple[Array, bool]:
    """Each row's time, and whether the times are dates. A row without one counts as one of the oldest."""
    assert job.time
    read_as = column_type(table, job.time)
    moments = numbers(table, job.time, read_as if read_as and read_as in PARSERS else "number")
    return np.nan_to_num(moments, nan=np.nanmin(moments) if read_as else 0), read_as in DATES


def held_out_rows(job: CatalogJob, table: Table) -> Array:
    """A fixed share of all possible products or, with `time`, those that appeared last."""
    assert isinstance(job.holdout, float)
    units = table[UNIT].to_numpy()
    if not job.time:
        return drawn(units, job.holdout)
    moments, is_date = row_times(job, table)
    appeared = pl.DataFrame({"time": moments, UNIT: units}).select(pl.col("time").min().over(UNIT))["time"]
    return in_holdout_period(job, appeared.to_numpy(), is_date, units)


class LearnedProducts:
    """The hashed groups, ids and photos that a model learned from."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    @classmethod
    def of(cls, job: CatalogJob, table: Table) -> Self:
        arrays = {"keys": np.setdiff1d(row_keys(job, table), np.zeros(1, np.uint64))}
        return cls(packed(arrays | ({"last_time": latest_time(row_times(job, table)[0])} if job.time else {})))

    @property
    def last_time(self) -> float | None:
        stored = unpacked(self.content)
        return float(stored["last_time"]) if "last_time" in stored else None

    def covers(self, job: CatalogJob, table: Table) -> Array:
        known = np.isin(row_keys(job, table), unpacked(self.content)["keys"]).any(axis=1)
        if UNIT not in table.frame.columns:
            return np.asarray(known)
        return np.isin(units := table[UNIT].to_numpy(), units[known])
