"""Catalog quality for both encoders, embedding speed, simulated clicks, and search time in a large index.

usage: python benchmarks/catalog.py FOLDER [--quality] [--embedding] [--clicks] [--items 100000]

The folder holds job.yaml, train.parquet, gallery.parquet, test.parquet and queries.parquet.
"""

import argparse
import io
import json
from pathlib import Path

import numpy as np
import polars as pl
from measure import timed
from PIL import Image
from scipy.stats import spearmanr

import modelyard
from modelyard.components.multimodal import encoders, tokens
from modelyard.components.multimodal.click_training import train_clicks
from modelyard.components.multimodal.index import Index
from modelyard.components.multimodal.model import CatalogModel
from modelyard.storage import digest
from modelyard.tables.table import Table


def search_figures(group: str, found: list[list], relevant: list[list]) -> dict[str, float]:
    hits = np.array([np.isin(ids, right) for ids, right in zip(found, relevant, strict=True)])
    if group == "title":
        return {"title_r1": hits[:, 0].mean(), "title_r10": hits.any(axis=1).mean()}
    return {f"{group}_p10": hits.mean()}


def untrained_results(model: CatalogModel, asked: pl.DataFrame) -> list[list]:
    photos, ids = model.index.exact[:, model.space.likeness], model.index.items["id"].to_numpy()
    if "item" not in asked.columns:
        return ids[np.argsort(-model.space.meanings(asked["text"].to_list()) @ photos.T)[:, :10]].tolist()
    rows = [model.index.rows_by_key[str(item)][0] for item in asked["item"]]
    add, remove = (model.space.meanings(asked[name].to_list()) for name in ("add", "remove"))
    scores = (photos[rows] + 3 * add - 1.5 * remove) @ photos.T
    scores[np.arange(len(rows)), rows] = -np.inf
    return ids[np.argsort(-scores)[:, :10]].tolist()


def quality(folder: Path, model: CatalogModel, untrained: bool = False) -> dict[str, float]:
    figures = {}
    for (group,), asked in pl.read_parquet(folder / "queries.parquet").group_by("group", maintain_order=True):
        asked = asked.select(column for column in asked if column.count())
        if untrained:
            found = untrained_results(model, asked)
        else:
            found = model.search(asked).group_by("query", maintain_order=True).agg("id")["id"].to_list()
        figures |= search_figures(group, found, asked["relevant"].to_list())
    test = pl.read_parquet(folder / "test.parquet").join(model.index.items.select("id", "caption"), on="id")
    for name in [] if untrained else sorted({"type", "colour"} & set(test.columns)):
        pairs = test.select(name, "caption").iter_rows()
        named = [tokens.stem(true.split()[-1]) in map(tokens.stem, said.split()) for true, said in pairs]
        figures[f"caption_{name}"] = np.mean(named)
    return figures


def embedding_speed(model: CatalogModel, contents: list[bytes]) -> dict[str, float]:
    """From a file's bytes to its vector, for photos that no cache holds."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    folder = encoders.folder_of(model.job)
    processor, stock = AutoImageProcessor.from_pretrained(folder), AutoModel.from_pretrained(folder)
    unseen = [content + np.random.default_rng().bytes(8) for content in contents]

    @torch.inference_mode()
    def with_stock(batch: list[bytes]) -> None:
        for start in range(0, len(batch), 16):
            pictures = [Image.open(io.BytesIO(content)).convert("RGB") for content in batch[start : start + 16]]
            stock.get_image_features(**processor(images=pictures, return_tensors="pt"))

    rates = {}
    for name, embed in {
        "ours": lambda batch: model.embedder.photos(list(map(digest, batch)), batch),
        "stock": with_stock,
    }.items():
        embed(unseen[:8])
        rates[name] = len(unseen) / timed(lambda embed=embed: embed(unseen))[1]
    return rates | {"ratio": rates["ours"] / rates["stock"]}


def simulated_clicks(folder: Path, model: CatalogModel, shuffles: int = 100) -> dict[str, float]:
    """Redder and darker photos are planted to draw clicks. Each photo also has luck of its own, and few impressions."""
    random, sides = np.random.default_rng(0), []
    for name in ("train", "gallery"):
        table = Table.of(pl.read_parquet(folder / f"{name}.parquet"))
        listed = model.listed(table, model.columns[0])
        red, green, blue = listed.glances.mean(axis=(1, 2)).T
        appeal = sum((part - part.mean()) / part.std() for part in (red - (green + blue) / 2, -(red + green + blue)))
        sides.append((model.see(listed.table).looks, appeal))
    (looks, appeal), (new_looks, new_appeal) = sides
    impressions = np.ceil(random.lognormal(4.5, 1.3, len(looks)))
    rates = 1 / (1 + np.exp(3.5 - 0.3 * appeal - random.normal(0, 0.2, len(looks))))
    clicks, products = random.binomial(impressions.astype(int), rates).astype(float), np.arange(len(looks))
    planted = train_clicks(looks, clicks, impressions, products)
    orders = (random.permutation(len(looks)) for _ in range(shuffles))
    alarms = sum(train_clicks(looks, clicks[order], impressions[order], products).has_signal for order in orders)
    return {"rank_correlation": spearmanr(planted(new_looks), new_appeal)[0], "false_alarms": alarms / shuffles}


def search_time(folder: Path, model: CatalogModel, count: int) -> dict[str, float]:
    """The index is grown by blending random pairs of its real photos."""
    from modelyard.components.multimodal import search

    small, random = model.index, np.random.default_rng(0)
    (one, other), share = random.integers(len(small), size=(2, count)), random.uniform(0.5, 1, count).astype("f")
    vectors = share[:, None] * small.exact[one] + (1 - share[:, None]) * small.exact[other]
    items = small.items[one].with_columns(id=np.arange(count), key=np.arange(count).astype(str))
    large = CatalogModel(
        model.job,
        model.files
        | Index(
            items, vectors.astype("e"), share * small.chances[:, one] + (1 - share) * small.chances[:, other]
        ).files(),
    )
    queries = pl.read_parquet(folder / "queries.parquet").drop_nulls("text").group_by("group", maintain_order=True)
    texts = {group: asked.select("text").head(30) for (group,), asked in queries}
    figures = {}
    for name, asked in {"item": pl.DataFrame({"item": random.integers(count, size=50)}), **texts}.items():
        found = large.search(asked)
        figures[f"{name}_ms"] = 1e3 * np.median(
            [timed(lambda row=row: large.search(row))[1] for row in asked.iter_slices(1)]
        )
        usual, search.ALWAYS_EXACT = search.ALWAYS_EXACT, count
        figures[f"{name}_as_exact"] = len(found.join(large.search(asked), on=["query", "id"])) / len(found)
        search.ALWAYS_EXACT = usual
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for option in ("--quality", "--embedding", "--clicks"):
        parser.add_argument(option, action="store_true")
    parser.add_argument("--items", type=int)
    args = parser.parse_args()

    def report(name: str, figures: dict[str, float]) -> None:
        print(name, json.dumps({key: round(float(value), 3) for key, value in figures.items()}), flush=True)

    model, seconds = timed(lambda: modelyard.fit(args.folder / "job.yaml"))
    report("fit", {"seconds": seconds})
    if args.embedding:
        report(
            "photos a second",
            embedding_speed(model, pl.read_parquet(args.folder / "gallery.parquet")["image"][:96].to_list()),
        )
    if args.items:
        report(f"{args.items} items", search_time(args.folder, model, args.items))
    if args.quality:
        report("default", quality(args.folder, model))
        report("untrained", quality(args.folder, model, untrained=True))
        report("linear", quality(args.folder, modelyard.fit(args.folder / "job.yaml", encoder="linear")))
    if args.clicks:
        report("clicks", simulated_clicks(args.folder, model))


if __name__ == "__main__":
    main()
