"""Products that a shop adds and removes between retrains."""

import base64
import io
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from modelyard.components.multimodal import listing, photos
from modelyard.components.multimodal.index import Index
from modelyard.components.multimodal.job import CatalogJob
from modelyard.edits import Edit
from modelyard.tables.columns import labels
from modelyard.tables.table import Table

LARGEST_KEPT_BYTES = 300_000


def additions(job: CatalogJob, listed: Table) -> list[Edit]:
    """A product's photos are its rows. It is first removed, so that adding it again replaces it."""
    keys, names = labels(listed[listing.ID]), [name for name in (*job.text, *job.attributes) if listed.find(name)]
    cells = [listing.texts(listed, [name]) for name in names]
    edits = [Edit(action="remove", item=key) for key in dict.fromkeys(keys)]
    for row, source in enumerate(listing.listed_sources(listed)):
        record = {name: column[row] for name, column in zip(names, cells, strict=True) if column[row]}
        photo = base64.b64encode(_small(photos.read(source))).decode()
        edits.append(Edit(action="add", item=keys[row], photo=photo, record=record))
    return edits


def _small(content: bytes) -> bytes:
    if len(content) <= LARGEST_KEPT_BYTES:
        return content
    photos.decode(content).save(smaller := io.BytesIO(), "JPEG", quality=95, icc_profile=None)
    return smaller.getvalue()


def edited(job: CatalogJob, index: Index, edits: Sequence[Edit], index_of: Callable[[Table], Index]) -> Index:
    added: dict[str | None, list[Edit]] = {}
    for edit in edits:
        if edit.action in ("add", "remove"):
            added[edit.item] = [*added.get(edit.item, []), edit] if edit.action == "add" else []
    kept = np.flatnonzero(~index.items["key"].is_in(list(added)).to_numpy())
    rest = Index(index.items[kept], index.vectors[kept], index.chances[:, kept])
    rows = [edit for product in added.values() for edit in product]
    if not rows:
        return rest
    names = dict.fromkeys(name for edit in rows for name in edit.record)
    columns = {name: [edit.record.get(name) for edit in rows] for name in names}
    columns[listing.ID] = [edit.item for edit in rows]
    table = Table.of(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), "the added products")
    listed = listing.list_photos(job, table, [base64.b64decode(edit.photo or "") for edit in rows])
    if listed.skipped:
        raise listed.skipped[0]
    new = index_of(listed.table)
    ids = new.items["id"].cast(index.items["id"].dtype, strict=False)
    # Ids keep the index's type, unless an added one does not fit it.
    items = new.items.with_columns(ids) if labels(ids) == new.items["key"].to_list() else new.items
    return Index.joined([rest, Index(items, new.vectors, new.chances)])
