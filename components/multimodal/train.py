"""Train a catalog model, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import polars as pl

from modelyard.components.features.rows import Summary
from modelyard.components.multimodal import embedding, encoders, listing
from modelyard.components.multimodal.attribute_reader import ATTRIBUTES, OWN_WORDS
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.indexing import write_orders
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.listing import PHOTO
from modelyard.components.multimodal.model import CatalogModel
from modelyard.components.multimodal.parts import FEATURES, GIVEN_VECTORS, TEXTS, plan, train_part
from modelyard.components.multimodal.ridge import whitening
from modelyard.components.multimodal.settling import settle
from modelyard.components.multimodal.spaces import LOOKS, Projection
from modelyard.components.multimodal.splitting import LEARNED, LearnedProducts, held_out_rows, with_units
from modelyard.errors import UserError
from modelyard.job import Stage
from modelyard.locations import local_copy
from modelyard.model_format import packed, read_files, write_files
from modelyard.tables.handover import UNIT, load_table, save_table
from modelyard.tables.reading import read_text
from modelyard.tables.table import Array, Table
from modelyard.words import tell

__all__ = ["assemble", "plan", "prepare", "settle", "split", "train_part"]

MOST_TRAINING_PHOTOS, MOST_HELD_OUT_PHOTOS = 12_000, 2000
FEWEST_TRAINING_PHOTOS, FEWEST_HELD_OUT_PRODUCTS = 20, 3
POOLED_WIDTH, EARLY_WIDTH, EARLY_WEIGHT = 512, 128, 0.6
HELD_OUT = "held_out.npz"
KEPT_FILES = (ATTRIBUTES, OWN_WORDS, LOOKS, LEARNED)


def split(job: CatalogJob, rows: Path, *, hold_out: bool) -> None:
    keys = ["data", "holdout"] if hold_out and isinstance(job.holdout, str) else ["data"]
    listings = [listing.list_photos(job, job.table(key)) for key in keys]
    for key, listed in zip(keys, listings, strict=True):
        listing.report_skipped(listed.skipped, len(job.table(key)), job.table(key).source)
    data, *given = (table.without(table[job.image or ""].name) for table in with_units(job, listings))
    if given:
        tested = np.isin(data[UNIT].to_numpy(), given[0][UNIT].to_numpy())
    else:
        tested = held_out_rows(job, data) if hold_out else np.zeros(len(data), bool)
    training = _first(data.take(~tested), MOST_TRAINING_PHOTOS)
    held_out = _first(given[0] if given else data.take(tested), MOST_HELD_OUT_PHOTOS)
    described = held_out.take(np.array(list(map(bool, listing.descriptions(job, held_out))), bool))
    if len(training) < FEWEST_TRAINING_PHOTOS or (hold_out and described[UNIT].n_unique() < FEWEST_HELD_OUT_PRODUCTS):
        cause = f"The split leaves {len(training)} photos to train on and {len(described)} with text to test on."
        raise UserError(data.source, cause, "Add products, or change `holdout`. Copies of a photo stay together.")
    if len(training) < (~tested).sum():
        tell(f"The heads learn from {len(training):,} of {(~tested).sum():,} photos. The index holds them all.")

    attributes = Attributes.of(listing.attribute_columns(job, training))
    summary = Summary(training=len(training), held_out=len(held_out), unlabelled=0)
    files = {
        ATTRIBUTES: attributes.model_dump_json().encode(),
        OWN_WORDS: json.dumps(_own_words(job)).encode(),
        "summary.json": summary.model_dump_json().encode(),
        "skipped.json": json.dumps([[e.place, e.cause] for listed in listings for e in listed.skipped]).encode(),
    }
    if job.word_vectors:
        from modelyard.components.multimodal.word_training import read_word_vectors

        files[GIVEN_VECTORS] = packed(read_word_vectors(local_copy(job.word_vectors)))
    write_files(rows, files)
    save_table(training.without(listing.CONTENT, listing.THUMBNAIL), rows, "training")
    save_table(held_out, rows, "holdout")
    texts = [*listing.descriptions(job, training), *listing.descriptions(job, held_out), *attributes.phrase_texts]
    write_orders(job, rows, [training, held_out], texts if encoders.reads_text(job) else [])


def _first(table: Table, most: int) -> Table:
    """In an order that does not depend on the file's."""
    order = table.frame.select(pl.arg_sort_by(UNIT, PHOTO, maintain_order=True)).to_series().to_numpy()
    return table.take(order[:most])


def _own_words(job: CatalogJob) -> list[str]:
    """The first cell of each line, so that a plain list, MeCab's and Sudachi's user dictionaries all do."""
    lines = read_text(job.dictionary, job.read_options([])).splitlines() if job.dictionary else []
    return sorted(
        {unicodedata.normalize("NFKC", line).replace("\t", ",").split(",")[0].strip() for line in lines} - {""}
    )


def prepare(job: CatalogJob, rows: Path, features: Path, *embedded: Path) -> None:
    table, known = load_table(rows, "training"), embedding.Known()
    for path in embedded:
        known |= embedding.load(path)

    def vectors(texts: list[str]) -> Array:
        found = [known[key] for text in texts if (key := embedding.text_key(text)) in known]
        return np.array(found, np.float32) if found else np.zeros((0, 0), np.float32)

    files = read_files(rows, ATTRIBUTES) | read_files(rows, OWN_WORDS) | read_files(rows, GIVEN_VECTORS)
    attributes, descriptions = Attributes.model_validate_json(files[ATTRIBUTES]), listing.descriptions(job, table)
    raw = np.array([known[key] for key in table[PHOTO]], np.float32)
    texts = vectors(list(filter(None, descriptions)))
    files[LOOKS] = packed({"mean": raw.mean(axis=0), "matrix": _to_looks(raw, texts.shape[1]).astype(np.float16)})
    clicks, impressions = listing.click_counts(job, table) if job.clicks else ([], [])
    arrays = {
        "raw": raw.astype(np.float16),
        "looks": Projection(files[LOOKS])(raw),
        "texts": texts,
        "phrases": vectors(attributes.phrase_texts),
        "values": attributes.numbered(listing.attribute_columns(job, table), len(table)),
        "units": table[UNIT].to_numpy(),
        "products": table[listing.PRODUCT].to_numpy(),
    }
    written = {
        "descriptions": descriptions,
        "titles": listing.descriptions(job, table, columns=1),
        "everything": listing.texts(table, [*job.text, *job.attributes]),
    }
    files |= {
        FEATURES: packed(arrays | {"clicks": clicks, "impressions": impressions}),
        TEXTS: json.dumps(written).encode(),
    }
    write_files(features, files | {LEARNED: LearnedProducts.of(job, table).content})
    held_out = load_table(rows, "holdout")
    needed = [*held_out[PHOTO], *map(embedding.text_key, listing.descriptions(job, held_out))]
    embedding.save(features / HELD_OUT, {key: known[key] for key in needed if key in known})


def _to_looks(raw: Array, pooled: int) -> Array:
    """An image-text model's `pooled` features keep their own scales; all others are standardised first."""
    from scipy.linalg import block_diag

    rest = raw[:, pooled:]
    spread = rest.std(axis=0) + 0.1 * rest.std(axis=0).mean() + 1e-4
    if not pooled:
        return np.asarray(whitening(rest / spread, POOLED_WIDTH, power=0.25) / spread[:, None])
    early = EARLY_WEIGHT * whitening(rest / spread, EARLY_WIDTH, power=0.5) / spread[:, None]
    return np.asarray(block_diag(whitening(raw[:, :pooled], POOLED_WIDTH, power=0.25), early))


def assemble(job: CatalogJob, features: Path, parts: list[Path]) -> CatalogModel:
    files = {name: (features / name).read_bytes() for name in KEPT_FILES}
    files |= {name: content for part in parts for name, content in read_files(part).items()}
    return CatalogModel(job.for_stage(Stage.TRAINING), dict(sorted(files.items())))
