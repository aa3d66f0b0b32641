from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from retraining import retrain

import modelyard
from modelyard import UserError
from modelyard.components.learners.graph_runner import Graph
from modelyard.components.linker import gru_training
from modelyard.components.linker.generated_listings import listings
from modelyard.components.linker.promise import choose_cut_off, with_previous_threshold
from modelyard.components.linker.records import read_records
from modelyard.components.linker.rules import conflicts, match, read_rules
from modelyard.components.linker.search import Search
from modelyard.components.linker.settling import settle
from modelyard.components.linker.terms import summary_terms, title_terms
from modelyard.components.linker.titles import read_title
from modelyard.edits import Edit
from modelyard.job_file import load_job
from modelyard.pipelines.in_process import train_on_all_rows
from modelyard.tables.table import Table

JOB = {"kind": "linker", "target": "master_id", "id": "record_id", "text": ["title", "summary"], "precision": 0.95}
JOB |= {"categories": "station", "start": "start", "end": "end"}
fit = partial(modelyard.fit, time_budget=6, **JOB)
LISTINGS = listings(7000, 200)
PAST, LATER = LISTINGS[:6300], LISTINGS[6300:]


@pytest.fixture(scope="module")
def model():
    return fit(data=PAST.with_columns(start=pl.when(pl.col("record_id") % 97 > 0).then("start")))


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["相棒 第15部", "相棒第十五部", "相棒 Ｓｅａｓｏｎ１５", "相棒 S15", "相棒 15th season"], ("相棒 s15", 15, 0)),
        (["星Ⅱ #12", "星 II 第12話", "星 2期 ♯１２", "星 S2E12", "星 シーズン2 第十二回"], ("星 s2", 2, 12)),
        (["🈞夢〜旅〜", "[再]夢～旅～", "【再】夢~旅~", "（再）夢～旅〜"], ("[再]夢~旅~", 0, 0)),
        (["Bosch SMS25AW00G", "ＢＯＳＣＨ　sms25aw00g"], ("bosch sms25aw00g", 0, 0)),
        (["世界一話題の店"], ("世界一話題の店", 0, 0)),
        (["iQ300 E2 #123456"], ("iq300 e2 #123456", 0, 0)),
        (["再会の町"], ("再会の町", 0, 0)),
    ],
)
def test_titles_get_one_spelling_that_keeps_what_matters(spellings, expected):
    assert {read_title(text) for text in spellings} == {expected}


@given(st.text(st.sampled_from("第部期話回#sSeE十百一五Ⅱ 12~🈞[]再ab")))
def test_any_title_can_be_read(text):
    title = read_title(text)
    assert min(title.season, title.episode) >= 0
    assert "🈞" not in title.text


@given(st.lists(st.text(st.sampled_from("ab1 2-星雲ア\0é★🈞"), max_size=12), max_size=4))
def test_a_texts_terms_do_not_depend_on_its_neighbours(texts):
    for read in (title_terms, summary_terms):
        found = read(texts)
        assert [found.terms[found.rows == row].tolist() for row in range(len(texts))] == [
            read([text]).terms.tolist() for text in texts
        ]


def test_a_code_outweighs_a_shops_boilerplate():
    shops = ["free standing fridge in white with five years warranty {}", "{} kühlschrank"]
    titles = [shop.format(f"kx{number}w") for number in range(100, 130) for shop in shops] + ["zq 77 41 b"]
    search, asked = Search.of(title_terms(titles), np.arange(61) // 2), title_terms([shops[0].format("zq7741b")])
    assert search.nearest(asked, search.places(asked.terms), 1, 5).masters[0] == 30


def settled(**settings):
    return settle(load_job(None, JOB | {"data": PAST} | settings), None)


def records(job, *rows):
    table = pl.DataFrame(rows, ["title", "station", "start"], orient="row").with_columns(summary=None, end=None)
    return read_records(job, Table.of(table))


def test_weekday_and_hour_are_local_and_25_30_is_the_next_morning():
    times = ["2024/4/1 25:30", "2024-04-02T01:30+09:00", "2024-04-01T16:30Z"]
    assert records(settled(timezone="Asia/Tokyo"), *(("a", "b", time) for time in times))["start"].n_unique() == 1
    with pytest.raises(UserError, match=r"row 2.*no `timezone`"):
        records(settled(), *(("a", "b", time) for time in times))


def test_an_offset_taken_from_winter_is_not_applied_to_summer():
    job = settled(data=PAST.with_columns(pl.col("start", "end").dt.to_string("%FT%T%.3f+01:00")))
    assert records(job, ("a", "b", "2025-01-06T21:00+01:00"), ("a", "b", "2025-01-06T20:00Z"))["start"].n_unique() == 1
    with pytest.raises(UserError, match=r"row 1.*clocks had changed"):
        records(job, ("a", "b", "2025-07-07T21:00+02:00"))


def test_rules_and_listed_names_follow_a_merge():
    Path("rules.csv").write_text("master,title\ngone,天気\n", encoding="utf-8")
    kept, listed = PAST["master_id"][0], pl.DataFrame({"id": ["gone"], "name": ["Quite Unheard Of"]})
    job = settled(data=PAST[:1500], rules="rules.csv", masters=listed, time_budget=3)
    model = train_on_all_rows(job.with_edits([Edit(action="merge", master="gone", into=kept)]))
    answers = model.predict(LATER[:2].with_columns(title=pl.Series(["天気", "Quite Unheard Of"]), summary=None))
    assert (answers["master"][0], answers["candidate_1"][1]) == (kept, kept)


def test_rules_match_on_every_condition_and_conflicts_go_to_the_model():
    Path("rules.csv").write_text(
        "master,title,station,weekday,from,to\n"
        "a,相棒 第1部,,,,\nb,ニュース,東京,月〜金,23:00,25:30\nc,天気,,,,\nd,天気,大阪,,,\ne,,沖縄,mon,25:00,26:00\n",
        encoding="utf-8",
    )
    job, monday = settled(rules="rules.csv"), "2024-04-01 12:00"
    cases = {
        ("🈞相棒 Season1 #3", "x", monday): "a",
        ("相棒 第15部", "x", monday): None,
        ("夜のニュース", "東京", "2024-04-06 01:00"): "b",  # Friday, 25:00.
        ("夜のニュース", "東京", "2024-04-01 01:00"): None,  # Sunday, 25:00.
        ("夜のニュース", "東京", None): None,
        ("夜のニュース", "大阪", "2024-04-01 23:00"): None,
        ("x", "沖縄", "2024-04-02 01:30"): "e",
        ("x", "沖縄", "2024-04-03 01:30"): None,
        ("天気", "東京", monday): "c",
        ("天気", "大阪", monday): None,
    }
    matches = match(read_rules(job), records(job, *cases))
    assert matches.masters.tolist() == list(cases.values())
    assert conflicts(read_rules(job), matches) == [(4, 5, 1)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("master,titel\na,x\n", "Did you mean 'title'"),
        ("master,title\na,\n", "row 2.*needs a master and a condition"),
        ("master,weekday\na,someday\n", "row 2, column 'weekday'"),
        ("master,from\na,9pm\n", "row 2, column 'from'"),
    ],
)
def test_a_wrong_rule_is_named(text, message):
    Path("rules.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        settled(rules="rules.csv")


def test_a_rule_needs_no_title():
    Path("rules.csv").write_text("master,station\na,x\n")
    job = settled(rules="rules.csv")
    assert match(read_rules(job), records(job, ("t", "x", None), ("t", "y", None))).masters.tolist() == ["a", None]


def test_one_master_and_few_records_still_train():
    model = fit(data=PAST[:40].with_columns(master_id=pl.lit("only")))
    assert model.promise.cut_off is None
    assert model.predict(PAST[:3])["candidate_1"].to_list() == ["only"] * 3


def test_a_master_that_is_always_right_gets_a_high_confidence():
    rows = PAST[:1500].with_columns(master_id=pl.lit("only"), title=pl.lit("ニュース"), summary=None)
    assert fit(data=rows).predict(rows[-3:])["confidence_1"].min() > 0.9


def test_an_end_before_its_start_is_named_by_row(capsys):
    settled(data=PAST.with_columns(end=pl.when(pl.col("record_id") == 6).then(datetime(2000, 1, 1)).otherwise("end")))
    assert "row 7: the end is before the start" in capsys.readouterr().err


def test_the_columns_roles_are_inferred():
    job = settle(
        load_job(
            None,
            {
                "kind": "linker",
                "data": PAST.with_columns(label="The programme called " + pl.col("master_id")),
                "target": "master_id",
            },
        ),
        None,
    )
    assert (job.text, job.categories, job.start, job.end, job.time) == (
        ["title", "summary"],
        ["station"],
        "start",
        "end",
        "start",
    )


@pytest.mark.parametrize("categories", ["station", []])
def test_the_exported_gru_answers_as_torch_does(categories):
    rows = read_records(
        settled(categories=categories),
        Table.of(PAST[:50].with_columns(title=pl.Series(["", *PAST["title"][1:50]]), summary=None)),
    )
    inputs = gru_training.learn_inputs(rows)
    network, matrix = gru_training.Network(inputs, 3).eval(), inputs.encode(rows)
    np.testing.assert_allclose(Graph(network.to_onnx())(matrix), network(torch.as_tensor(matrix)).detach(), atol=1e-5)


def test_later_records_are_linked_at_the_promised_precision(model):
    answers = model.predict(LATER.drop("master_id")).with_columns(truth=LATER["master_id"])
    names = [f"{name}_{n}" for name in ("candidate", "confidence") for n in (1, 2, 3)]
    assert answers.columns == ["record_id", "master", "decision", *names, "truth"]
    assert answers["master"].is_not_null().equals(answers["decision"] == "auto", check_names=False)
    assert (answers["master"] == answers["truth"]).mean() >= 0.95
    assert answers["master"].is_not_null().mean() > 0.6
    assert (answers["confidence_1"] >= answers["confidence_2"]).all()


def test_awkward_records_get_an_answer_and_unknown_ones_are_new(model):
    rows = LATER[:4].with_columns(
        title=pl.Series(["", None, "Quite Unheard Of", LATER["title"][3]]),
        summary=None,
        station=pl.lit("新局"),
        start=None,
        end=None,
    )
    answers = model.predict(rows)
    assert answers["decision"][:3].to_list() == ["unsure", "unsure", "new"]
    assert answers["candidate_1"][3] is not None
    assert model.predict(rows[:0]).schema == model.predict(rows[:1]).schema == answers.schema


def test_titles_gone_entirely_blank_stop_the_batch(model):
    with pytest.raises(UserError, match="All 700 rows are blank in 'title'"):
        model.predict(LATER.with_columns(title=None))


def test_offers_without_times_link_to_old_listed_and_single_example_masters():
    random = np.random.default_rng(0)
    codes = [f"{random.choice(['acme', 'bolt'])} kx{random.integers(10**5)}w" for _ in range(500)]
    drawn = np.append(np.arange(499), random.integers(400, size=1200))
    titles = [f"{codes[n]} {random.choice(['fridge', 'white fridge', 'fridge 60cm'])}" for n in drawn]
    offers, masters = (
        pl.DataFrame({"title": titles, "product": drawn}),
        pl.DataFrame({"product": [499], "name": [codes[499]]}),
    )
    model = modelyard.fit(kind="linker", data=offers, target="product", masters=masters, precision=0.9, time_budget=5)
    answers = model.predict(pl.DataFrame({"title": [f"{code.upper()} fridge" for code in codes[400:]]}))
    assert answers["candidate_1"].to_list() == list(range(400, 500))


def test_masters_older_than_the_history_stay_candidates():
    oldest = PAST.filter(pl.col("start").max().over("master_id") < datetime(2024, 8, 1)).unique(
        "master_id", maintain_order=True
    )
    answers = fit(data=PAST, history=3).predict(oldest)
    found = answers.select(pl.any_horizontal(pl.col("^candidate_.$") == oldest["master_id"])).to_series()
    assert len(oldest) > 5
    assert found.mean() > 0.9


def test_the_models_own_links_never_support_the_promise(capsys):
    model = fit(
        data=PAST.with_columns(
            by=pl.when(pl.col("record_id") % 200 == 0).then(pl.lit("person")).otherwise(pl.lit("auto"))
        ),
        source="by",
    )
    assert model.promise.checked < 15
    assert "more are needed" in capsys.readouterr().err
    answers = model.predict(LATER)
    assert answers["master"].null_count() == len(LATER)
    assert (answers["decision"] == "suggest").mean() > 0.6
    unchecked = Table.of(LATER.with_columns(by=pl.lit("auto")))
    assert model.loss(unchecked)(np.arange(len(LATER))) == 1
    assert model.objection(unchecked) is None


def test_the_promise_holds_when_errors_come_in_clumps():
    random = np.random.default_rng(0)

    def breaks_promise(clumps_are_known):
        chances, clumps = random.uniform(0.7, 1, 400), np.repeat(np.arange(400), 20)
        right = (random.random(400) < chances)[clumps]
        promise = choose_cut_off(chances[clumps], right, clumps if clumps_are_known else np.arange(8000), 0.95)
        return promise.cut_off is not None and (1 + promise.cut_off) / 2 < 0.95

    assert np.mean([breaks_promise(True) for _ in range(100)]) <= 0.15
    assert np.mean([breaks_promise(False) for _ in range(100)]) > 0.3


def test_three_months_running_last_weeks_new_master_links(open_report):
    Path("rules.csv").write_text(
        f"master,title\n{LISTINGS['master_id'][-1]},{LISTINGS['title'][-1]}\n", encoding="utf-8"
    )
    for month, today in enumerate([datetime(2025, 2, 1), datetime(2025, 3, 1), datetime(2025, 4, 1)]):
        name = ["鯨の図書館", "火星電鉄", "眠れる珈琲店"][month]
        days = [today - timedelta(days=day) for day in (6, 5, 4, 3, 2, 1, -1)]
        new = pl.DataFrame(
            {
                "record_id": [10**6 + 10 * month + n for n in range(7)],
                "title": [f"{name} #{n + 1}" for n in range(7)],
                "start": days,
            }
        )
        new = new.with_columns(
            summary=pl.lit(f"{name}の物語"),
            station=pl.lit("ひばり東京"),
            end=pl.col("start") + timedelta(minutes=30),
            master_id=pl.lit(name),
        )
        table = pl.concat([LISTINGS.filter(pl.col("start") < today), new[:6]], how="diagonal_relaxed")
        result = retrain(table, name="tv", rules="rules.csv", time_budget=10, **JOB)
        assert (result.version, result.verdict.promoted) == (month + 1, True), result.verdict.reason
        assert modelyard.load("tv").predict(new[6:])["master"].to_list() == [name]
    Path("report.html").write_text(result.report, encoding="utf-8")
    page = open_report("report.html")
    assert page.inner_text("#verdict strong") == "The model beats the naive guess."
    assert page.locator(".confidence tbody tr").count() == 12
    assert page.locator("#weeks tbody tr").count() >= 4
    assert page.locator("#rules tbody tr").count() == 1


@pytest.mark.parametrize(("wrong_under", "cut_off"), [(0, 0.8), (0.9, 0.9), (1, None)])
def test_the_champions_threshold_is_kept_or_raised_when_no_other_can_be_proved(wrong_under, cut_off):
    confidences, masters, is_checked = np.linspace(0.801, 0.999, 150), np.arange(150), np.ones(150, bool)
    right = (confidences >= wrong_under) | (masters % 2 == 0)
    unproved = choose_cut_off(confidences, right, masters, 0.99)
    assert unproved.cut_off is None
    found = with_previous_threshold(unproved, 0.8, confidences, right, masters, is_checked).cut_off
    assert found == (cut_off and pytest.approx(cut_off))
