"""Operators' edits: the log, its replay, and the two pages in a real browser."""

import base64
import dataclasses
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
import requests
import yaml
from conftest import COMMAND
from playwright.sync_api import expect
from retraining import candidate, register, retrain
from servers import serving, wait_until
from shop import catalog_job, products, save_encoder

import modelyard
from modelyard import UserError
from modelyard.components.linker.generated_listings import listings
from modelyard.edits import Edit
from modelyard.registry import edit_log
from modelyard.registry.edit_log import EditLog
from modelyard.registry.editing import undo_edits
from modelyard.serving.follower import Follower
from modelyard.tables.handover import load_table

expect.set_options(timeout=30_000)
LINKER = {"kind": "linker", "target": "master_id", "id": "record_id", "text": ["title", "summary"], "time_budget": 4}
LINKER |= {"categories": ["station"], "start": "start", "end": "end", "precision": 0.9}
LISTINGS = listings(4400, 120)
PAST = LISTINGS[:4000]
STRANGERS = LISTINGS[4000:4006].with_columns(
    title=pl.Series([f"<i>海底鉄道</i>の夜 #{n}" for n in (1, 2, 3, 4)] + ["料理の鉄則", "=紅葉めぐり"]),
    summary=pl.lit(""),
)
WAITING = pl.concat([STRANGERS, LISTINGS[4006:].filter(pl.col("master_id").is_in(PAST["master_id"].implode()))]).drop(
    "master_id"
)


@pytest.fixture(scope="module")
def first_linker(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("linker"))
        patch.setenv("MODELYARD_HOME", "none")
        return candidate(PAST, **LINKER)


@pytest.fixture
def linker(first_linker):
    assert register(first_linker).verdict.promoted
    WAITING.write_csv("waiting.csv")


def answers(rows=WAITING, model="shoes"):
    return modelyard.load(model).predict(rows)


def test_writers_at_once_lose_nothing_across_pages(linker, monkeypatch):
    monkeypatch.setattr(edit_log, "PAGE_ENTRIES", 5)

    def write(writer):
        log = EditLog("shoes")
        for n in range(8):
            log.append([Edit(action="create", master=f"{writer}-{n}", name="長" * (3000 if n == 3 else 1))])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, "abc"))
    masters = [edit.master for edit in EditLog("shoes").read()]
    assert sorted(masters) == [f"{writer}-{n}" for writer in "abc" for n in range(8)]
    assert [master for master in masters if master[0] == "b"] == [f"b-{n}" for n in range(8)]


def test_an_operator_works_through_the_page_by_keyboard(linker, open_page):
    before = answers()
    with serving(COMMAND, "review", "shoes", "waiting.csv") as address:
        page = open_page(address)

        def press(key, text="", then="Enter"):
            page.keyboard.press(key)
            if text:
                page.locator("dialog[open] input").first.fill(text)
                page.wait_for_timeout(500)
                page.keyboard.press(then)

        def saved(text):
            expect(page.locator("#message")).to_contain_text(text)

        expect(page.locator("#record h2")).to_be_visible()
        while "海底鉄道" not in page.inner_text("#record h2"):
            press("s")
        expect(page.locator("#record")).to_contain_text("4 alike records")
        assert page.inner_text("#record h2").startswith("<i>")
        press("n", "海底鉄道")
        saved("Created 海底鉄道")
        created = answers(STRANGERS)["master"][0]
        assert answers(STRANGERS)["master"][:4].to_list() == [created] * 4
        later = answers(STRANGERS[:1].with_columns(record_id=-1, title=pl.lit("<i>海底鉄道</i>の夜 #5")))
        assert later.select("master", "decision", "candidate_1").row(0) == (None, "suggest", created)

        press("r", "海底鉄道", then="Tab")
        page.locator("dialog[open] input[name=station]").fill("")
        expect(page.locator("#note")).to_contain_text("alter 0 links")
        page.wait_for_timeout(500)
        press("Enter")
        saved("The rule is in force")
        assert answers(STRANGERS[:1].with_columns(title=pl.lit("続・海底鉄道")))["decision"][0] == "rule"

        automatic = before.with_row_index().filter(decision="auto").row(0, named=True)
        press("f", f"{WAITING['title'][automatic['index']]} {automatic['record_id']}")
        expect(page.locator("#record")).to_contain_text("linked automatically")
        press("/", "海底")
        saved("Linked to 海底鉄道")
        assert answers()["master"][automatic["index"]] == created
        press("u")
        saved("Undone")
        assert answers()["master"][automatic["index"]] == automatic["master"]

        press("s")
        while not page.locator(".tag.audit").count():
            press("s")
        assert page.locator("#candidates .examples").first.inner_text()
        press("1")
        expect(page.locator("#precision")).to_contain_text(re.compile(r"100\.0% \(1 of 1; 95% interval 2\.5%–100\.0%"))

        press("m", str(automatic["master"]))
        expect(page.locator("dialog[open] h2")).to_contain_text("into which")
        page.keyboard.type("海底")
        press("Enter")
        saved("Merged")
        assert automatic["master"] not in answers()["master"]
        page.get_by_text("日本語").click()
        expect(page.locator("#counts")).to_contain_text("確認済み 5 件")


def test_writes_need_a_token_when_one_is_set_and_never_come_from_another_site(linker):
    decision = {"rows": [0], "master": None}
    with serving(COMMAND, "review", "shoes", "waiting.csv") as address:
        for status, options in (
            (403, {"json": decision, "headers": {"Origin": "http://elsewhere.example"}}),
            (403, {"json": decision, "headers": {"Host": "elsewhere.example"}}),
            (415, {"data": json.dumps(decision)}),
            (400, {"json": decision | {"file": "last week's"}}),
            (400, {"json": decision | {"master": "no such master"}}),
        ):
            assert requests.post(f"{address}/api/edit", timeout=60, **options).status_code == status
    assert not len(modelyard.export_edits("shoes"))
    with (
        serving(COMMAND, "review", "shoes", "waiting.csv", MODELYARD_TOKEN="open-sesame") as address,
        requests.Session() as session,
    ):
        assert session.get(address, params={"token": "wrong"}).status_code == 401
        assert session.post(f"{address}/api/queue", json={}).status_code == 401
        assert session.get(address, params={"token": "open-sesame"}).url == f"{address}/"
        assert session.post(f"{address}/api/edit", json=decision).ok


def test_decisions_outlast_a_retrain_and_a_rollback_and_never_reach_the_evaluation(first_linker, linker, cli):
    master, held_out = PAST["master_id"][0], load_table(first_linker.rows, "holdout").frame.select(PAST.columns)
    other = held_out.filter(pl.col("master_id") != master)[:1]
    decided = pl.concat([STRANGERS[4:], PAST.filter(pl.col("master_id") != master)[:1], other]).with_columns(
        master_id=pl.lit(master)
    )
    decided.write_csv("decided.csv")
    with serving(COMMAND, "serve", "shoes") as address:
        assert modelyard.import_edits("shoes", "decided.csv") == 4
        body = {"instances": json.loads(decided.write_json())}
        wait_until(
            lambda: (
                requests.post(f"{address}/predict", json=body, timeout=60).json()["predictions"][0]["decision"]
                == "person"
            ),
            60,
        )

    made = candidate(PAST, **LINKER)
    assert made.digests["fingerprint"] != first_linker.digests["fingerprint"]
    assert load_table(made.rows, "holdout").frame.equals(load_table(first_linker.rows, "holdout").frame)
    assert load_table(made.rows, "training").frame.join(decided, on="record_id")["master_id"].to_list() == [master]
    assert (
        load_table(made.rows / "all", "training").frame.join(decided, on="record_id")["master_id"].to_list()
        == [master] * 4
    )
    register(made)
    for move in (lambda: modelyard.promote("shoes", 2, force=True), lambda: modelyard.rollback("shoes")):
        move()
        assert answers(decided)["master"].to_list() == [master] * 4
    modelyard.load("shoes").save("saved")
    assert answers(decided, "saved")["master"].to_list() == [master] * 4

    cli("edits", "export", "shoes", "-o", "edits.csv")
    assert modelyard.import_edits("shoes", "edits.csv") == 0
    register(dataclasses.replace(first_linker, job=first_linker.job.replacing(name="copy")))
    assert json.loads(cli("edits", "import", "copy", "edits.csv", "--json").stdout) == {"edits": 4}
    assert modelyard.export_edits("copy").equals(modelyard.export_edits("shoes"))


def test_corrections_hold_for_twins_for_later_records_and_in_a_saved_folder(linker):
    known = PAST.join(answers(PAST[:200]).filter(decision="auto"), on="record_id")[:1].select(PAST.columns)
    twins, masters = pl.concat([known, known.with_columns(record_id=-known["record_id"] - 1)]), ["one", "another"]
    modelyard.import_edits("shoes", twins.with_columns(master_id=pl.Series(masters)))
    later = known.with_columns(record_id=pl.col("record_id") + 10**6, summary=pl.lit("次回"))
    assert answers(later).select("master", "candidate_1").row(0) == (None, "another")
    assert answers(twins.with_columns(summary=pl.lit("改訂")).to_pandas())["master"].tolist() == masters
    modelyard.load("shoes").save("saved")
    assert Follower("saved").current.model.predict(twins)["master"].to_list() == masters

    log = EditLog("shoes")
    with pytest.raises(UserError, match="not a date"):
        log.append([Edit(action="link", record={"title": "x", "start": "soon"})], checked_on=modelyard.load("shoes"))
    undo_edits("shoes", [edit.id for edit in log.read()])
    assert answers(twins)["decision"].to_list() == ["auto"] * 2


def test_rules_check_lists_the_past_links_that_would_change(linker, cli):
    title, master = PAST["title"][0][:3], PAST["master_id"][0]
    PAST.write_parquet("past.parquet")
    Path("job.yaml").write_text(yaml.safe_dump(LINKER | {"name": "shoes", "data": "past.parquet"}))
    pl.DataFrame({"title": [title], "master": ["elsewhere"]}).write_csv("new.csv")
    assert "alter 0 of 4,000" in cli("rules", "check", "job.yaml").stderr
    altered = json.loads(cli("rules", "check", "job.yaml", "--rules", "new.csv", "--json").stdout)
    assert {"row": 1, "linked": str(master), "rule_says": "elsewhere", "rule": "row 2"}.items() <= altered[0].items()


def test_products_added_and_removed_outlast_a_new_encoder_a_rollback_and_a_restart(encoder, tmp_path, cli, open_page):
    table, new = products(200), products(3, seed=5, start=500)
    retrain(table[:160], **catalog_job(encoder, time_budget=2))
    new[:1].write_parquet("new.parquet")
    cli("items", "add", "shoes", "new.parquet")
    assert modelyard.add_items("shoes", new[1:2].to_pandas()) == modelyard.remove_items("shoes", "00001") == 1
    with pytest.raises(UserError, match="no item 'nothing'"):
        modelyard.remove_items("shoes", ["00002", "nothing"])

    def check(address, version):
        def search(query):
            return requests.post(f"{address}/search", json={"instances": [query], "k": 500}, timeout=120).json()

        wait_until(lambda: search({"text": "red"})["model_version"] == version)
        assert not {"00001", "00002"} & {row["id"] for row in search({"text": "red"})["results"]}
        for sku, photo in new.select("sku", "photo").iter_rows():
            assert search({"image": base64.b64encode(photo).decode()})["results"][0]["id"] == sku

    with serving(COMMAND, "serve", "shoes") as address:
        row = new.row(2, named=True) | {
            "photo": base64.b64encode(new["photo"][2]).decode(),
            "title": "<q>Rare find",
        }
        assert (
            requests.delete(
                f"{address}/items/00002", headers={"Origin": "http://elsewhere.example"}, timeout=120
            ).status_code
            == 403
        )
        assert requests.post(f"{address}/items", json={"instances": [row]}, timeout=120).ok
        assert requests.delete(f"{address}/items/00002", timeout=120).ok
        check(address, "1")

        page = open_page(address)
        page.fill("#text", "rare find")
        page.keyboard.press("Enter")
        expect(page.locator(".result").first).to_contain_text("<q>Rare find")
        page.locator(".result").first.click()
        expect(page.locator("#results")).not_to_contain_text("Rare")
        page.fill("#add", "blue")
        page.select_option("select[name=type]", "bags")
        expect(page.locator(".result").first).to_contain_text("Blue Bags")
        page.fill("#add", "")
        page.select_option("select[name=type]", "")
        page.set_input_files("#file", {"name": "photo.png", "mimeType": "image/png", "buffer": new["photo"][0]})
        expect(page.locator(".result").first).to_contain_text(f"{new['colour'][0]} {new['type'][0]}".title())
        page.wait_for_load_state("networkidle")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        retrain(table, **catalog_job(save_encoder(tmp_path / "other", seed=1), time_budget=2))
        modelyard.promote("shoes", 2, force=True)
        check(address, "2")
    modelyard.rollback("shoes")
    with serving(COMMAND, "serve", "shoes") as address:
        check(address, "1")


def test_off_loopback_nothing_is_written_without_a_token():
    from starlette.exceptions import HTTPException
    from starlette.requests import Request

    from modelyard.serving.access import Access

    def request(token):
        headers = [(b"host", b"localhost"), (b"authorization", b"Bearer " + token)]
        return Request({"type": "http", "method": "DELETE", "path": "/items/1", "headers": headers})

    Access(on_loopback=False, token="right").check_write(request(b"right"))
    for access in (Access(on_loopback=False, token=None), Access(on_loopback=False, token="right")):
        with pytest.raises(HTTPException, match="token"):
            access.check_write(request(b""))
