"""Train a catalog model, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.features.rows import Summary
from modelyard.components.learners.member import Deadline
from modelyard.components.multimodal import embedding, encoders, listing
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.captions import DECODER, LEXICON, LIMITS
from modelyard.components.multimodal.clicks import CLICKS
from modelyard.components.multimodal.indexing import write_orders
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.listing import PHOTO
from modelyard.components.multimodal.model import CatalogModel
from modelyard.components.multimodal.reading import ATTRIBUTES, HEADS, OWN_WORDS
from modelyard.components.multimodal.ridge import whitening
from modelyard.components.multimodal.scoring import click_counts
from modelyard.components.multimodal.settling import settle
from modelyard.components.multimodal.spaces import JOINT, LOOKS, Projection
from modelyard.components.multimodal.splitting import LEARNED, Learned, held_out_rows, with_units
from modelyard.errors import UserError
from modelyard.job import Stage
from modelyard.locations import local_copy
from modelyard.model_format import Files, packed, unpacked, write_files
from modelyard.tables.handover import UNIT, load_table, save_table
from modelyard.tables.reading import read_text
from modelyard.tables.table import Array, Table
from modelyard.words import tell

__all__ = ["assemble", "plan", "prepare", "settle", "split", "train_part"]

MOST_TRAINING_PHOTOS, MOST_HELD_OUT_PHOTOS = 12_000, 2000
FEWEST_TRAINING_PHOTOS, FEWEST_HELD_OUT_PRODUCTS = 20, 3
POOLED_WIDTH, EARLY_WIDTH, EARLY_WEIGHT = 512, 128, 0.6
BUDGET_SHARES = {"heads": 0.4, "decoder": 0.5, "click rate": 0.1}
GIVEN_VECTORS, FEATURES, TEXTS, HELD_OUT = "word_vectors.npz", "features.npz", "texts.json", "held_out.npz"
KEPT_FILES = (ATTRIBUTES, OWN_WORDS, LOOKS, LEARNED)


class Part(BaseModel):
    name: str
    seed: int
    seconds: float | None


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
    files = {
        ATTRIBUTES: attributes.model_dump_json().encode(),
        OWN_WORDS: json.dumps(_own_words(job)).encode(),
        "summary.json": Summary(training=len(training), held_out=len(held_out), unlabelled=0)
        .model_dump_json()
        .encode(),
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
    lines = read_text(job.dictionary).splitlines() if job.dictionary else []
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

    files = {
        path.name: path.read_bytes() for name in (ATTRIBUTES, OWN_WORDS, GIVEN_VECTORS) for path in rows.glob(name)
    }
    attributes, descriptions = Attributes.model_validate_json(files[ATTRIBUTES]), listing.descriptions(job, table)
    raw = np.array([known[key] for key in table[PHOTO]], np.float32)
    texts = vectors(list(filter(None, descriptions)))
    files[LOOKS] = packed({"mean": raw.mean(axis=0), "matrix": _to_looks(raw, texts.shape[1]).astype(np.float16)})
    clicks, impressions = click_counts(job, table) if job.clicks else ([], [])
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
    write_files(features, files | {LEARNED: Learned.of(job, table).content})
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


def plan(job: CatalogJob, features: Path) -> dict[str, str]:
    return {
        name: Part(name=name, seed=job.seed, seconds=job.time_budget and share * job.time_budget).model_dump_json()
        for name, share in BUDGET_SHARES.items()
        if job.clicks or name != "click rate"
    }


def train_part(settings: str, features: Path, pretrained: Path | None, part: Path) -> None:
    order = Part.model_validate_json(settings)
    train = {"heads": _heads, "decoder": _decoder, "click rate": _click_rate}[order.name]
    write_files(part, train(order, features, unpacked((features / FEATURES).read_bytes())))


def _written(features: Path) -> tuple[dict[str, list[str]], Attributes, list[str]]:
    texts, own_words = (json.loads((features / name).read_bytes()) for name in (TEXTS, OWN_WORDS))
    return texts, Attributes.model_validate_json((features / ATTRIBUTES).read_bytes()), own_words


def _heads(order: Part, features: Path, data: dict[str, Array]) -> Files:
    from modelyard.components.multimodal.head_training import train_attributes, train_match
    from modelyard.components.multimodal.word_training import train_word_space

    (texts, attributes, own_words), deadline = _written(features), Deadline.after(order.seconds)
    raw, looks = data["raw"].astype(np.float32), data["looks"]
    pooled, described = raw[:, : data["texts"].shape[1]], np.array(list(map(bool, texts["descriptions"])))
    direct = pooled if len(data["phrases"]) else pooled[:, :0]
    files = {
        HEADS: packed(train_attributes(attributes, data["values"], looks, direct, data["phrases"], deadline.share(0.4)))
    }
    if pooled.shape[1]:
        return files | {JOINT: packed(train_match(data["texts"], pooled[described], looks[described], deadline))}
    given = next((unpacked(path.read_bytes()) for path in features.glob(GIVEN_VECTORS)), None)
    return files | train_word_space(
        list(filter(None, texts["everything"])), raw[described], own_words, given, order.seed
    )


def _decoder(order: Part, features: Path, data: dict[str, Array]) -> Files:
    from modelyard.components.multimodal.caption_targets import caption_targets, word_affinity
    from modelyard.components.multimodal.caption_training import train_decoder

    (texts, attributes, own_words), deadline = _written(features), Deadline.after(order.seconds)
    # One photo a product, or its other photos would pass for ground to name its brand.
    rows = [row for row in np.unique(data["products"], return_index=True)[1] if texts["titles"][row]]
    titles, looks = [texts["titles"][row] for row in rows], data["looks"][rows]
    captions, lexicon, limits = caption_targets(titles, data["values"][rows], looks, attributes, own_words)
    described = np.cumsum(list(map(bool, texts["descriptions"]))) - 1
    meanings = data["texts"][described[rows]] if len(data["texts"]) else data["texts"]
    pooled = data["raw"][rows, : meanings.shape[1]].astype(np.float32)
    limits["affinity"] = word_affinity(captions, len(lexicon.words), looks, pooled, meanings)
    decoder = train_decoder(captions, looks, len(lexicon.words), order.seed, deadline)
    return {DECODER: decoder, LEXICON: lexicon.model_dump_json().encode(), LIMITS: packed(limits)}


def _click_rate(order: Part, features: Path, data: dict[str, Array]) -> Files:
    from modelyard.components.multimodal.click_training import train_clicks

    model = train_clicks(data["looks"], data["clicks"], data["impressions"], data["units"])
    tell(model.said.en)
    return {CLICKS: model.model_dump_json().encode()}


def assemble(job: CatalogJob, features: Path, parts: list[Path]) -> CatalogModel:
    paths = [*(features / name for name in KEPT_FILES), *(path for part in parts for path in part.iterdir())]
    return CatalogModel(
        job.for_stage(Stage.TRAINING), {path.name: path.read_bytes() for path in sorted(paths, key=lambda p: p.name)}
    )
