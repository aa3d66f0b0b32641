"""The steps around training: embedding in shards, and indexing. `modelyard.kinds.Indexer` describes them."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from modelyard import locations
from modelyard.components.multimodal import embedding, encoders, listing, photos
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.listing import CONTENT, LOCATION, PHOTO
from modelyard.components.multimodal.model import CatalogModel
from modelyard.storage import digest
from modelyard.tables.handover import load_table, save_table
from modelyard.tables.table import Table

ORDERS, ENCODER = "to_embed.parquet", "encoder.json"
SHARD_SIZE, MOST_SHARDS = 2000, 50
"""Loading the network costs each shard seconds, and Vertex gives a task at most 100 artifacts."""


def digests(job: CatalogJob) -> dict[str, str]:
    def of_photo(source: photos.Source) -> str:
        try:
            return locations.content_digest(source) if isinstance(source, str) else ""  # The table's covers bytes.
        except (OSError, ValueError):
            return "missing"

    assert job.image
    return {
        f"{key}.photos": digest(
            str(photos.each(of_photo, photos.sources(job.table(key), job.image, job.image_folders)))
        )
        for key in job.photo_tables
    }


def portable(job: CatalogJob, upload: Callable[[str], str], scratch: Path) -> dict[str, Any]:
    assert job.image
    folders = [folder for folder in job.image_folders if locations.is_cloud(folder)]
    settings: dict[str, Any] = {"image_folders": folders or ["."]}
    if encoders.is_folder(job):
        settings["encoder"] = upload(job.encoder)
    for key in job.photo_tables:
        table = job.table(key)
        sources = photos.sources(table, job.image, job.image_folders)
        if any(isinstance(source, str) and not locations.is_cloud(source) for source in sources):
            if not job.id or job.id == job.image:
                raise job.error("id", "Photos are known by their paths, which an upload changes.", "Name an id column.")
            with ThreadPoolExecutor(photos.READERS) as pool:
                addresses = pool.map(lambda source: upload(source) if isinstance(source, str) else None, sources)
                column = pl.Series(table[job.image].name, list(addresses), pl.String)
            table.with_columns(column).frame.write_parquet(path := scratch / f"{key}.parquet")
            settings[key] = str(path)
    return settings


def list_items(job: CatalogJob, items: Path) -> None:
    table = job.table("index" if job.index else "data")
    listed = listing.list_photos(job, table.with_columns(listing.ids(job, table).alias(listing.ID)))
    listing.report_skipped(listed.skipped, len(table), table.source)
    items.mkdir(parents=True, exist_ok=True)
    save_table(listed.table.without(CONTENT, table[job.image or ""].name), items, "items")
    write_orders(job, items, [listed.table], [])


def write_orders(job: CatalogJob, folder: Path, tables: list[Table], texts: list[str]) -> None:
    """What there is to embed, each thing once."""
    wanted = {embedding.text_key(text): text for text in texts if text}
    written = pl.DataFrame(
        {"key": list(wanted), "text": list(wanted.values())}, dict.fromkeys(["key", "text"], pl.String)
    )
    frames = [table.frame.select(LOCATION, CONTENT, key=PHOTO) for table in tables]
    orders = pl.concat([*frames, written], how="diagonal").unique("key", keep="first", maintain_order=True)
    orders.write_parquet(folder / ORDERS, compression="lz4", row_group_size=SHARD_SIZE // 4)
    (folder / ENCODER).write_text(
        job.model_dump_json(include={"kind", "data", "encoder", "revision"}), encoding="utf-8"
    )


def shards(listed: Path) -> dict[str, str]:
    rows = pl.scan_parquet(listed / ORDERS, glob=False).select(pl.len()).collect().item()
    count = min(MOST_SHARDS, -(-rows // SHARD_SIZE))
    size = -(-rows // count)
    return {f"shard {number + 1} of {count}": json.dumps([number * size, size]) for number in range(count)}


def embed(settings: str, listed: Path, embedded: Path) -> None:
    embedder = embedding.Embedder(CatalogJob.model_validate_json((listed / ENCODER).read_bytes()))
    orders = pl.scan_parquet(listed / ORDERS, glob=False).slice(*json.loads(settings)).collect()
    pictures, texts = orders.filter(pl.col("text").is_null()), orders.drop_nulls("text")
    vectors = [
        *embedder.photos(pictures["key"].to_list(), listing.listed_sources(Table.of(pictures)), keep=True),
        *embedder.texts(texts["text"].to_list(), keep=True),
    ]
    embedded.parent.mkdir(parents=True, exist_ok=True)
    keys = [*pictures["key"], *texts["key"]]
    embedding.save(embedded, {key: vector.astype("float16") for key, vector in zip(keys, vectors, strict=True)})


def build_index(model: CatalogModel, items: Path, embedded: list[Path]) -> CatalogModel:
    model.embedder.take_in(embedded)
    return CatalogModel(model.job, model.files | model.index_of(load_table(items, "items")).files())
