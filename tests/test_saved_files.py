"""Files as people save them give every kind the same model and the same answers."""

import gzip
import json
import resource
import subprocess
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from conftest import COMMAND
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from python_calamine import CalamineWorkbook
from samples import customers
from shop import products

import modelyard
from modelyard import UserError
from modelyard.components.features.inference import column_type
from modelyard.job_file import load_job
from modelyard.model_format import read_model, write_model
from modelyard.tables import cells
from modelyard.tables.columns import numbers
from modelyard.tables.handover import load_table, save_table
from modelyard.tables.parts import table_digest
from modelyard.tables.reading import read_batches, read_table
from modelyard.tables.writing import write_table

SAVED = Path(__file__).parent / "saved"


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy/m/d h:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return path


def as_workbook(frame):
    rows = [
        ["4月の一覧"],
        [],
        frame.columns,
        *frame.rows()[:5],
        [],
        *frame.rows()[5:],
        ["合計", *[None] * (frame.width - 2), 12],
    ]
    return workbook("rows.xlsx", 表紙=[["社外秘"]], 一覧=rows)


def as_japanese_csv(frame):
    spelled = frame.with_columns(pl.col(pl.Datetime).dt.to_string("%Y年%-m月%-d日 %-H:%M")).rename(
        lambda name: f" {name.upper()}"
    )
    Path("rows.csv").write_bytes(
        f"月次報告\r\n\r\n{spelled.write_csv(line_terminator=chr(13) + chr(10))}  \r\n".encode("cp932")
    )
    return "rows.csv"


def as_european_gzip(frame):
    text = frame.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")
    Path("rows.csv.gz").write_bytes(gzip.compress(text.encode("utf-16")))
    return "rows.csv.gz"


def as_json_lines(frame):
    lines = [
        json.dumps({name: cell for name, cell in row.items() if cell is not None}, default=str)
        for row in frame.to_dicts()
    ]
    Path("rows.jsonl").write_text("\n".join(lines) + "\n\n")
    return "rows.jsonl"


def as_folder(frame):
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    frame[:7].write_csv("parts/part-2.csv")
    frame[7:].select(reversed(frame.columns)).rename(str.title).write_csv("parts/part-10.csv")
    return "parts"


def as_glob(frame):
    for number, part in enumerate(frame.iter_slices(9)):
        part.write_parquet(f"rows-{number}.parquet")
    return "rows-*.parquet"


FORMS = [as_workbook, as_japanese_csv, as_european_gzip, as_json_lines, as_folder, as_glob]


def answers(model, location):
    return pl.concat(model.predict_batches(read_batches(location))).select(pl.exclude(f"^(?i){model.job.id}$"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["quantity", "automl", "linker", "catalog"])
def test_every_form_gives_the_same_answers(request, kind, form):
    if kind == "catalog":
        model, rows = request.getfixturevalue("catalog"), products(12, seed=3)
        for sku, content in rows.select("sku", "photo").iter_rows():
            Path(f"靴{sku}.png").write_bytes(content)
        rows = rows.with_columns(photo="靴" + pl.col("sku") + ".png")
    else:
        folder = SAVED / f"format-2-{kind}"
        model, rows = modelyard.load(folder / "model"), pl.read_parquet(folder / "rows.parquet")
    rows = rows.with_columns(pl.col(pl.String).str.replace_all("🈞", "[再]"))  # CP932 has no such mark.
    assert_frame_equal(answers(model, form(rows)), model.predict(rows).drop(model.job.id))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_trains_the_same_model(form):
    table = pl.from_pandas(customers(120))
    job = {"kind": "quantity", "target": "pairs", "id": "customer_id", "ignore": "socks", "members": "lightgbm"}
    clean, messy = (modelyard.fit(data=data, **job) for data in (table, form(table)))
    assert messy.predict(table)["expected"].to_list() == pytest.approx(
        clean.predict(table)["expected"].to_list(), rel=1e-4
    )


def test_a_bad_cell_is_named_by_its_own_part_and_row():
    for year, cell in ((2023, "1"), (2024, "many")):
        Path(f"sales/year={year}").mkdir(parents=True)
        Path(f"sales/year={year}/a.csv").write_text(f"x,y\n1,2\n \n{cell},3\n")
    table, before = read_table("sales"), table_digest("sales")
    assert table["year"].to_list() == ["2023", "2023", "2024", "2024"]
    with pytest.raises(UserError, match=r"sales/year=2024/a.csv, row 4, column 'x'"):
        numbers(table, "x")
    Path("sales/year=2024/a.csv").write_text("x,z\n1,2\n")
    assert table_digest("sales") != before
    assert read_table("sales")["z"].to_list() == [None, None, "2"]


def test_a_workbook_of_several_tables_must_name_its_sheet():
    workbook("a.xlsx", April=[["id", "day"], ["007", datetime(2024, 4, 1)]], May=[["id", "day"], [8, "未定"]])
    with pytest.raises(UserError, match=r"sheets 'April', 'May' could be meant. Name one, as in a.xlsx#April"):
        read_table("a.xlsx")
    assert load_job(None, {"kind": "automl", "data": "a.xlsx#April", "target": "id"}).table("data").frame.rows() == [
        ("007", datetime(2024, 4, 1))
    ]
    with pytest.raises(UserError, match="row 2, column 'day': '未定' is not a date"):
        numbers(read_table("a.xlsx#May"), "day", "date")


def test_units_under_the_header_are_no_row_and_headers_may_be_spelled_as_words():
    Path("a.csv").write_text("Customer ID,age,weight\n,歳,(kg)\nA,31,60\nB,45,72.5\n")
    assert read_table("a.csv")["customer_id"].to_list() == ["A", "B"]
    Path("a.csv").write_text("id,age,weight\n,-,-\nA,31,60\nB,45,72.5\n")
    assert len(read_table("a.csv")) == 2
    Path("a.csv").write_text("id,age\nZ,old\nA,31\nB,45\n")
    assert len(read_table("a.csv")) == 3


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("Exported:,2024-04-01,\nage,plan,y\n31,a,1\n45,b,2\n", ["age", "plan", "y"], 2),
        ("a,b,,,,\n1,2,,mean,3.5,kg\n3,4,,,,\n5,6,,,,\n", ["a", "b"], 3),
        (",y\n0,0\n1,5\n", ["y"], 2),
        ("name,2023,2024\nA,1,2\nB,3,4\n", ["name", "2023", "2024"], 2),
        ("shop,sales\nA,10\nB,20\n合　計,30\n平均,15\nSource: tills,\n", ["shop", "sales"], 2),
        ("firm,price\nShell,1.8\nEsso,1.6\nTotal,1.7\n", ["firm", "price"], 3),
        ("age,note\nunknown,\n31,a\n45,b\n", ["age", "note"], 3),
        ('id,note\n1,"two\nlines"\n2,"Best" shoes\n', ["id", "note"], 2),
    ],
)
def test_the_table_is_found_and_no_row_of_it_is_lost(text, columns, rows):
    Path("a.csv").write_text(text, encoding="utf-8")
    assert (read_table("a.csv").frame.columns, len(read_table("a.csv"))) == (columns, rows)


def test_two_stray_quotes_do_not_swallow_the_rows_between_them():
    Path("a.csv").write_text('id,note,y\n0,ok,1\n1,"nice,1\n2,ok,0\n3,"slow,1\n')
    with pytest.raises(UserError, match="row 3: A quote opens"):
        read_table("a.csv")


@pytest.mark.parametrize(
    ("text", "saved", "expected"),
    [
        ("x;y\n52.000;40,5\n", "number", 52000),
        ("x\ty\n52,125\t1.100,50 EUR\n", "number", 52.125),
        ("x,y\n2.573,40.5\n", "decimal_comma", 2.573),
        ("x;y\n52.000;40\n", "decimal_comma", 52000),
        ("x;y\n52.000;40\n", "decimal_point", 52),
        ('x,y\n"1,500","1,2"\n', "number", 1500),
    ],
)
def test_a_files_own_decimal_mark_goes_before_the_models(text, saved, expected):
    Path("a.csv").write_text(text)
    save_table(read_table("a.csv"), Path(), "handed")
    assert numbers(read_table("a.csv"), "x", saved) == numbers(load_table(Path(), "handed"), "x", saved) == [expected]


def test_a_mark_that_could_be_either_is_refused():
    model, rows = modelyard.load(SAVED / "format-2-quantity/model"), customers(3).assign(income="52.000")
    rows.to_csv("a.csv", sep=";", index=False)
    with pytest.raises(UserError, match=r"row 2, column 'income': In '52.000', the mark could"):
        answers(model, "a.csv")
    rows.to_csv("b.csv", index=False)
    with pytest.raises(UserError, match="may not have the same decimal mark"):
        read_table("*.csv")
    with pytest.raises(UserError, match="is not a number"):
        numbers(read_table(workbook("a.xlsx", April=[["x"], [1.234], ["2,5"]])), "x")


def test_dates_and_amounts_as_offices_write_them():
    times = ["2024/4/1 午後 3:00", "1.04.2024, 15:00", "1-Apr-24 15:00", "2024年4月1日午後3時00分"]
    assert set(map(cells.moment, times)) == {cells.moment("2024-04-01 15:00")}
    assert [cells.number(text) for text in ("1万5000円", "1億2,000万円")] == [15_000, 120_000_000]
    with pytest.raises(UserError, match="year cannot be told from the day"):
        column_type(read_table(pl.DataFrame({"day": ["1/4/24", "13/4/24"]})), "day")


def test_a_date_that_excel_turned_into_a_number_is_still_that_date():
    assert cells.moment("45383.5") == cells.moment("2024-04-01 12:00") == cells.moment("20240401") + 43200


def test_a_workbook_keeps_text_as_text():
    frame = pl.DataFrame(
        {"id": ["00123", "=1+1", "{=A1}", "1-2", None], "long": [2**62 + 1, 1, 2, 3, 4], "p": [0.5] * 5}
    )
    write_table([frame[:2], frame[2:]], "out.xlsx")
    rows = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[0] for row in rows] == ["id", "00123", "=1+1", "{=A1}", "1-2", ""]
    assert rows[1][1:] == [str(2**62 + 1), 0.5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("wide.csv", lambda: ",".join(map("c{}".format, range(100_000))).encode(), "the limit is 2,000"),
        ("long.csv.gz", lambda: gzip.compress(b"a,b\n1,2\n3," + b"x" * 300_000_000, 1), "unpacks to over"),
        ("long.csv", lambda: b"a,b\n1,2\n3," + b"x" * 9_000_000, "over 1 MB long"),
        ("cut.csv.gz", lambda: gzip.compress(b"a,b\n" + b"1,2\n" * 9000)[:-20], "cannot be read"),
        ("text.xlsx", lambda: b"a,b\n", "cannot be read"),
        ("list.jsonl", lambda: b'{"a": 1}\n[1]\n', "row 2"),
        ("deep.yaml", lambda: b"name: a\nkind: automl\nignore: " + b"[" * 100_000, "YAML"),
        ("laughs.yaml", lambda: b"a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]\n", "nested too deeply"),
        ("large.yaml", lambda: b"#" * 2_000_000, "too large"),
    ],
)
def test_what_is_past_a_limit_is_refused_in_little_memory(name, content, message):
    Path(name).write_bytes(content())
    command = ["run", name] if name.endswith(".yaml") else ["report", name]
    finished = subprocess.run(
        [COMMAND, *command],
        capture_output=True,
        text=True,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2),
    )
    assert (finished.returncode, message in finished.stderr) == (2, True), finished.stderr


@given(
    st.dictionaries(st.from_regex(r"[a-z]{1,8}\.bin", fullmatch=True), st.binary()),
    st.dictionaries(st.text(), st.text() | st.integers()),
)
def test_any_model_is_loaded_as_it_was_saved(tmp_path_factory, files, job):
    write_model(folder := tmp_path_factory.mktemp("model"), job, files)
    manifest, loaded = read_model(str(folder))
    assert (manifest["job"], loaded) == (job, files)


@given(st.lists(st.text(st.sampled_from('a0髙,;"\n ー'), min_size=1).map("x{}x".format), min_size=1, max_size=8))
def test_any_text_comes_back_from_each_format(tmp_path_factory, texts):
    frame, folder = pl.DataFrame({"id": texts, "note": texts[::-1]}), tmp_path_factory.mktemp("table")
    for suffix in ("csv", "xlsx", "jsonl", "parquet"):
        write_table([frame], folder / f"a.{suffix}")
        assert read_table(folder / f"a.{suffix}").frame.equals(frame)


def test_a_cell_too_long_for_a_sheet_is_refused_rather_than_cut():
    with pytest.raises(UserError, match=r"row 3.*32,767"):
        write_table([pl.DataFrame({"photo": ["a", "a" * 40_000]})], "out.xlsx")
    assert not Path("out.xlsx").exists()
