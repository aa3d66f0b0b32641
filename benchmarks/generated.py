"""Generated inputs of awkward shapes, which nothing was tuned on. Each gives a job's settings and its table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

Case = tuple[dict[str, Any], pl.DataFrame]


def table(
    kind: str, rows: int, folder: Path, columns: int = 10, shops: int = 8, words: int = 0, classes: int = 2
) -> Case:
    random = np.random.default_rng(0)
    numbers, shop = random.normal(size=(rows, columns)).astype(np.float32).round(3), random.integers(shops, size=rows)
    signal = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] / 2 + random.normal(size=shops)[shop] / 2
    frame = pl.DataFrame(numbers).with_columns(id=np.arange(rows), shop=pl.format("shop {}", pl.Series(shop)))
    if words:
        drawn = random.zipf(1.2, (rows, words)) % 30_000
        signal += (drawn == 40).any(axis=1)
        frame = frame.with_columns(note=pl.Series([" ".join(map("w{}".format, row)) for row in drawn.tolist()]))
    if kind == "quantity":
        target = pl.Series(random.poisson(np.exp(signal.clip(-3, 3) / 2 + 1)))
    else:
        noisy = pl.Series(signal + random.normal(size=rows) / classes**0.5)
        target = pl.select(pl.format("class {}", (noisy.rank("ordinal") - 1) * classes // rows)).to_series()
    return {"kind": kind, "target": "y", "id": "id"}, frame.with_columns(y=target)


def programmes(rows: int, folder: Path) -> Case:
    from modelyard.components.linker.generated_listings import listings

    return {"kind": "linker", "target": "master_id", "id": "record_id"}, listings(rows, max(15, rows // 100), seed=7)


def photos(rows: int, size: tuple[int, int], folder: Path) -> Case:
    from PIL import Image, ImageDraw

    random, colours, made = np.random.default_rng(), ["red", "blue", "green", "black"], []
    grain = Image.effect_noise(size, 12).convert("RGB")
    for number in range(rows):
        colour, shape = colours[number % 4], ["ellipse", "rectangle"][number // 4 % 2]
        picture, corners = Image.new("RGB", size, "white"), np.sort(random.random((2, 2)), axis=0) / 3 + [[0], [0.6]]
        getattr(ImageDraw.Draw(picture), shape)((corners * size).ravel().tolist(), colour)
        Image.blend(picture, grain, 0.1).save(path := folder / f"{number}.jpg", quality=90)
        made.append({"id": number, "image": str(path), "title": f"A {colour} {shape}", "colour": colour})
    return {"kind": "catalog", "id": "id", "text": "title", "attributes": "colour"}, pl.DataFrame(made)


CASES: dict[str, Callable[[Path], Case]] = {
    "quantity, 300 rows": partial(table, "quantity", 300),
    "quantity, 300,000 rows": partial(table, "quantity", 300_000),
    "quantity, 3 million rows": partial(table, "quantity", 3_000_000),
    "quantity, 500 columns": partial(table, "quantity", 20_000, columns=500),
    "automl, 30,000 rows": partial(table, "automl", 30_000),
    "automl, 300,000 rows": partial(table, "automl", 300_000),
    "automl, 50,000-value category": partial(table, "automl", 300_000, shops=50_000),
    "automl, long text": partial(table, "automl", 10_000, words=500),
    "automl, 100 classes": partial(table, "automl", 20_000, classes=100),
    "linker, 10,000 rows": partial(programmes, 10_000),
    "linker, 100,000 rows": partial(programmes, 100_000),
    "catalog, 50 photos": partial(photos, 50, (300, 400)),
    "catalog, 500 photos": partial(photos, 500, (300, 400)),
    "catalog, 50 photos of 12 megapixels": partial(photos, 50, (3000, 4000)),
}
