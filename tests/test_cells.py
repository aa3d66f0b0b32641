"""Single cells, as real exports write them."""

import math
import random
import time
from datetime import UTC, datetime

import pytest

from modelyard.tables import bands, cells, units
from modelyard.tables.columns import PARSERS
from modelyard.tables.nested import nested_value

CLOCK = datetime(2024, 4, 1, 15, 5, 9, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "offset_hours"),
    [
        ("2024/04/01 3:05:09 PM GMT+9", 9),
        ("2024/04/01 3:05:09 午後 GMT+9", 9),
        ("2024/04/01 3:05:09 p.m. GMT+5:30", 5.5),
        ("2024/04/01 3:05:09 PM EDT", -4),
        ("2024/04/01 3:05:09 PM CST", None),
        ("[01/Apr/2024:15:05:09 -0700]", -7),
        ("Mon, 01 Apr 2024 15:05:09 GMT", 0),
        ("Mon Apr 01 2024 15:05:09 GMT+0900 (日本標準時)", 9),
        ("Mon Apr 01 15:05:09 +0000 2024", 0),
        ("Mon Apr  1 15:05:09 JST 2024", 9),
        ("Mon Apr  1 15:05:09 2024", None),
        ("2024-04-01 15:05:09.000000 UTC", 0),
        ("2024-04-01 15:05:09,000", None),
        ("2024-04-01 15:05:09 +0900 JST", 9),
        ("2024-04-01 15:05:09+09", 9),
        ("2024-04-01T15:05:09+05:45", 5.75),
        ("2024-04-01T15:05:09.000000000+09:00[Asia/Tokyo]", 9),
        ("Monday, April 1st, 2024 at 3:05:09 PM", None),
        ("01-APR-24 03.05.09.000000 PM", None),
        ("01APR2024:15:05:09", None),
        ("2024-04-01_15:05:09", None),
        ("2024-04-01 15:05:09 Asia/Tokyo", None),
        ("2024:04:01 15:05:09", None),
        ("2024年4月1日(月) 15時05分09秒", None),
        ("2024年4月1日 月曜日 15:05:09", None),
        ("01.04.2024, 15:05:09 Uhr", None),
        ("20240401150509", None),
        ("20240401150509.0", None),
        ("20240401150509 +0100", 1),
        ("20240401T150509Z", 0),
        ("20240401_150509", None),
        *((str(int(CLOCK) * unit), 0) for unit in (1, 10**3, 10**6, 10**9)),
        (str(CLOCK * 10**9), 0),
    ],
)
def test_timestamps_as_forms_and_logs_write_them(text, offset_hours):
    found = cells.timestamp(text)
    assert (found.seconds, found.is_zoned) == (CLOCK - 3600 * (offset_hours or 0), offset_hours is not None)


@pytest.mark.parametrize(
    ("text", "read_as", "meant"),
    [
        ("7/23/14 9:05", "date_mdy", "2014-07-23 09:05"),
        ("23.07.85", "date_dmy", "1985-07-23"),
        ("24/04/01", "date_ymd", "2024-04-01"),
        ("24年4月1日", "date_ymd", "2024-04-01"),
        ("令和6年4月", "date", "2024-04-01"),
        ("R6.04.15", "date", "2024-04-15"),
        ("2024. 4.15", "date", "2024-04-15"),
        ("202404011505", "date", "2024-04-01 15:05"),
        ("1 Apr 2024 3pm", "date", "2024-04-01 15:00"),
    ],
)
def test_short_and_partial_dates(text, read_as, meant):
    assert PARSERS[read_as](text) == cells.moment(meant)


@pytest.mark.parametrize("text", ["7/23/14", "01.02.03", "1234567", "2024-02-30", "2024-04-01 15:05 soon enough"])
def test_an_unclear_date_is_refused(text):
    with pytest.raises(ValueError):
        cells.moment(text)


@pytest.mark.parametrize(
    "text",
    [
        "13:30",
        "13:30:00",
        "1:30 PM",
        "午後1時30分",
        "13時30分",
        "１３：３０",
        "0.5625",
        "13時間30分",
        "13h 30m",
        "13:30:00+09:00",
        "0 days 13:30:00",
        "PT13H30M",
    ],
)
def test_times_of_day(text):
    assert cells.time_of_day(text) == 13.5 * 3600


@pytest.mark.parametrize(
    "text",
    ["***", "X", "…", "\\N", "..", ":", "(null)", "<NA>", "#VALUE!", "n.a.", "k.A.", "不詳", "秘匿", "未回答",
     "わからない", "答えたくない", "わからない・答えたくない", "Prefer not to say", "Don’t know", "Unknown",
     "Don't know / Refused", "I'd rather not say", "Not applicable", "N/A or don't know"],
)  # fmt: skip
def test_marks_for_a_missing_value_are_missing_beside_numbers_but_stay_labels(text):
    assert [PARSERS[read_as](text) for read_as in ("number", "band", "date", "time")] == [None] * 4
    assert cells.label(text)


def test_a_cross_is_no_truth_and_an_infinity_is_not_missing():
    with pytest.raises(ValueError):
        cells.truth("×")
    assert [cells.number(text) for text in ("inf", "-Infinity", "∞")] == [math.inf, -math.inf, math.inf]


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [("60 or older", 60, math.inf), ("65 years and over", 65, math.inf), ("$10,000 and up", 10_000, math.inf),
     ("$150,000 or more", 150_000, math.inf), ("65+ years old", 65, math.inf), ("18-24 years old", 18, 24),
     ("17 or younger", -math.inf, 17), ("Under 18 years old", -math.inf, 18), ("Between 3 and 5", 3, 5),
     ("$25,000 to less than $50,000", 25_000, 50_000), ("$50k-$75k", 50_000, 75_000), ("50-75K", 50_000, 75_000),
     ("More than 10 times", 11, math.inf), ("2-3 times a week", 2, 3), ("100 € - 199 €", 100, 199),
     ("20代", 20, 29), ("70歳代以上", 70, math.inf), ("週2〜3回", 2, 3), ("～300万円未満", -math.inf, 3e6),
     ("300万円以上～500万円未満", 3e6, 5e6), ("1,000万円～", 1e7, math.inf),
     ("€1.000 - €1.999", 1000, 1999), ("1万5千円～2万5,000円", 15_000, 25_000), ("2. 1～2回", 1, 2), ("Twice", 2, 2),
     ("1 (just me)", 1, 1), ("週3回くらい", 3, 3), ("持っていない", 0, 0), ("None", 0, 0)],
)  # fmt: skip
def test_survey_bands(text, low, high):
    assert bands.band(text) == pytest.approx((low, high))


@pytest.mark.parametrize(
    ("texts", "unit"),
    [
        (["30分〜1時間"], "時間"),
        (["週1回", "月2〜3回"], "月"),
        (["1-6 months", "1-2 years"], "year"),
        (["Under 18", "18-24 years old", "65 years or older"], None),
        (["1 time", "2-3 times"], None),
    ],
)
def test_bands_keep_to_one_unit(texts, unit):
    assert (bands.unconverted_unit(texts) or (None, None))[1] == unit


@pytest.mark.parametrize(
    "spellings",
    [
        ["01100", 1100, 1100.0, "1100.000000000", "1,100", " １１００ "],
        ["New York", "NEW YORK", "New York.", "New York\0", "new  york\u3000"],
        ["1.50", 1.5, "1,5"],
        ["0", "000", "0E-9"],
        [None, "NA", "null", math.nan],
    ],
)
def test_spellings_of_one_label(spellings):
    assert len(set(map(cells.loose_label, spellings))) == 1


@pytest.mark.parametrize(
    "text", ["tv;web", "Web, TV", "tv|web", "tv、web", "TV / web", '["tv", "web"]', "['tv' 'web']"]
)
def test_ticked_options(text):
    assert cells.choices(text) == {"tv", "web"}


PIECES = [
    *"0123456789-+/.,:;~〜<>=()[]{}'\"%$¥€ \t\n\x00e年月日時分秒万億円代k²٣İ\ud800",
    *("00", "12", "31", "2024", "0000", "9999", "20240401", "1711983909", "9" * 40, "9" * 5000, "e999", "e+18", "inf"),
    *("2024-04-01", "T", "15:05", ":09", "Z", " GMT", "+09:00", "+99:99", " PM", "午後", "Apr", "Mon ", "令和", "元"),
    *("以上", "未満", "超", " or more", " to ", "under ", " years", "none", "n/a", "[" * 300, " " * 300, "a " * 40),
]


def test_no_text_crashes_or_stalls_a_parser():
    parsers = [*PARSERS.values(), nested_value, cells.loose_label, cells.choices, units.split_unit]
    generator, started = random.Random(0), time.process_time()
    for _ in range(4000):
        text = "".join(generator.choices(PIECES, k=generator.randint(1, 7)))
        for parse in parsers:
            try:
                value = parse(text)
            except ValueError:
                continue
            assert value == value, text  # NaN would pass for a missing value.
    assert time.process_time() - started < 20
