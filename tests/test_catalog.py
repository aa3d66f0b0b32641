import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml
from shop import BRANDS, COLOURS, TYPES, catalog_job, products, save_encoder

import modelyard
from modelyard import UserError
from modelyard.components.multimodal import search
from modelyard.components.multimodal.attributes import Attributes
from modelyard.components.multimodal.caption_targets import caption_targets
from modelyard.components.multimodal.click_training import train_clicks
from modelyard.components.multimodal.indexing import build_index, embed, list_items, shards
from modelyard.tables.table import Table

GALLERY = products(120, 1, 1000)


def found(model, k=5, where=None, **query):
    results = model.search(pl.DataFrame([query]), k=k, where=where)
    return results.join(GALLERY, left_on="id", right_on="sku", maintain_order="left")


def share(results, **wanted):
    return len(results.filter(**wanted)) / len(results)


def reindexed(model, table):
    list_items(model.job.replacing(index="frame").given({"index": Table.of(table)}, {}), Path("items"))
    embed(*shards(Path("items")).values(), Path("items"), Path("embedded"))
    return build_index(model, Path("items"), [Path("embedded")])


def test_search_by_text_by_photo_and_by_a_change(catalog):
    assert share(found(catalog, text="Blue tank-top"), colour="blue", type="tank tops") >= 0.8
    assert found(catalog, image=GALLERY["photo"][7])["id"][0] == "01007"
    item = GALLERY.filter(colour="red", type="sandals")["sku"][0]
    assert item not in found(catalog, k=200, item=item)["id"]
    assert share(found(catalog, item=item, add="green", remove="red"), colour="green", type="sandals") >= 0.8
    assert share(found(catalog, item=item, remove="red"), colour="red") == 0
    assert share(found(catalog, text="bags", remove="black"), colour="black") == 0


def test_results_keep_the_frames_kind_and_the_ids_type(catalog):
    results = catalog.search(pd.DataFrame({"text": ["red", None], "item": [None, "01003"]}), k=3)
    assert list(results.columns) == ["query", "rank", "id", "score"]
    assert results[["query", "rank"]].to_numpy().tolist() == [[n // 3, n % 3 + 1] for n in range(6)]
    assert results.id.str.startswith("01").all()
    assert catalog.search(pd.DataFrame({"text": []})).empty


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"item": "7"}, "row 1, column 'item': The index has no item '7'"),
        ({"text": " "}, "The query is empty"),
        ({"image": b"no picture"}, "row 1, column 'image': The photo is damaged"),
        ({"words": "red"}, "No column says what to search for"),
        ({"text": "red", "where": {"color": "red"}}, "Did you mean 'colour'"),
        ({"text": "red", "where": {"colour": "gren"}}, "Did you mean 'green'"),
        ({"text": "red", "k": 0}, "Ask for 1 to"),
    ],
)
def test_a_bad_query_is_named(catalog, query, message):
    with pytest.raises(UserError, match=message):
        found(catalog, **query)


def test_own_text_and_attributes_count_and_a_product_comes_back_once(catalog):
    relabelled = GALLERY.with_columns(
        colour=pl.when(pl.col("sku") == "01005").then(pl.lit("ivory")).otherwise("colour")
    )
    model = reindexed(
        catalog, pl.concat([relabelled, relabelled.select("sku", photo=products(120, 5)["photo"])], how="diagonal")
    )
    assert [found(model, text=code)["id"][0] for code in ("ZX-2042", "zx2042", "01042")] == ["01042"] * 3
    assert found(model, text="Tessaro")["title"].str.contains("Tessaro").all()
    assert found(model, text="bags", where={"Colour": "IVORY"})["id"].to_list() == ["01005"]
    assert sorted(found(model, k=500, text="bags")["id"]) == GALLERY["sku"].to_list()


def test_an_items_id_is_not_read_as_html(catalog):
    model = reindexed(catalog, GALLERY.with_columns(sku="R&amp;D  " + pl.col("sku")))
    assert len(model.search(pl.DataFrame({"item": ["R&amp;D  01005"]}), k=3)) == 3


def test_a_large_index_shortlists_to_the_same_results(catalog, monkeypatch):
    exact = found(catalog, text="red bags")["id"].to_list(), found(catalog, item="01001")["id"].to_list()
    monkeypatch.setattr(search, "ALWAYS_EXACT", 10)
    monkeypatch.setattr(search, "SHORTLIST", 5)
    assert (found(catalog, text="red bags")["id"].to_list(), found(catalog, item="01001")["id"].to_list()) == exact


def test_captions_keep_to_the_attributes_and_name_no_brand_without_ground(catalog):
    captions = catalog.predict(GALLERY)["caption"]
    assert set(captions) <= {f"{colour} {kind}".title() for colour in COLOURS for kind in TYPES}
    assert (captions.str.to_lowercase() == GALLERY["colour"] + " " + GALLERY["type"]).mean() > 0.8


def test_caption_targets_drop_japanese_brands_and_sizes_and_keep_the_grammar():
    random = np.random.default_rng(0)
    colours, sizes, brands = (
        random.choice(choices, 200).tolist()
        for choices in (["黒", "緑"], ["S", "XL"], ["【ノルビック】", "アルタマルの"])
    )
    spelled = {"黒": "黒い", "緑": "緑の"}
    texts = [
        f"{brand}{spelled[colour]}サンダル {size}" for brand, colour, size in zip(brands, colours, sizes, strict=True)
    ]
    columns = {"colour": colours, "type": ["サンダル"] * 199 + ["靴"], "size": sizes}
    looks, attributes = random.normal(size=(200, 8)).astype("f"), Attributes.of(columns)
    looks[:, 0] += 9 * (np.array(colours) == "黒")
    captions, lexicon, _ = caption_targets(texts, attributes.numbered(columns, 200), looks, attributes, [])
    assert {tuple(caption) for caption in captions[:199]} == {(1, 2)}
    assert set(lexicon.spellings[:2]) == set(spelled.values())


def test_a_broken_photo_keeps_its_row(catalog, capsys):
    rows = GALLERY[:40].with_columns(photo=pl.when(pl.col("sku") != "01002").then("photo").otherwise(pl.lit(b"GIF8")))
    answers, whole = catalog.predict(rows), catalog.predict(GALLERY[:40])
    assert answers.row(2) == ("01002", None, None)
    assert answers["caption"][3:].equals(whole["caption"][3:])
    assert "Skipped the frame, row 3, column 'photo'" in capsys.readouterr().err


def test_a_planted_click_effect_is_found_and_listed(catalog, cli):
    rates = catalog.predict(GALLERY)["click_rate"]
    assert rates.filter(GALLERY["colour"] == "red").mean() > 2 * rates.filter(GALLERY["colour"] != "red").mean()
    catalog.save("saved")
    listed = json.loads(cli("top", "saved", "-k", 5, "--json").stdout)["photos"]
    assert [photo["caption"].split()[0] for photo in listed] == ["Red"] * 5
    assert len(cli("search", "saved", "--item", "01001", "--where", "type=bags", "-k", 3).stdout.splitlines()) == 4


def test_shuffled_clicks_give_the_base_rate_and_thin_rows_do_not_mislead():
    random, units = np.random.default_rng(0), np.arange(400)
    looks, shown = random.normal(size=(400, 20)).astype(np.float32), np.where(units % 4, 1000.0, 1)
    clicks = random.binomial(shown.astype(int), 0.03 * np.exp(0.3 * looks[:, 0])).astype(float)
    clicks[shown == 1] = looks[shown == 1, 1] > 0
    weights = train_clicks(looks, clicks, shown, units).weights
    assert weights[0] > 3 * abs(weights[1])
    order = random.permutation(400)
    shuffled = train_clicks(looks, clicks[order], shown[order], units)
    assert shuffled.said.en.startswith("No signal")
    assert set(shuffled(looks)) == {clicks.sum() / shown.sum()}


def test_a_saved_model_finds_the_same(catalog):
    catalog.save("saved")
    assert found(modelyard.load("saved"), text="red bags").equals(found(catalog, text="red bags"))


def test_japanese_text_with_an_image_only_encoder_and_inferred_columns(tmp_path):
    gallery, table = products(60, 1, 1000, japanese=True), products(japanese=True)
    table = table.with_columns(title=pl.col("title") + " No." + pl.col("sku"), brand_id=pl.int_range(160) % 30)
    encoder = save_encoder(tmp_path / "vit", reads_text=False)
    model = modelyard.fit(kind="catalog", data=table, index=gallery.select("sku", "photo"), encoder=encoder)
    assert (model.job.image, model.job.id, model.job.text) == ("photo", "sku", ["title"])
    assert model.job.attributes == ["colour", "type"]
    captions = model.predict(gallery)["caption"]
    assert (captions == gallery["colour"] + "の" + gallery["type"]).mean() > 0.7
    assert not captions.str.contains_any([" ", *BRANDS]).any()
    best = model.search(pl.DataFrame({"text": ["青いサンダル"]}), 3).join(gallery, left_on="id", right_on="sku")
    assert share(best, type="サンダル") == 1


@pytest.mark.downloads
def test_the_linear_encoder_maps_vgg16_onto_word_vectors_from_a_file():
    words, random = [*COLOURS, "sandals", "tank", "tops", "bags", "crimson"], np.random.default_rng(0)
    vectors = random.normal(size=(len(words), 200))
    vectors[-1] = vectors[0]
    lines = [f"{len(words)} 200", *(" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True))]
    Path("vectors.txt").write_text("\n".join(lines))
    job = catalog_job("linear", word_vectors="vectors.txt", time_budget=2, attributes=[])
    model = modelyard.fit(data=products(60), index=GALLERY[:40].select("sku", "photo"), **job)
    assert model.space.matrix.shape == (8192, 200)
    assert share(found(model, text="crimson"), colour="red") >= 0.8


def test_the_pipeline_reports_and_a_new_index_trains_nothing(encoder, open_report):
    Path("photos").mkdir()
    table = products(200).with_columns(title="<script>" + pl.col("title"))
    for sku, content in table.select("sku", "photo").iter_rows():
        Path(f"photos/{sku}.png").write_bytes(content)
    Path("photos/00003.png").write_bytes(b"broken")
    table = table.with_columns(photo="photos/" + pl.col("sku") + ".png")
    table[:180].write_csv("items.csv")
    table[:190].select("sku", "photo").write_csv("index.csv")
    job = catalog_job(encoder, name="shop", data="items.csv", index="index.csv", clicks="clicked", impressions="shown")
    Path("job.yaml").write_text(yaml.safe_dump(job))

    first = modelyard.run("job.yaml")
    assert first.promoted
    assert first.metrics["precision_at_10"] > first.metrics["untrained_precision_at_10"]
    assert 1 < first.metrics["click_lift_low"] < first.metrics["click_lift"] < first.metrics["click_lift_high"]
    assert {"embed: shard 1 of 1", "train catalog: decoder", "build the index"} <= {step.name for step in first.steps}
    page = open_report(first.report)
    assert page.locator("#map img").count() == first.metrics["held_out_rows"]
    assert "<script>" in page.inner_text("#captions")
    assert "row 5, column 'photo'" in page.inner_text("#skipped")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    table.select("sku", "photo").write_csv("index.csv")
    second = subprocess.run(
        [sys.executable, "-c", "import modelyard; modelyard.run('job.yaml')"],
        capture_output=True,
        text=True,
        check=True,
    ).stderr
    assert "Embedded 10 of 10 new photos" in second
    assert all(f"{name}: cached" in second for name in ("build features", "heads", "decoder", "evaluate"))
    assert len(modelyard.load("shop").index) == 199
