"""The header and the rows of data are found in CSV files and sheets as people and tools lay them out."""

import csv
import json
import random
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from modelyard import UserError
from modelyard.job_file import load_job
from modelyard.tables import csv_files
from modelyard.tables.columns import numbers
from modelyard.tables.options import ReadOptions
from modelyard.tables.reading import read_batches, read_table

FIGURES = [[20 + n, n % 7, n % 5, n * 1.5] for n in range(20)]
TICKS = [[500 + n, "Bike" * (n % 2), "Car" * (n % 3 > 0), "NS"[n % 2]] for n in range(20)]
WORDS = [["ab"[n % 2], "xyz"[n % 3], "NS"[n % 2]] for n in range(20)]
SHOPS = [[f"shop {n}", 10 + n * 7 % 13, 100 + n] for n in range(12)]
SUMS = [sum(row[1] for row in SHOPS), sum(row[2] for row in SHOPS)]


def save(rows, name="a.csv", encoding="utf-8"):
    if name.endswith(".xlsx"):
        with xlsxwriter.Workbook(name) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    else:
        with Path(name).open("w", newline="", encoding=encoding) as file:
            csv.writer(file).writerows(rows)
    return name


def job_for(data, target, **settings):
    job = load_job(None, {"kind": "automl", "data": data, "target": target, **settings})
    return job.with_headers(job.table("data"))


CODES = ["Q1", "Q2", "Q3", "Q4"]
HEADERS = {
    "Qualtrics": (
        [CODES, ["Age?", "Visits?", "Orders?", "Spend?"], [json.dumps({"ImportId": code}) for code in CODES]],
        FIGURES,
        CODES,
    ),
    "codes above labels": ([CODES, ["年齢", "2023年の来店回数", "通販", "購入額"]], FIGURES, CODES),
    "labels above words": ([CODES[:3], ["Which plan?", "Which shop?", "Where?"]], WORDS, CODES[:3]),
    "SurveyMonkey": (
        [["Respondent", "Own?", "", "Region"], ["", "Bike", "Car", "Response"]],
        TICKS,
        ["Respondent", "Own? Bike", "Own? Car", "Region"],
    ),
    "merged cells": (
        [["年齢", "回数", "", "額"], ["", "店舗", "通販", ""]],
        FIGURES,
        ["年齢", "回数 店舗", "回数 通販", "額"],
    ),
    "years under groups": (
        [["age", "visits", "", "spend"], ["", 2023, 2024, ""]],
        FIGURES,
        ["age", "visits 2023", "visits 2024", "spend"],
    ),
    "names that repeat under groups": (
        [["Survey", "", "", ""], ["shop", "", "web", ""], ["n", "yen", "n", "yen"]],
        FIGURES,
        ["shop n", "shop yen", "web n", "web yen"],
    ),
    "pandas columns of two levels": (
        [["shop", "shop", "web", "web"], ["n", "yen", "n", "yen"]],
        FIGURES,
        ["shop n", "shop yen", "web n", "web yen"],
    ),
    "a name only in the upper row": (
        [["age", "counts", "", ""], ["", "a", "b", "c"]],
        FIGURES,
        ["age", "counts a", "counts b", "counts c"],
    ),
    "groups above whole names": ([["person", "", "orders", ""], CODES], FIGURES, CODES),
    "codes, years and labels": ([CODES, ["year", 2020, 2020, 2021], ["age", "visits", "orders", "y"]], FIGURES, CODES),
    "a pandas index with a name": (
        [["", "n", "n"], ["", "min", "max"], ["shop", "", ""]],
        SHOPS,
        ["shop", "n min", "n max"],
    ),
    "units": ([CODES, ["歳", "", "", ""]], FIGURES, CODES),
    "a repeated name": ([["age", "Other", "Other", "y"]], FIGURES, ["age", "Other", "Other.1", "y"]),
    "a column without a name": ([["age", "", "orders", "y"]], FIGURES, ["age", "Unnamed: 1", "orders", "y"]),
    "row labels without a name": ([["", "staff", "sales"]], SHOPS, ["Unnamed: 0", "staff", "sales"]),
}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("layout", HEADERS)
def test_a_header_names_every_column_and_takes_no_row(layout, name):
    header, body, names = HEADERS[layout]
    table = read_table(save(header + body, name))
    assert (table.frame.columns, len(table), table.row_numbers[0]) == (names, len(body), len(header) + 1)
    stated = ReadOptions(header_rows=table.layout.header_rows or 1)
    assert read_table(name, stated).frame.equals(table.frame)


@pytest.mark.parametrize(
    "first", [["unknown", "unknown", "n/a", "?"], ["-"] * 4, ["old", 1, 2, 3], ["tbc", "tbc", "", ""]]
)
def test_a_first_row_of_odd_values_is_data(first):
    assert len(read_table(save([CODES, first, *FIGURES]))) == 21


@pytest.mark.parametrize("text", ["News,NHK\n24時間テレビ,4ch\n", "A,M\nB,38\nC,40\n", "A,(none)\nB,38\nC,40\n", ""])
def test_a_short_file_keeps_its_first_row(text):
    Path("a.csv").write_text(f"a,b\n{text}".strip(), "utf-8")
    assert len(read_table("a.csv")) == text.count("\n")


@pytest.mark.parametrize(
    ("first", "body"),
    [
        (["Andorra", "EUR", "Catalan", "tea"], [["Japan", "JPY", "Japanese", f"item {n}"] for n in range(20)]),
        (["p", "q", "r", ""], [[*row, n] for n, row in enumerate(WORDS)]),
    ],
)
def test_a_rare_first_row_is_data_in_a_sorted_file_or_with_an_empty_cell(first, body):
    assert read_table(save([CODES, first, *body])).frame.row(0)[0] == first[0]


@pytest.mark.parametrize(("largest", "rows"), [(7810, 13), (7800, 12)])
def test_without_a_label_one_column_must_be_the_exact_sum(largest, rows):
    shops = [[f"shop {n}", 100 * n] for n in range(1, 13)]
    assert len(read_table(save([["shop", "sales"], ["Mega", largest], *shops]))) == rows


def test_a_header_row_that_was_only_guessed_counts_as_a_gap():
    header, body, _ = HEADERS["codes above labels"]
    assert read_table(save(header + body)).has_gap
    assert not read_table("a.csv", job_for("a.csv", "Q4").read_options(CODES)).has_gap


def test_the_job_chooses_among_the_names_that_a_header_offers():
    header, body, _ = HEADERS["codes above labels"]
    assert job_for(save(header + body), "購入額").table("data").frame.columns == header[1]
    header, body, _ = HEADERS["merged cells"]
    assert job_for(save(header + body), "通販").table("data").frame.columns == ["年齢", "店舗", "通販", "額"]
    assert job_for("a.csv", "回数_通販").target == "回数 通販"


def test_a_doubtful_header_row_is_named_with_the_key_that_settles_it():
    save([["name", "age"], ["Your name", "Your age"], *([f"n{n}", n] for n in range(9))])
    with pytest.raises(UserError, match=r"row 2, column 'age'.*header_rows: 2"):
        numbers(read_table("a.csv"), "age")
    assert job_for("a.csv", "age", read={"header_rows": 2}).table("data")["age"].to_list() == list("012345678")


def test_a_stated_header_may_include_a_row_above_the_names():
    table = read_table(save([["person", "", "orders", ""], CODES, *FIGURES]), ReadOptions(header_rows=2))
    assert (table.frame.columns, len(table)) == (CODES, 20)


def test_what_a_job_found_reads_both_the_same_export_and_a_clean_file():
    header = [["name", "answer"], ["お名前", "ご回答"]]
    save([*header, ["佐藤", "はい"], ["鈴木", "いいえ"]], encoding="cp932")
    job = job_for("a.csv", "answer", read={"header_rows": 2}, language="ja").replacing(language="en")
    assert (job.read.encoding, job.read.labels) == ("cp932", header[1])
    rows = [["北", "はい"], ["東京", "はい"]]
    for lines, encoding in ((header + rows, "cp932"), (header[:1] + rows, "utf-8"), (header[:1] + rows, "cp932")):
        table = read_table(save(lines, "new.csv", encoding), job.read_options(["name"]))
        assert list(map(list, table.frame.rows())) == rows


def test_a_repeated_name_is_ignored_as_one_and_never_chosen_silently():
    save([["age", "Other", "Other", "y"], *FIGURES])
    assert job_for("a.csv", "y", ignore="Other").ignore == ["Other", "Other.1"]
    with pytest.raises(UserError, match=r"More than one column is called 'Other'.*repeated"):
        job_for("a.csv", "Other")
    assert read_table("a.csv", job_for("a.csv", "y").read_options(["Other"]))["Other"][8] == "1"


def test_cells_merged_down_a_column_fill_their_rows():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["area", "sales"])
        sheet.write_column("B2", [1, 2, 3, 4])
        sheet.merge_range("A2:A4", "north")
    assert read_table("a.xlsx")["area"].to_list() == ["north", "north", "north", None]


def subtotal(label, rows):
    return [label, sum(row[1] for row in rows), sum(row[2] for row in rows)]


TOTALS = {
    "first": [["全国", *SUMS], *SHOPS],
    "first, under any name": [["Japan", *SUMS], *SHOPS],
    "last, without a name": [*SHOPS, ["", *SUMS]],
    "last, with separators": [*SHOPS, ["Total", f"{SUMS[0]}", f"¥{SUMS[1]:,}"]],
    "after each group": [
        *SHOPS[:5],
        subtotal("小計", SHOPS[:5]),
        *SHOPS[5:],
        subtotal("小計", SHOPS[5:]),
        ["総計", *SUMS],
    ],
    "before each group": [subtotal("East total", SHOPS[:3]), *SHOPS[:3], subtotal("West total", SHOPS[3:]), *SHOPS[3:]],
    "of a filtered table": [*SHOPS, ["Total", 5000, 90_000], ["Average", 1, 2]],
    "notes": [*SHOPS, [], ["注1) 速報値", "", ""], ["　　四捨五入した", "", ""], ["Source: tills"]],
    "a copy of the header": [*SHOPS[:5], ["shop", "staff", "sales"], *SHOPS[5:]],
}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("layout", TOTALS)
def test_totals_and_notes_are_left_out_wherever_they_are(layout, name):
    table = read_table(save([["shop", "staff", "sales"], *TOTALS[layout]], name))
    assert table["shop"].to_list() == [row[0] for row in SHOPS]


@pytest.mark.parametrize(
    "row", [["Total", 30, 120], ["Total", "", 111], ["時計", 11, 105], ["全国", 5, 5], ["Sum", "", 3]]
)
@pytest.mark.parametrize("position", [0, 2, 12])
def test_a_row_that_is_only_called_total_is_data(row, position):
    assert len(read_table(save([["shop", "staff", "sales"], *SHOPS[:position], row, *SHOPS[position:]]))) == 13


def test_a_firm_called_total_keeps_the_rows_that_are_sums_by_chance():
    generator = random.Random(0)
    rows = [[generator.choice(["Total", "Alder", "Birch"]), generator.randrange(1, 4)] for _ in range(300)]
    assert len(read_table(save([["firm", "pumps"], *rows]))) == 300


def test_products_whose_names_end_like_a_total_are_data():
    generator = random.Random(0)
    rows = [
        [f"型{n} {generator.choice(['腕時計', '靴', '鞄'])}", *generator.choices([1, 2, 3], k=2)] for n in range(300)
    ]
    assert len(read_table(save([["name", "a", "b"], *rows, subtotal("Total", rows)]))) == 300


def test_subtotals_may_be_labelled_in_a_later_column_and_have_decimal_commas():
    Path("a.csv").write_text("year;area;shop;n\n24;E;a;1.000,5\n24;E;b;7,5\n24;E;Total;1.008,0\n24;W;c;1,5\n")
    assert read_table("a.csv")["shop"].to_list() == ["a", "b", "c"]


def test_totals_are_left_out_of_a_file_of_many_batches(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 2000)
    batches = list(read_batches(save([["shop", "sales"], *([f"s{n}", 2] for n in range(1000)), ["Total", 2000]])))
    assert len(batches) > 1
    assert pl.concat(batch.frame for batch in batches)["sales"].to_list() == ["2"] * 1000


CELLS = [
    "",
    "",
    "",
    " ",
    "-",
    "a",
    "a",
    "b",
    "a.1",
    "Total",
    "合計",
    "kg",
    "1",
    "2",
    "3",
    "1e999",
    "2,5",
    '"',
    "x\ny",
    "注:",
    "'=1",
]


@pytest.mark.parametrize("seed", range(4))
def test_no_layout_crashes_the_reader_or_changes_when_it_is_stated(seed):
    generator = random.Random(seed)
    for _ in range(60):
        width, name = generator.randrange(1, 6), generator.choice(["a.csv"] * 5 + ["a.xlsx"])
        pool = generator.sample(CELLS, generator.randrange(2, len(CELLS)))
        widths = [
            width if generator.random() < 0.95 else generator.randrange(7) for _ in range(generator.randrange(16))
        ]
        save([generator.choices(pool, k=count) for count in widths], name)
        options = ReadOptions(header_rows=generator.choice([None, None, None, 1, 2, 3]))
        try:
            table = read_table(name, options)
        except UserError as error:
            assert "cannot be read" not in error.cause, Path(name).read_bytes()
            continue
        assert len(table.frame) == len(table.row_numbers) == sum(map(len, read_batches(name, options)))
        again = read_table(name, options._replace(header_rows=table.layout.header_rows or 1))
        assert again.frame.equals(table.frame), Path(name).read_bytes()
