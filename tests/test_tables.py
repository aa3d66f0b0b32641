from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from modelyard import UserError
from modelyard.tables import cells, csv_files
from modelyard.tables.columns import numbers
from modelyard.tables.reading import read_batches, read_table
from modelyard.tables.table import Table
from modelyard.tables.writing import write_table


@pytest.mark.parametrize(
    ("text", "value"),
    [("1,234", 1234), ("１２３", 123), ("1,234円", 1234), ("¥1,200", 1200), ("12%", 0.12), ("△500", -500),
     ("(500)", -500), ("1.5万円", 15000), ("1e3", 1000), (".5", 0.5), ("#N/A", None), ("-", None)],
)  # fmt: skip
def test_numbers_as_people_type_them(text, value):
    assert cells.number(text) == value


@pytest.mark.parametrize("text", ["1,23", "1.2.3", "12kg", "円", "2-4", "1_000"])
def test_what_is_not_a_number_is_refused(text):
    with pytest.raises(ValueError):
        cells.number(text)


@given(st.decimals(-(10**9), 10**9, places=2))
def test_any_amount_reads_back_in_both_spellings(amount):
    english = f"{amount:,}"
    assert cells.number(english) == cells.number(english.translate(str.maketrans(",.", ".,")), True) == float(amount)


@given(st.dates(date(2019, 5, 1), date(2090, 1, 1)))
def test_any_date_reads_back_in_every_spelling(day):
    y, m, d = day.year, day.month, day.day
    spellings = [
        f"{day}",
        f"{y}/{m}/{d}",
        f"{y}年{m}月{d}日",
        f"令和{y - 2018}年{m}月{d}日",
        f"{day:%d %b %Y}",
        f"{d}.{m}.{y}",
    ]
    assert {cells.moment(text) for text in spellings} == {datetime(y, m, d, tzinfo=UTC).timestamp()}


def test_times_with_offsets_are_the_same_moment():
    texts = ["2024-04-01T09:30:00+09:00", "2024-04-01 00:30Z", "2024/3/31 24:30", "2024/4/1 12:30 AM"]
    assert len({cells.moment(text) for text in texts}) == 1


def test_a_label_has_one_spelling_and_keeps_its_zeros():
    assert {cells.label(value) for value in (1, 1.0, "1", "1.0", " １")} == {"1"}
    assert [cells.label(value) for value in ("00123", "NA", " ", float("nan"))] == ["00123", "NA", None, None]


@pytest.mark.parametrize(
    ("encoding", "city"),
    [("utf-8", "髙松①"), ("utf-8-sig", "髙松①"), ("utf-16", "髙松①"), ("cp932", "高松市ｶﾅ"), ("cp1252", "Zürich")],
)
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_a_csv_file_reads_the_same_however_it_was_saved(encoding, city, delimiter):
    lines = ["Sales||", "", " code |city|", f'007|"{city}\n2"|', "||", f"008|{city}|"]
    Path("a.csv").write_bytes("\r\n".join(lines).replace("|", delimiter).encode(encoding))
    table = read_table("a.csv")
    assert table.frame.to_dict(as_series=False) == {"code": ["007", "008"], "city": [f"{city}\n2", city]}
    assert table.row_numbers.tolist() == [4, 6]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "a,b\n1,2\n1,2,3\n", "row 3: This row has 3 cells"),
        ("a.csv", 'a,b\n1,x\n2,"open\n3,y\n', "row 3: A quote opens"),
        ("a.parquet", "a,b\n", "cannot be read"),
        ("a.docx", "a,b\n", "Save it as"),
    ],
)
def test_a_broken_file_is_named(name, content, expected):
    Path(name).write_text(content)
    for read in (read_table, lambda path: list(read_batches(path))):
        with pytest.raises(UserError, match=expected):
            read(name)


def test_a_bad_cell_in_a_later_batch_is_named_by_its_row_in_the_file(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 256)
    Path("a.csv").write_text("x,y\n" + "1,2\n" * 500 + "many,2\n")
    batches = list(read_batches("a.csv"))
    assert len(batches) > 5
    with pytest.raises(UserError, match="row 502, column 'x': 'many' is not a number"):
        numbers(batches[-1], "x")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"actual;said\n1,5;2,25\n3,5;3,25\n", {"actual": ["1,5", "3,5"], "said": ["2,25", "3,25"]}),
        ("Temp °C,Price\n20,£2573\n".encode("cp1252"), {"Temp °C": ["20"], "Price": ["£2573"]}),
        ("a,b\n1,500円\n".encode("cp932"), {"a": ["1"], "b": ["500円"]}),
        (b"Sales,April\na,b,c\n1,2,3\n4,5,6\n", {"a": ["1", "4"], "b": ["2", "5"], "c": ["3", "6"]}),
    ],
)
def test_files_that_invite_a_misreading(content, expected):
    Path("a.csv").write_bytes(content)
    assert read_table("a.csv").frame.to_dict(as_series=False) == expected


def test_one_cell_never_changes_what_the_others_mean():
    with pytest.raises(UserError, match=r"row 2.*'04/13/2024' is not a date"):
        numbers(Table.of(pl.DataFrame({"x": ["03/04/2024", "04/13/2024"]})), "x", "date_dmy")


def test_a_frame_of_mixed_objects_reads_like_its_csv():
    table = Table.of(pd.DataFrame({"x": [1, "2,000", None, 3.5]}))
    np.testing.assert_array_equal(numbers(table, "X "), [1, 2000, np.nan, 3.5])


def test_csv_output_runs_no_formula_and_parquet_is_exact():
    frame = pl.DataFrame({"id": ["=1+1", "@f(x)", "-A1", "-5", "東京"], "n": [-1, 2, 3, 4, 5]})
    assert write_table([frame[:2], frame[2:]], Path("out.csv")) == 5
    assert Path("out.csv").read_text("utf-8") == "\ufeffid,n\n'=1+1,-1\n'@f(x),2\n-A1,3\n-5,4\n東京,5\n"
    write_table([frame[:2], frame[2:]], Path("out.parquet"))
    assert pl.read_parquet("out.parquet").equals(frame)


def test_a_failed_write_leaves_the_old_file():
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise UserError("row 2", "Bad.", "Fix it.")

    Path("out.csv").write_text("old")
    with pytest.raises(UserError):
        write_table(batches(), Path("out.csv"))
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.csv", "old")]


def test_a_few_wide_pandas_rows_are_converted_as_many_are():
    random = np.random.default_rng(0)
    sorts = ["float64", "int64", "float32", "uint8", "bool", "str", "Int64", "category", "object"]
    frame = pd.DataFrame({n: pd.Series(random.integers(9, size=50)).astype(sorts[n % 9]) for n in range(40)})
    frame.loc[1, [0, 2, 5, 6]] = np.nan
    assert_frame_equal(Table.of(frame[:3]).frame, Table.of(frame).frame[:3])
    wanted = [str(n) for n in range(39, 5, -1)]
    assert_frame_equal(Table.of(frame[:1], columns=wanted).frame, Table.of(frame).frame[wanted][:1])
