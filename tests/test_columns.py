"""Whole columns: their types, their encodings, and what happens when an input spells them otherwise."""

import json
from datetime import time
from decimal import Decimal
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pytest

import modelyard
from modelyard import UserError
from modelyard.components.automl import settling as automl
from modelyard.components.features.encoder import Encoder
from modelyard.components.features.fitting import Rows, fit_encoder
from modelyard.components.features.inference import column_type
from modelyard.components.features.population import differences
from modelyard.components.features.settling import settle_columns
from modelyard.components.features.unseen import UnseenValues
from modelyard.components.linker import rule_check
from modelyard.components.linker import settling as linker
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.records import read_records
from modelyard.components.linker.rules import match, read_rules, rules_in
from modelyard.components.thresholds import settling as quantity
from modelyard.components.thresholds.amounts import amounts_of
from modelyard.components.thresholds.other_labels import yes_no_labels
from modelyard.job_file import load_job
from modelyard.serving.instances import predictions
from modelyard.tables.columns import labels, numbers
from modelyard.tables.table import Table

N = 120
TICKS = [np.flatnonzero(row) + 1 for row in np.random.default_rng(0).random((N, 7)) < 0.4]
OPTIONS = np.array(["", "TV", "web", "radio", "a friend", "shop", "mail", "新聞"])
HOURS = pd.Series(pd.date_range("2024-01-01", periods=N, freq="61h"))
ROUTES = [f"{'ABCDEFGH'[n % 8]}/{'IJKLM'[n % 5]}" for n in range(N)]


def table(values):
    return Table.of(pd.DataFrame({"x": values}))


def job_for(values, **settings):
    data = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 7 + 0.5})
    return load_job(None, {"kind": "automl", "target": "y", "data": data, **settings})


def encoder_of(values, folds=None, **settings):
    """The encoder of one column, as a saved model would load it."""
    job = settle_columns(job_for(values, **settings), None)
    rows = Rows(job.table("data"), np.zeros((len(values), 1)), np.arange(len(values)) % 5 if folds is None else folds)
    return Encoder.model_validate_json(fit_encoder(job, rows)[0].model_dump_json())


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([f"{n * 1.5}㎡" for n in range(N)], "number"),
        ([f"築{n % 40}年" if n % 40 else "新築" for n in range(N)], "number"),
        ([f"{100 + n % 10}{'DMS'[n % 3]}" for n in range(N)], "category"),
        (HOURS.dt.strftime("%Y-%m-%d-%H.%M.%S.000000"), "date"),
        ([f"{n},5 km/h" for n in range(N)], "decimal_comma"),
        (["1 day", "0", *(f"{n % 30 + 2} days" for n in range(N))], "number"),
        (["36 months", "60 months"] * 60, "category"),
        ([f"{n % 30}{'AB'[n % 4 // 2]}" for n in range(N)], "category"),
        (["X", None] * 60, "category"),
        (["yes", "no", "Don't know"] * 40, "category"),
        (["1", "2", "3", "答えたくない"] * 30, "number"),
        (["None", "1", "2", "3"] * 30, "band"),
        (["None", "0", "2", "3"] * 30, "number"),
        ([*map(str, range(18, 90)), "90+", "Prefer not to say"], "band"),
        (["なし", *map(str, range(1, 40))] * 3, "band"),
        (["18-29", "30-44", "45+"] * 40, "category"),
        ([f"{n % 4}-{n % 5 + 4}" for n in range(N)], "category"),
        ([f"{n % 24}:{n % 60:02d}" for n in range(N)], "time"),
        ([time(n % 24) for n in range(N)], "time"),
        (["16:9", "4:3"] * 60, "category"),
        (HOURS.dt.strftime("%m/%d/%y %H:%M"), "date_mdy"),
        (HOURS.dt.strftime("%Y%m%d").astype(int), "date"),
        (HOURS.dt.strftime("%Y%m%d%H%M%S"), "date"),
        (1_700_000_000 + np.arange(N) * 5000, "number"),
        *(([mark.join(OPTIONS[row]) for row in TICKS], "choices") for mark in (";", ", ", "、", "|", "，", "・", "/")),
        *(([mark.join(map(str, row)) for row in TICKS], "choices") for mark in ",/ "),
        ([",".join(f"{code:02d}" for code in row) for row in TICKS], "choices"),
        ([";".join(OPTIONS[1:][np.random.default_rng(n).permutation(7)[:3]]) for n in range(N)], "choices"),
        ([f"徒歩{n % 30}分" for n in range(N)], "number"),
        ([f"${n}.50/mo" for n in range(N)], "number"),
        ([f"{n}00円(税込)" for n in range(1, N)], "number"),
        (["2D", "3D", "4D"] * 40, "category"),
        ([OPTIONS[row].tolist() for row in TICKS], "choices"),
        ([json.dumps(row.tolist()) for row in TICKS], "choices"),
        (ROUTES, "category"),
        ([[n, 0.5] for n in range(N)], "nested"),
        ([json.dumps({"amount": n}) for n in range(N)], "nested"),
    ],
)
def test_feature_types(values, expected):
    assert column_type(table(values), "x", as_feature=True) == expected


def test_epoch_times_are_dates_in_a_column_that_is_named_like_a_time():
    times = Table.of(pl.DataFrame({"created_at": 1_700_000_000_000 + np.arange(N) * 5_000_000}))
    assert column_type(times, "created_at", as_feature=True) == "date"
    assert numbers(times, "created_at", "date")[1] == 1_700_005_000


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["$100", "$250", "€90"] * 40, "row 3.*'€90' is in €, but the column is in \\$"),
        ([*(f"{n}.5 kg" for n in range(N)), "3 lb"], "row 121.*'3 lb' is not a number in kg"),
        ([*(f"{n % 9},{n % 7}" for n in range(N)), "tbc"], "'tbc' is not a number"),
        ([*(f"{n % 24}:{n % 60:02d}" for n in range(N)), "late"], "'late' is not a time"),
        ([*HOURS.dt.strftime("%Y/%m/%d"), "tbc"], "'tbc' is not a date"),
        (HOURS.dt.strftime("%y/%m/%d"), "year cannot be told from the day.*date_ymd"),
    ],
)
def test_a_column_in_doubt_is_named(values, message):
    with pytest.raises(UserError, match=message):
        column_type(table(values), "x", as_feature=True)


def test_one_currency_may_have_several_spellings():
    assert numbers(table(["¥1,200", "300円", "5 JPY", "\\40", "\\N", "7"]), "x").tolist()[:4] == [1200, 300, 5, 40]


@pytest.mark.parametrize(("spelled", "other"), [("{}.5 kg", "3 lb"), ("${}.5", "3 €"), ("{}.5", "3 kg")])
def test_an_input_keeps_to_the_unit_of_training(spelled, other):
    encoder = encoder_of([spelled.format(n) for n in range(N)])
    assert encoder.encode(table([spelled.format(7), "8"])).tolist() == [[7.5], [8]]
    with pytest.raises(UserError, match=f"row 1.*'{other}'"):
        encoder.encode(table([other]))


def test_an_infinity_lies_beyond_every_number_and_is_no_target():
    encoder = encoder_of([np.inf, np.nan, *np.arange(N) / 2])
    for values in ([np.inf, 59.5, 0, -np.inf], ["inf", "59.5", "0", "-Infinity"]):
        assert (np.diff(encoder.encode(table(values))[:, 0]) < 0).all()
    with pytest.raises(UserError, match=r"row 2, column 'x': The target is infinite"):
        automl.settle(job_for([1.5, np.inf, *range(N)], target="x"), None)


def test_none_among_counts_is_zero_even_after_pandas_has_emptied_it():
    pets = ["None", "1", "2", "3"] * 30
    assert encoder_of(pets).encode(table(["None", None, "0", "2"]))[:, 0].tolist() == [0, 0, 0, 2]
    for kind, settle in (("quantity", quantity.settle), ("automl", automl.settle)):
        job = settle(job_for(pets, kind=kind, target="x"), None)
        assert numbers(job.table("data"), "x", job.types["x"])[:4].tolist() == [0, 1, 2, 3]


def test_no_answer_is_left_out_of_a_quantity_but_is_a_class_among_classes():
    answers = ["1", "2", "3", "わからない"] * 30
    job = quantity.settle(job_for(answers, kind="quantity", target="x"), None)
    np.testing.assert_array_equal(amounts_of(job, job.table("data")).values[:4], [1, 2, 3, np.nan])
    assert automl.settle(job_for(answers, target="x"), None).types["x"] == "category"


@pytest.mark.parametrize(
    ("trained", "asked"),
    [
        (["01100", "02100", "13101"], [1100, 2100, 13101]),
        (["1", "2", "30"], ["001", "002", "030"]),
        (["North", "South East", "West"], ["NORTH", "south  east", " west "]),
        ([Decimal("0E-9"), Decimal("2.000000000"), Decimal("3.500000000")], [0, 2, 3.5]),
        (["NA", "EU", "APAC"], [None, "EU", "APAC"]),
        ([None, "EU", "APAC"], ["N/A", "EU", "APAC"]),
    ],
)
def test_a_category_is_known_in_another_spelling(trained, asked):
    encoder = encoder_of(trained * 40, types={"x": "category"})
    np.testing.assert_array_equal(encoder.encode(table(asked)), encoder.encode(table(trained)))


def test_spellings_that_training_kept_apart_stay_apart():
    [encoding] = encoder_of(["01", "001", "a", "A"] * 30).encodings
    assert [[*encoding.levels, "unseen"][code] for code in encoding.codes(table(["01", "001", "a", "A", "1"]))] == [
        *("01", "001", "a", "A", "unseen")
    ]


def check_unseen(encoder, *batches):
    unseen = UnseenValues(encoder, ["x"])
    for values in batches:
        unseen.add(table(values), encoder.encode(table(values)))
    unseen.check()


@pytest.mark.parametrize("levels", [4, 31])
def test_mostly_unseen_values_stop_a_prediction(levels, capsys):
    encoder = encoder_of([f"s{n % levels}" for n in range(600)])
    with pytest.raises(UserError, match=r"column 'x': 20 of 30 rows .* such as '東京', '大阪'.*'s0'"):
        check_unseen(encoder, ["s1"] * 10, ["東京", "大阪"] * 5, ["東京", "大阪"] * 5)
    check_unseen(encoder, ["東京", "大阪"] * 9)
    check_unseen(encoder, ["東京", "大阪"] * 20, ["s1", None] * 30)
    assert not capsys.readouterr().err
    check_unseen(encoder, ["a new shop"] * 50)
    assert "50 of 50 rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("trained", "asked"), [(["NA", "None", "EU"], [None, None, "EU"]), (["01", "1", "2"], [1, 1, 2])]
)
def test_labels_that_pandas_has_merged_stop_a_prediction(trained, asked):
    encoder = encoder_of(trained * 40)
    check_unseen(encoder, [*trained, None] * 10)
    with pytest.raises(UserError, match=r"column 'x'.*into one value.*keep_default_na"):
        check_unseen(encoder, asked * 10)


def test_a_column_that_always_brings_new_values_stops_nothing():
    new = [f"new{n}" for n in range(50)]
    check_unseen(encoder_of([f"s{n % 4 if n % 2 else n}" for n in range(N)], types={"x": "category"}), new)
    check_unseen(encoder_of([f"campaign{n // 12}" for n in range(N)], folds=np.arange(N) // 24), new)


def spellings(zoned):
    """The same moments as frames, files and requests hold them."""
    utc, texts = zoned.dt.tz_convert("UTC"), zoned.map(pd.Timestamp.isoformat)
    return [zoned.dt.tz_localize(None), texts, utc, utc.dt.strftime("%FT%TZ"), utc.map(pd.Timestamp.timestamp)]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Asia/Kolkata", "Europe/Berlin", "America/Los_Angeles"])
def test_hours_are_local_however_a_time_is_written(zone):
    zoned = HOURS.dt.tz_localize("UTC").dt.tz_convert(zone)
    local, texts, utc, *_ = spellings(zoned)
    for encoder in (
        encoder_of(zoned),
        encoder_of(texts),
        encoder_of(local, timezone=zone),
        encoder_of(utc, timezone=zone),
    ):
        for asked in spellings(zoned):
            assert encoder.encode(table(asked))[:, -1].tolist() == (local.dt.hour + local.dt.minute / 60).tolist()


def test_an_offset_is_refused_if_the_zone_is_unknown_and_the_hour_counts():
    asked = table(["2024-04-01T00:00+09:00"])
    with pytest.raises(UserError, match=r"row 1, column 'x'.*no `timezone`"):
        encoder_of(HOURS).encode(asked)
    days = encoder_of(HOURS.dt.date)
    np.testing.assert_array_equal(days.encode(asked), days.encode(table(["2024-04-01"])))


def test_training_in_utc_says_how_local_times_will_be_read(capsys):
    settle_columns(job_for(HOURS), None)
    assert "UTC" not in capsys.readouterr().err
    settle_columns(job_for(HOURS.dt.tz_localize("UTC")), None)
    assert "taken as UTC. If inputs will have local times, set `timezone`" in capsys.readouterr().err


def test_summer_time_keeps_its_hour_after_training_in_winter():
    encoder = encoder_of(HOURS[:20].dt.strftime("%FT%T+01:00"))
    assert encoder.encode(table(["2024-07-01T09:00+02:00"]))[0, -1] == 9


def test_a_population_in_utc_does_not_differ_from_the_same_local_times():
    zoned = HOURS.dt.tz_localize("Asia/Tokyo")
    [found] = differences(encoder_of(zoned).encodings, table(HOURS), table(zoned.dt.tz_convert("UTC")))
    assert found.distance == 0


def test_a_retrain_keeps_the_champions_zone():
    champion = settle_columns(job_for(HOURS.dt.tz_localize("Asia/Tokyo")), None)
    assert settle_columns(job_for(HOURS), champion).timezone == "Asia/Tokyo"


def test_each_option_has_a_flag_whatever_the_order_and_the_separator():
    encoder = encoder_of([";".join(OPTIONS[row]) for row in TICKS])
    [encoding] = encoder.encodings
    for asked in (["web;TV;other"], ["other, tv, Web"], [["TV", "web", "other"]]):
        [[count, *flags]] = encoder.encode(table(asked))
        assert (count, set(np.array(encoding.options)[np.array(flags, bool)])) == (3, {"tv", "web"})
    [found] = differences([encoding], table(["web", "web;TV"]), table(["TV", "TV"]))
    assert (found.values, found.distance) == ("web", 1)


def test_ticked_options_serve_as_auxiliary_labels():
    labels = yes_no_labels(table(['["\\u65b0\\u805e", "tv"]', "新聞", "tv", None]), {"x": "choices"})
    np.testing.assert_array_equal(labels, [[1, 1], [0, 1], [1, 0], [np.nan, np.nan]])


@pytest.mark.parametrize(
    "values",
    [
        HOURS.dt.strftime("%FT%T+09:00"),
        HOURS.dt.time,
        [OPTIONS[row].tolist() for row in TICKS],
        [[n, 0.5] for n in range(N)],
    ],
)
def test_empty_columns_and_inputs_are_encoded(values):
    encoder = encoder_of(values)
    assert [len(encoder.encode(table([None] * rows))) for rows in (0, 2)] == [0, 2]


def test_fields_of_structs_and_lists_are_read_as_columns():
    orders = [{"total": n / 2, "items": [{"price": n + 0.5}, {"price": 1.0}][: n % 2 + 1]} for n in range(N)]
    encoder = encoder_of(orders)
    slots = encoder.encodings[0].fields.slots
    for asked in (orders[7], json.dumps(orders[7]), str(orders[7])):
        [row] = encoder.encode(table([asked]))
        assert [row[slots[f"x.{path}"]] for path in ("total", "items[count]", "items[].price[sum]")] == [3.5, 2, 8.5]
    with pytest.raises(UserError, match="row 1, column 'x': 'soon' is neither a list nor an object"):
        encoder.encode(table(["soon"]))


def test_a_model_of_every_type_predicts_explains_and_serves_alike():
    frame = pd.DataFrame(
        {
            "opens": [time(n % 24, 30) for n in range(N)],
            "media": [";".join(OPTIONS[row]) for row in TICKS],
            "order": [{"total": n * 1.5} for n in range(N)],
            "area": [f"{n % 40}.5㎡" for n in range(N)],
            "pets": ["None", "1", "2"] * 40,
            "plan": ["basic", "plus"] * 60,
        }
    )
    model = modelyard.fit(
        kind="automl", data=frame.assign(y=np.arange(N) % 2 * 9 + np.arange(N) / 50), target="y", time_budget=1
    )
    assert list(model.column_types.values()) == ["time", "choices", "nested", "number", "band", "category"]
    model.warm_up()
    as_text = frame[:3].astype(str)
    as_json = as_text.assign(order=frame.order, media=[OPTIONS[row].tolist() for row in TICKS[:3]])
    expected = model.predict(frame[:3], explain=True)
    pd.testing.assert_frame_equal(pd.DataFrame(predictions(model, as_text.to_dict("records"), explain=True)), expected)
    served = predictions(model, as_json.to_dict("records"))
    assert [row["prediction"] for row in served] == expected.prediction.tolist()
    model.relied_on["plan"] = "category"
    renamed = frame.assign(plan=["B", "P"] * 60)
    with pytest.raises(UserError, match="column 'plan': 120 of 120 rows"):
        model.predict(renamed)
    assert len(model.raw_answers(Table.of(renamed))) == N


def linker_job(**columns):
    data = pd.DataFrame({"title": [f"programme number {n}" for n in range(N)], "master": np.arange(N) % 3, **columns})
    return linker.settle(load_job(None, {"kind": "linker", "target": "master", "data": data}), None)


def test_a_linkers_categories_and_rules_match_in_another_spelling_unless_that_is_ambiguous():
    job = linker_job(station=["011", "021"] * 60, studio=["01", "1", "02", "2"] * 30)
    assert (job.categories, job.loose_categories) == (["station", "studio"], ["station"])
    records = read_records(job, Table.of(pd.DataFrame({"title": "a", "station": [11, 21], "studio": ["01", "1"]})))
    rules = rules_in(job, Table.of(pd.DataFrame({"master": [0, 1], "station": ["011", None], "studio": [None, "1"]})))
    assert match(rules, records).masters.tolist() == ["0", "1"]


def test_a_column_that_a_linker_does_not_use_cannot_stop_it():
    assert linker_job(seats=["tbc", *map(str, range(N - 1))]).features == ["title"]


@pytest.mark.parametrize("dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo")])
def test_a_date_past_the_year_9999_is_the_last_one(dtype):
    column = pl.Series([0, None, 2**30 if dtype == pl.Date else 2**63 - 1]).cast(dtype)
    assert [label and label[:10] for label in labels(column)] == ["1970-01-01", None, "9999-12-31"]


def test_a_rule_is_unchanged_though_the_champion_told_leading_zeros_apart(monkeypatch):
    Path("rules.csv").write_text("master,station\n0,011\n")
    job = linker_job(station=["011", "021"] * 60).replacing(rules="rules.csv")
    strict = job.replacing(loose_categories=[])
    champion = Mock(LinkerModel, job=strict, masters=Mock(rules=read_rules(strict)))
    monkeypatch.setattr(rule_check, "settle", lambda job, _: job)
    assert rule_check.check_rules(job, champion).is_empty()


def test_a_percentage_that_lost_its_sign_is_refused_and_a_fraction_is_not():
    encoder = encoder_of([f"{n % 40}%" for n in range(N)])
    assert encoder.encode(table(["12%", "0.12", "250%"]))[:, 0] == pytest.approx([0.12, 0.12, 2.5])
    with pytest.raises(UserError, match=r"row 2, column 'x'.*Write it as 12%"):
        encoder.encode(table([0.5, 12]))
