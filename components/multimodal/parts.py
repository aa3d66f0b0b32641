"""The parts of a catalog that train side by side: the heads, the caption decoder and the click rate."""

import json
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from modelyard.components.learners.deadline import Deadline
from modelyard.components.multimodal.attribute_reader import ATTRIBUTES, HEADS, OWN_WORDS
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.captions import DECODER, LEXICON, LIMITS
from modelyard.components.multimodal.clicks import CLICKS
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.spaces import JOINT
from modelyard.model_format import Files, packed, unpacked, write_files
from modelyard.tables.table import Array
from modelyard.words import tell

BUDGET_SHARES = {"heads": 0.4, "decoder": 0.5, "click rate": 0.1}
GIVEN_VECTORS, FEATURES, TEXTS = "word_vectors.npz", "features.npz", "texts.json"


class Part(BaseModel):
    name: str
    seed: int
    seconds: float | None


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
