"""Reading photos, keeping their features, and keeping copies on one side of the split."""

import io
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image
from shop import catalog_job, encoded, picture, products

from modelyard import UserError
from modelyard.components.multimodal import embedding, encoders, listing, photos, tokens
from modelyard.components.multimodal.splitting import with_units
from modelyard.job_file import load_job
from modelyard.storage import digest
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Table

UPRIGHT = picture("red", "sandals", np.random.default_rng(0)).resize((128, 96))


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(UPRIGHT.rotate(90, expand=True), "JPEG", exif=exif, quality=95)


def transparent():
    pixels = np.array(UPRIGHT.convert("RGBA"))
    pixels[(pixels == 255).all(axis=2)] = 0
    return encoded(Image.fromarray(pixels))


GREY = UPRIGHT.convert("L")
FORMS = {
    "EXIF rotation": (rotated(), UPRIGHT),
    "transparency": (transparent(), UPRIGHT),
    "CMYK": (encoded(UPRIGHT.convert("CMYK"), "JPEG", quality=95), UPRIGHT),
    "WebP": (encoded(UPRIGHT, "WEBP", quality=95), UPRIGHT),
    "greyscale": (encoded(GREY), GREY),
    "16 bits": (encoded(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)), GREY),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_photo_is_read_as_a_person_sees_it(form):
    content, expected = FORMS[form]
    assert np.abs(np.asarray(photos.decode(content), float) - np.asarray(expected.convert("RGB"))).mean() < 2


def test_a_very_thin_picture_has_a_thumbnail():
    assert Image.open(io.BytesIO(photos.thumbnail(Image.new("RGB", (600, 1))))).size == (photos.THUMBNAIL_SIDE, 1)


def test_a_huge_photo_is_refused_before_it_is_decoded():
    with pytest.raises(photos.BrokenPhoto, match="million pixels"), pytest.warns(Image.DecompressionBombWarning):
        photos.decode(encoded(Image.new("1", (10_000, 9000))))


def test_paths_start_at_the_table_or_else_at_the_job(tmp_path):
    Path("shop/photos").mkdir(parents=True)
    Path("shop/photos/靴 1.png").write_bytes(encoded(UPRIGHT))
    frame = pl.DataFrame({"photo": ["photos\\靴 1.png", None]})
    expected = [str(tmp_path / "shop/photos/靴 1.png"), None]
    assert photos.sources(Table.of(frame, "shop/items.csv"), "photo") == expected
    assert photos.sources(Table.of(frame, "shop/tables/items.csv"), "photo", ["shop"]) == expected


def test_more_than_one_broken_photo_in_twenty_stops_the_run(encoder):
    import modelyard

    table = products(100).with_columns(photo=pl.when(pl.col("sku") >= "00006").then("photo"))
    with pytest.raises(UserError, match=r"6 of 100 photos are missing or broken.*row 1, column 'photo'"):
        modelyard.fit(data=table, **catalog_job(encoder))


def test_a_products_photos_and_their_resized_copies_are_one_unit(encoder):
    table = products(30)
    resized = encoded(photos.decode(table["photo"][0]).resize((256, 256), Image.Resampling.NEAREST), "JPEG", quality=90)
    extra = table[:3].with_columns(
        sku=pl.Series(["x", "00001", "y"]), photo=pl.Series([resized, encoded(UPRIGHT), table["photo"][2]])
    )
    job = load_job(None, catalog_job(encoder, data=pl.concat([table, extra])))
    units = with_units(job, [listing.list_photos(job, job.table("data"))])[0][UNIT]
    assert units[30:].to_list() == units[:3].to_list()
    assert units.n_unique() == 30


def test_embedding_resumes_from_what_was_saved_and_survives_a_damaged_cache(encoder, monkeypatch):
    job = load_job(None, catalog_job(encoder, data=products(40)))
    job, contents = job.replacing(revision=encoders.current_revision(job)), products(40)["photo"].to_list()
    keys, network, looked_at = list(map(digest, contents)), embedding.Embedder(job).network, []
    look = network.photos

    def counted(pictures):
        looked_at.extend(pictures)
        if len(looked_at) == 24:
            raise KeyboardInterrupt
        return look(pictures)

    monkeypatch.setattr(embedding, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(network, "photos", counted)
    with pytest.raises(KeyboardInterrupt):
        embedding.Embedder(job).photos(keys, contents, keep=True)
    first = embedding.Embedder(job).photos(keys, contents, keep=True)
    assert len(looked_at) == 24 + 24
    os.truncate(next(Path(embedding.Embedder(job).folder).iterdir()), 100)
    assert np.array_equal(embedding.Embedder(job).photos(keys, contents), first)
    assert len(looked_at) == 48 + 8


def test_katakana_words_stay_whole_and_the_shops_own_words_win():
    assert tokens.words("白のオフショルダーブラウスとTシャツ") == [
        "白",
        "の",
        "オフショルダーブラウス",
        "と",
        "Tシャツ",
    ]
    assert tokens.words("抜け感ガウチョパンツ", ["抜け感", "ガウチョ"]) == ["抜け感", "ガウチョ", "パンツ"]
    assert tokens.joined(tokens.words("Nike の 黒い 靴")) == "Nikeの黒い靴"
    assert tokens.stem("T-shirts") == tokens.stem("Ｔ shirt")
