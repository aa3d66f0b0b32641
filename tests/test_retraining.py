"""Monthly retraining through the real gate and registry: broken data is held, and sound data is promoted."""

import functools
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlflow import MlflowClient
from retraining import candidate, register, retrain
from shop import catalog_job, products

import modelyard
from modelyard.components.evaluation.data_checks.profile import PROFILE
from modelyard.components.linker.generated_listings import listings
from modelyard.components.linker.model import PROMISE
from modelyard.components.linker.sources import OWN
from modelyard.model import load_folder
from modelyard.pipelines.in_process import with_index
from modelyard.registry import registering, store
from modelyard.storage import home
from modelyard.tables.table import Table

SALES = {"kind": "quantity", "target": "sold", "thresholds": [5, 15], "time": "day", "id": "sale_id"}
SALES |= {"members": ["lightgbm"], "time_budget": 0.2}
CHURN = {"kind": "automl", "target": "left", "id": "member_id", "time_budget": 0.1}
LINKER = {"kind": "linker", "target": "master_id", "id": "record_id", "text": ["title"], "time_budget": 2}
LINKER |= {"categories": ["station"], "start": "start", "precision": 0.9}
LISTINGS = listings(3000, 60)


def sales(months):
    random, rows = np.random.default_rng(0), 12 * 360
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) // 12, unit="D")
    table = pd.DataFrame({"sale_id": np.arange(rows), "day": day, "price": random.uniform(1, 5, rows).round(2)})
    table["celsius"] = (16 - 11 * np.cos(day.day_of_year.to_numpy() / 58) + random.normal(0, 4, rows)).round(1)
    table["shop"] = random.choice(["north", "south", "station"], rows)
    rate = np.exp(2.4 + table.celsius / 25 - table.price / 3 + 0.5 * (table.shop == "station") + np.arange(rows) / 2e4)
    return table.assign(sold=random.poisson(rate))[day.month <= months]


def churn(rows):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 3)).round(3), columns=["a", "b", "c"])
    left = np.where(2 * table.a + table.b + random.logistic(size=3000) > 0, "yes", "no")
    return table.assign(member_id=[f"member-{n}" for n in range(3000)], left=left)[:rows]


def in_july(name, spoil):
    table = sales(7)
    return table.assign(**{name: table[name].mask(table.day.dt.month == 7, spoil(table[name]))})


@pytest.fixture(scope="module")
def registries(tmp_path_factory):
    @functools.cache
    def with_champion(story):
        table, job = {"sales": (sales(6), SALES), "churn": (churn(1500), CHURN), "linker": (LISTINGS[:2200], LINKER)}[
            story
        ]
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder := tmp_path_factory.mktemp(story))
            patch.setenv("MODELYARD_HOME", str(folder))
            first = retrain(table, **job)
            assert first.verdict.promoted, first.verdict.reason
        return folder / "mlflow.db"

    return with_champion


@pytest.fixture
def champion_of(registries):
    """Gives this test a copy of a registry that has a first champion."""

    def copy(story):
        database = registries(story)
        home().mkdir()
        shutil.copy(database, home())

    return copy


def assert_held(done, evidence):
    assert done.verdict.outcome == "awaiting approval", done.verdict.reason
    assert evidence in done.verdict.reason
    assert f"`modelyard promote shoes {done.version}`" in done.verdict.reason


def halved(values, replacement):
    return values.mask(np.arange(len(values)) % 2 == 0, replacement)


BROKEN_JULYS = {
    "'sold' has jumped": lambda: in_july("sold", lambda sold: sold * 100),
    "'celsius' has jumped": lambda: in_july("celsius", lambda celsius: celsius * 1.8 + 32),
    "'price' is blank in 100%": lambda: in_july("price", lambda price: np.nan),
    "the mean of 'sold' has jumped": lambda: in_july("sold", lambda sold: sold * 2),
    "'sold' is 0 in every one of the latest 24 rows": lambda: in_july(
        "sold", lambda sold: sold.mask(sold.index >= len(sold) - 24, 0)
    ),
    "the new period has": lambda: sales(7).query("day < '2024-07-01' or sale_id % 10 == 0"),
    "'sold' is 0 in": lambda: in_july("sold", lambda sold: halved(sold, 0)),
    "'sold' is blank in 50% of the new rows": lambda: in_july("sold", lambda sold: halved(sold, np.nan)),
    "'shop' no longer has 'station'": lambda: in_july("shop", lambda shop: shop.replace("station", "STN")),
    "no longer predicts 'sold'": lambda: in_july("sold", lambda sold: sold.to_numpy()[::-1]),
    "where the champion had 2,184": lambda: sales(7)[::2],
    "the latest rows that the champion learned from are gone": lambda: sales(5),
}


@pytest.mark.parametrize("evidence", BROKEN_JULYS)
def test_a_broken_month_is_held_with_its_evidence(champion_of, evidence):
    champion_of("sales")
    done = retrain(BROKEN_JULYS[evidence](), **SALES)
    assert_held(done, evidence)
    assert any(evidence in warning for warning in done.warnings)
    assert "**Warnings**" in done.summary
    assert 'id="data-changes"' in done.report


def test_labels_that_are_not_due_and_a_mistyped_year_hold_nothing(champion_of):
    champion_of("sales")
    table = sales(9).assign(day=lambda rows: rows.day.mask(rows.sale_id == 2200, pd.Timestamp("2042-07-02")))
    for rows in (2556, 2928):
        month = table[:rows].assign(sold=lambda some, rows=rows: some.sold.mask(some.sale_id >= rows - 150))
        done = retrain(month, **SALES)
        assert (done.verdict.outcome, done.warnings) == ("promoted", []), done.verdict.reason


def test_a_last_day_that_would_ruin_the_refit_is_held(champion_of):
    job = {"kind": "automl", "target": "sold", "time": "day", "id": "sale_id", "time_budget": 1}
    table = sales(7).assign(sold=lambda rows: rows.sold.mask(rows.day >= "2024-07-29", rows.sold * 5))
    assert_held(retrain(table, **job), "the latest values of 'sold' move the refit's mean prediction")


@pytest.mark.parametrize(
    ("refund", "evidence"),
    [
        (lambda rows: rows.left.where(rows.index >= 1700), "'refund' alone explains"),
        (
            lambda rows: pd.Series("moved", rows.index).where((rows.left == "yes") & (rows.index % 10 > 0)),
            "adding 'refund'",
        ),
    ],
)
def test_a_leak_that_is_partly_blank_is_held(champion_of, refund, evidence):
    champion_of("churn")
    assert_held(retrain(churn(2000).assign(refund=refund), **CHURN), evidence)


def test_two_classes_of_several_that_change_places_are_held():
    table = churn(3000).assign(
        left=lambda rows: pd.qcut(
            rows.a + rows.b / 2 + rows.c.sample(frac=1, random_state=0).to_numpy() / 2, 5, list("ABCDE")
        ).astype(str)
    )
    assert retrain(table, **CHURN).verdict.promoted
    swapped = table.assign(c=table.c + 0.01, left=table.left.replace({"C": "E", "E": "C"}))
    assert_held(retrain(swapped, **CHURN), "the champion no longer predicts")


def test_a_broken_holdout_table_is_held():
    table = churn(3000)
    table[2000:].to_parquet("holdout.parquet")
    assert retrain(table[:1500], **CHURN, holdout="holdout.parquet").verdict.promoted
    table[2000:].assign(a=np.nan).to_parquet("holdout.parquet")
    assert_held(retrain(table[:2000], **CHURN, holdout="holdout.parquet", ignore=["a"]), "no longer predicts 'left'")


def test_sound_months_are_promoted_through_the_seasons_and_with_a_sliding_window(champion_of):
    champion_of("sales")
    for months in (7, 8, 11):
        done = retrain(sales(months)[-2500:], **SALES)
        assert (done.verdict.outcome, done.warnings) == ("promoted", []), done.verdict.reason


def test_a_person_settles_a_held_version_in_one_step_and_its_data_is_the_new_normal(champion_of):
    champion_of("sales")
    table = sales(8).assign(celsius=lambda rows: rows.celsius.mask(rows.day.dt.month > 6, rows.celsius * 1.8 + 32))
    assert_held(retrain(table[table.day.dt.month < 8], **SALES), "'celsius'")
    client = MlflowClient(store.tracking_uri())
    client.update_model_version("shoes", "1", client.get_model_version("shoes", "1").description + "\n\nOur own note.")
    assert modelyard.promote("shoes", 2, reason="The new sensors use °F.").action == "promote"
    old, new = (client.get_model_version("shoes", version) for version in "12")
    assert (new.tags["modelyard.state"], new.tags["modelyard.verdict"]) == ("champion", "promoted")
    assert new.description.startswith("Champion since")
    assert "The new sensors use °F." in new.description
    assert [text[:12] for text in old.description.split("\n\n")] == ["Replaced by ", "The gate's v", "Our own note"]

    assert retrain(table, **SALES).verdict.promoted
    modelyard.rollback("shoes", reason="August was wrong.")
    assert not retrain(table, **SALES).verdict.promoted
    undone = client.get_model_version("shoes", "3")
    assert undone.description.startswith("Rolled back")
    assert "August was wrong." in undone.description
    assert "August was wrong." in undone.tags["modelyard.reason"]


def test_a_month_that_was_rolled_back_stays_down_whichever_champion_it_meets(champion_of):
    champion_of("sales")
    assert [retrain(sales(months), **SALES).verdict.promoted for months in (7, 8)] == [True, True]
    assert [modelyard.rollback("shoes").version for _ in range(2)] == [2, 1]
    made = candidate(sales(8), **SALES)
    refit = load_folder(made.shipped_folder)  # As another release might save it, with other bytes.
    type(refit)(refit.job, refit.files | {"ranges.json": refit.files["ranges.json"] + b" "}).save("again")
    assert "version 3, which a person took down" in register(replace(made, shipped_folder=Path("again"))).verdict.reason


def test_a_new_setting_on_the_same_rows_is_compared_with_the_champion_before_its_refit(champion_of):
    champion_of("sales")
    assert "is as good as the champion" in retrain(sales(6), **SALES, seed=1, gate={"tolerance": "20%"}).verdict.reason
    worse = retrain(sales(6), **SALES, ignore=["price"]).verdict
    assert worse.outcome == "refused"
    assert "the job now ignores 'price', which the champion uses" in worse.reason
    assert "`modelyard promote shoes 3 --force`" in worse.reason


def test_a_refit_that_is_not_what_was_judged_does_not_ship(champion_of):
    champion_of("sales")
    made, spoilt = candidate(sales(7), **SALES), candidate(in_july("sold", lambda sold: 0), **SALES)
    verdict = register(replace(made, shipped_folder=spoilt.shipped_folder)).verdict
    assert not verdict.promoted
    assert "the one that would ship is clearly worse" in verdict.reason


@pytest.mark.parametrize("rename", [{"temperature": "celsius"}, {"celsius": "temperature"}])
def test_a_renamed_column_needs_one_key(champion_of, rename):
    champion_of("sales")
    table = sales(7).rename(columns={"celsius": "temperature"})
    assert "`rename: {temperature: celsius}`" in retrain(table, **SALES).verdict.reason
    assert retrain(table, **SALES, rename=rename).verdict.promoted
    model = modelyard.load("shoes")
    pd.testing.assert_frame_equal(model.predict(table[:5]), model.predict(sales(7)[:5]))


@pytest.fixture
def without_profiles(monkeypatch):
    """The champion then looks as one that was registered before versions had profiles."""
    load_rival = registering.load_rival

    def load(*arguments):
        rival = load_rival(*arguments)
        del rival.model.files[PROFILE]
        return replace(rival, row_hashes=None)

    monkeypatch.setattr(registering, "load_rival", load)


SPOILT_LABELS = {
    "swapped": lambda left: left.map({"yes": "no", "no": "yes"}),
    "shuffled": lambda left: left.to_numpy()[::-1],
}


@pytest.mark.parametrize("spoil", SPOILT_LABELS)
@pytest.mark.parametrize("has_profile", [True, False])
def test_rewritten_labels_are_held(champion_of, spoil, has_profile, request):
    champion_of("churn")
    if not has_profile:
        request.getfixturevalue("without_profiles")
    table = churn(1500)
    done = retrain(table.assign(left=SPOILT_LABELS[spoil](table.left)), **CHURN)
    assert_held(done, "'left' has changed in" if has_profile else "even on the rows that it learned from")


def test_a_champion_without_a_profile_still_tells_a_broken_month_from_a_sound_one(champion_of, without_profiles):
    champion_of("sales")
    assert_held(retrain(in_july("sold", lambda sold: sold * 100), **SALES), "'sold' has jumped")
    assert retrain(sales(7), **SALES).verdict.promoted


def test_a_leak_is_held_until_it_is_ignored_or_accepted(champion_of):
    champion_of("churn")
    table = churn(2000).assign(refund=lambda rows: rows.left)
    made = candidate(table, **CHURN)
    done = register(made)
    assert_held(done, "'refund' alone explains 100% of the target")
    assert done.warnings[0].startswith("Possible leak: 'refund'")
    assert "Possible leak" in done.summary
    accepting = made.job.gate.model_copy(update={"accept_leaks": ["refund"]})
    assert register(replace(made, job=made.job.replacing(gate=accepting))).verdict.promoted
    assert_held(
        retrain(table, **CHURN, ignore=["refund"]), "ignores 'refund', which the champion uses and which looked"
    )


def test_two_columns_that_add_up_to_the_target_hold_a_first_model():
    table = sales(3).assign(online=lambda rows: np.arange(len(rows)) % 23, in_shop=lambda rows: rows.sold - rows.online)
    assert_held(retrain(table, **SALES), "'online', 'in_shop' together explain 100%")


def test_a_report_names_ids_only_when_asked(champion_of):
    champion_of("churn")
    made = candidate(churn(3000), **CHURN, gate="manual")
    assert 'id="changes"' in (report := register(made).report)
    assert "member-" not in report
    showing = made.job.gate.model_copy(update={"show_ids": True})
    assert "member-" in register(replace(made, job=made.job.replacing(gate=showing))).report


def fed_back(model, records):
    """The records as a team saves them: with the model's links, and people's where it made none."""
    answers = model.predict(records)
    return records.with_columns(master_id=answers["master"].fill_null(records["master_id"]), by=answers["decision"])


@pytest.mark.parametrize("told_by", ["source", "decision", "nothing"])
def test_a_linker_is_never_graded_on_its_own_links(champion_of, told_by):
    champion_of("linker")
    table = pl.concat(
        [LISTINGS[:2200].with_columns(by=pl.lit("person")), fed_back(modelyard.load("shoes"), LISTINGS[2200:])]
    )
    by_people = (table["by"][-400:] != "auto").sum()
    table = {"source": table, "decision": table.rename({"by": "decision"}), "nothing": table.drop("by")}[told_by]
    job = LINKER | {"source": "by"} if told_by == "source" else LINKER
    made = candidate(table, **job)
    assert made.evaluation.metrics["checked_rows"] == pytest.approx(by_people, abs=3)
    assert by_people < 200
    done = register(made)
    assert done.verdict.promoted, done.verdict.reason
    assert ("may be the model's own" in str(done.warnings)) == (told_by != "source")
    if told_by == "nothing":  # The new champion remembers which links those were.
        assert candidate(table, **job).digests == made.digests


def test_a_retrain_that_only_adds_operators_decisions_is_promoted(champion_of):
    champion_of("linker")
    later = LISTINGS[2200:]
    modelyard.import_edits("shoes", later.filter(modelyard.load("shoes").predict(later)["master"].is_null()))
    done = retrain(LISTINGS[:2200], **LINKER)
    assert (done.version, done.verdict.outcome) == (2, "promoted"), done.verdict.reason


def test_wrong_links_into_one_master_are_refused_and_a_refit_keeps_the_judged_threshold(champion_of, monkeypatch):
    champion_of("linker")
    made = candidate(LISTINGS, **LINKER)
    model, held_out = made.evaluated, Table.of(made.held_out.frame.drop(OWN, strict=False)[:400])
    truth = held_out["master_id"].to_numpy()
    with monkeypatch.context() as patch:
        patch.setattr(
            model,
            "linked_keys",
            lambda _: np.where(np.arange(len(truth)) % 10 < 3, "one", truth.astype(str)).astype(object),
        )
        patch.setattr(model, "clumps", lambda _: (np.arange(len(truth)) % 10 < 3) * 1)
        assert "its precision is 70.0%" in model.objection(held_out).en
        assert model.loss(held_out)(np.arange(len(truth))) == pytest.approx(3, abs=0.1)

    refit = load_folder(made.shipped_folder)
    unsure = refit.promise.model_copy(update={"cut_off": None}).model_dump_json().encode()
    type(refit)(refit.job, refit.files | {PROMISE: unsure}).save("unsure")
    assert register(replace(made, shipped_folder=Path("unsure"))).verdict.promoted
    assert modelyard.load("shoes").promise.cut_off == made.evaluation.metrics["cut_off"]


def test_a_new_index_is_checked_and_other_weights_are_compared(encoder):
    table, job = products(150), catalog_job(encoder, time_budget=2, index="index.parquet")
    table.write_parquet("index.parquet")
    made = candidate(table, **job)
    assert register(made).verdict.promoted

    def reindexed(items, model=made.evaluated):
        folder = Path(f"index-{len(list(Path().glob('index-*')))}")
        model.save(folder / "evaluated")
        with_index(made.job.with_table("index", Table.of(items)), model, folder).save(folder / "shipped")
        changes = {"evaluated_folder": folder / "evaluated", "shipped_folder": folder / "shipped"}
        return register(replace(made, digests=made.digests | {"fingerprint": str(folder)}, **changes))

    assert_held(reindexed(table[:10]), "there are 10 products in the index, where the champion had 150")
    assert_held(reindexed(table.with_columns(photo=table["photo"][0])), "in the index, 'photo' is")
    assert_held(reindexed(table.with_columns(pl.col("sku").reverse())), "now belong to other ids")
    assert "differs at most in its index" in reindexed(products(170)).verdict.reason
    unrelated = candidate(table.with_columns(pl.col("colour", "type", "title").shuffle(0)), **job | {"name": "other"})
    verdict = reindexed(products(170), unrelated.evaluated).verdict
    assert verdict.outcome == "refused", verdict.reason
