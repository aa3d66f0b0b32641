"""Encodings, folders of parts, Parquet types, JSON Lines, limits, and the way from a file to its predictions."""

import gzip
import json
import resource
import struct
import subprocess
import sys
import uuid
import zipfile
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
import yaml

import modelyard
from modelyard import UserError
from modelyard.cli.drafting import write_draft
from modelyard.components.multimodal.listing import texts
from modelyard.job_file import load_job
from modelyard.pipelines import batch_steps
from modelyard.serving.instances import predictions
from modelyard.serving.instances import table_of as table_of_instances
from modelyard.settings import ReadSettings
from modelyard.tables import csv_files, parquet_files, text_files
from modelyard.tables.columns import numbers
from modelyard.tables.handover import load_table, save_table
from modelyard.tables.options import ReadOptions
from modelyard.tables.reading import read_batches, read_table
from modelyard.tables.table import Table
from modelyard.tables.writing import write_table

SAVED = Path(__file__).parent / "saved/format-2-quantity"


def table_of(path, **settings):
    return load_job(None, {"kind": "automl", "data": path, "target": "y", **settings}).table("data")


@pytest.mark.parametrize(
    ("word", "encoding", "settings"),
    [
        *((word, "utf-8", {"language": "ja"}) for word in ("pâté", "açaí", "élève", "髙﨑")),
        *((word, "cp932", {"language": "ja"}) for word in ("髙﨑", "ﾁｭｳﾌﾞ", "東京", "①")),
        *((word, "cp1252", {}) for word in ("café", "£25", "½", "it’s", "Größe")),
        *((word, "cp932", {}) for word in ("高松市", "東京", "はい", "500円")),
        ("Zürich", "cp1252", {"language": "ja"}),
        ("上😊", "utf-16", {"read": {"encoding": "cp932"}}),
        ("pâté", "utf-8-sig", {"read": {"encoding": "cp932"}}),
        ("Łódź", "cp1250", {"read": {"encoding": "windows-1250"}}),
        ("東京", "euc-jp", {"read": {"encoding": "EUC-JP"}}),
        ("髙①", "cp932", {"read": {"encoding": "Shift_JIS"}}),
    ],
)
def test_a_word_among_english_ones_is_read_in_its_encoding(word, encoding, settings):
    Path("a.csv").write_bytes(("size,y\n" + f"1,average\n1,other\n2,{word}\n" * 30).encode(encoding))
    assert table_of("a.csv", **settings)["y"][-1] == word


@pytest.mark.parametrize(
    ("word", "encoding"), [("México", "cp1252"), ("Köln", "cp1252"), ("Women’s", "cp1252"), ("会員", "cp932")]
)
def test_one_word_in_a_long_file_tells_its_encoding(word, encoding):
    rows = [f"{n},{word if n == 131 else 'London'},late delivery\n" for n in range(400)]
    Path("a.csv").write_bytes("".join(["id,y,note\n", *rows]).encode(encoding))
    assert table_of("a.csv")["y"][131] == word


@pytest.mark.parametrize(
    ("words", "encoding"), [(["ﾄｳｷｮｳ", "ｵｵｻｶ"], "cp932"), (["£5", "20°C", "50 m²", "±5 µm"], "cp1252")]
)
def test_half_width_kana_are_told_from_the_signs_that_have_their_bytes(words, encoding):
    Path("a.csv").write_bytes(("x,y\n" + "".join(f"1,{word}\n" for word in words) * 20).encode(encoding))
    assert table_of("a.csv")["y"].to_list()[: len(words)] == words


def test_rows_of_little_but_pound_signs_are_not_kana():
    Path("a.csv").write_bytes(("x,y\n" + "£1,£12\n" * 30).encode("cp1252"))
    assert table_of("a.csv")["y"][0] == "£12"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932"])
def test_the_first_japanese_word_may_come_late_in_a_file(encoding, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 64)
    Path("a.csv").write_bytes(("size,y\n" + "1,average\n" * 90 + "2,高松市\n").encode(encoding))
    assert table_of("a.csv")["y"][-1] == "高松市"


def test_an_encoding_that_was_chosen_is_named_and_a_wrong_one_is_refused(capsys):
    Path("a.csv").write_bytes("x,y\n1,高松市\n".encode("cp932"))
    table_of("a.csv")
    assert "a.csv is read as cp932" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"not in UTF-8, nor in euc_jp.*--encoding"):
        table_of("a.csv", read={"encoding": "euc-jp"})
    with pytest.raises(UserError, match=r"`read.encoding` cannot be 'klingon'"):
        table_of("a.csv", read={"encoding": "klingon"})
    Path("a.csv").write_bytes(b"x,y\n" + "1,高松市\n".encode() * 500 + b"1,a\n" * 200_000 + b"2,\xe9\n")
    with pytest.raises(UserError, match="Some of the text is not in utf-8"):
        table_of("a.csv")


def test_init_writes_what_it_found():
    rows = "".join(f"{n % 9},{'高松市' if n % 2 else '***'},{n / 7}\n" for n in range(40))
    Path("a.csv").write_bytes(f"Q1,Q2,Q3\n来店,地域,購入額\n{rows}".encode("cp932"))
    job = yaml.safe_load(write_draft("a.csv", "Q3", "automl", Path("job.yaml"), ReadSettings(missing=["***"])))
    assert job["read"] == {"encoding": "cp932", "header_rows": 2, "missing": ["***"]}
    assert load_job("job.yaml").table("data")["Q2"][:2].to_list() == [None, "高松市"]


@pytest.mark.parametrize("location", ["parts", "parts/area=*", "parts/area=*/*.parquet", "parts/**/*.parquet"])
def test_partition_folders_give_back_the_values_that_were_written(location):
    frame = pd.DataFrame({"area": ["北区", "East End", "a/b=c", "50%", None], "y": range(5)})
    frame.to_parquet("parts", partition_cols=["area"])
    Path("parts/_temporary").mkdir()
    frame.to_parquet("parts/_temporary/part-0.parquet")
    assert read_table(location).frame.sort("y")["area"].to_list() == ["北区", "East End", "a/b=c", "50%", None]


def test_the_parts_of_spark_and_bigquery_are_read_whatever_their_extension():
    Path("parts").mkdir()
    Path("parts/export-000000000000").write_text("y\n1\n")
    Path("parts/export-000000000001.json").write_text('{"y": 2}\n')
    pl.DataFrame({"y": [3]}).write_parquet("parts/export-000000000002")
    Path("parts/part-00000-a1-c000.csv").touch()
    Path("parts/schema.json").write_text("[]")
    assert numbers(read_table("parts"), "y").tolist() == [1, 2, 3]


def test_parts_may_gain_and_lose_a_column():
    Path("1.csv").write_text("id,x,old\na,1,p\n")
    Path("2.csv").write_text("ID,x,new\nb,2,q\n")
    assert read_table("*.csv").frame.rows() == [("a", "1", "p", None), ("b", "2", None, "q")]
    assert [batch["new"][0] for batch in read_batches("*.csv", ReadOptions(columns=("new",)))] == [None, "q"]
    Path("3.csv").write_text("id,name,kana\nb,2,q\n")
    with pytest.raises(UserError, match=r"3.csv: This part and 2.csv differ"):
        read_table("*.csv")


def test_a_column_may_change_its_type_between_parts():
    pl.DataFrame({"y": [1], "day": [datetime(2024, 4, 1)], "odd": [[1]]}).write_parquet("1.parquet")
    pl.DataFrame({"y": [2.5], "day": ["2024-04-02"], "odd": [True]}).write_parquet("2.parquet")
    pl.DataFrame({"y": pl.Series([None], dtype=pl.String), "day": [None], "odd": [{"a": 1}]}).write_parquet("3.parquet")
    table = read_table("*.parquet")
    assert table["y"].to_list() == [1, 2.5, None]
    assert numbers(table, "day", "date")[:2].tolist() == [19814 * 86400, 19815 * 86400]


ARROW_COLUMNS = [
    (pa.array([Decimal("1.5")], pa.decimal256(76, 2)), "1.50"),
    (pa.array([0], pa.timestamp("us", "+05:30")), "1970-01-01 05:30:00+05:30"),
    (pa.array([[Decimal(1)]], pa.list_(pa.decimal256(76, 0))), "[Decimal('1')]"),
    (pa.array([[1]], pa.list_view(pa.int8())), "[1]"),
    (pa.array([uuid.UUID(int=1).bytes], pa.uuid()), str(uuid.UUID(int=1))),
    (pa.array(["{}"], pa.json_()), "{}"),
    (pa.array([b"a\xff"]).view(pa.string()), "a\ufffd"),
]


@pytest.mark.parametrize(("column", "expected"), ARROW_COLUMNS)
def test_a_parquet_type_that_polars_lacks_is_read_as_text(column, expected, monkeypatch):
    pq.write_table(pa.table({"odd": column, "y": [1]}), "a.parquet")
    save_table(read_table("a.parquet"), Path(), "handed")
    monkeypatch.setattr(parquet_files, "MAX_SMALL_FILE_BYTES", 0)
    assert load_table(Path(), "handed").frame.rows() == next(read_batches("a.parquet")).frame.rows() == [(expected, 1)]


def test_the_far_dates_of_spark_do_not_overflow():
    table = pa.table({"end": [datetime(9999, 12, 31)]})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table("a.parquet")["end"][0] == datetime(9999, 12, 31)


def test_a_time_past_the_year_9999_in_a_zone_that_polars_lacks_is_empty():
    pq.write_table(pa.table({"x": pa.array([0, 253402300799], pa.timestamp("s", "+05:30"))}), "a.parquet")
    assert read_table("a.parquet")["x"].to_list() == ["1970-01-01 05:30:00+05:30", None]


def test_any_column_of_a_frame_can_be_handed_to_the_next_step():
    odd = {"zone": pd.to_datetime(["2024-01-01 09:00+05:30"]), "big": [Decimal("1e50")], "empty": [{}]}
    for frame in (pd.DataFrame(odd | {"offset": [pd.DateOffset(days=1)]}), pl.DataFrame({"object": [object()]})):
        save_table(Table.of(frame), Path(), "handed")
        assert set(load_table(Path(), "handed").frame.dtypes) == {pl.String}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines_may_have_nan_and_keys_in_another_case(encoding):
    rows = [{"x": float("nan"), "Plan": "a", "n": 1, "N": 2}, {"x": 1.5, "plan": "b"}]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding)
    expected = {"x": [None, 1.5], "Plan": ["a", "b"], "n": [1, None], "N": [2, None]}
    assert read_table("a.jsonl").frame.to_dict(as_series=False) == expected


def test_ids_and_labels_come_back_from_csv_output():
    harmless = ["-aB3x", "+81 (90) 1234", "-10–-1", "@name", "-5 (low)", "'quoted'"]
    formulas = ["=1+1", "@SUM(A1)", "-2+cmd|' /C calc'!A0", "\t=A1", "'=1"]
    write_table([pl.DataFrame({"id": harmless + formulas, "n": 1})], "out.csv")
    assert pl.read_csv("out.csv")["id"].to_list() == harmless + [f"'{text}" for text in formulas]
    assert read_table("out.csv")["id"].to_list() == harmless + formulas


@pytest.fixture
def model():
    return modelyard.load(SAVED / "model")


@pytest.mark.parametrize("gap", [0, 2, 390])
def test_predictions_without_ids_are_numbered_if_a_row_was_left_out(model, gap, monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_BYTES", 8000)
    rows = pl.concat([pl.read_parquet(SAVED / "rows.parquet")] * 20)
    for frame, name in ((rows, "ids.csv"), (rows.drop("customer_id"), "gap.csv")):
        pl.concat([frame[:gap], frame.clear(1), frame[gap:]]).write_csv(name)
    pl.concat([frame, frame.clear(1)]).write_csv("end.csv")
    for name in ("ids", "gap", "end"):
        assert model.predict_file(f"{name}.csv", f"{name}.parquet") == 400
    numbered = pl.read_parquet("gap.parquet")
    assert numbered["row"].to_list() == [number for number in range(2, 403) if number != gap + 2]
    assert numbered.drop("row").columns == pl.read_parquet("end.parquet").columns
    assert "row" not in pl.read_parquet("ids.parquet")


def test_a_first_row_of_new_categories_is_answered(model):
    rows = "a,b,c\np,q,r\n" + "".join(f"{'ab'[n % 2]},{'xyz'[n % 3]},{'NS'[n % 2]}\n" for n in range(20))
    Path("a.csv").write_text(rows)
    assert (len(read_table("a.csv")), len(read_table("a.csv", model.read_options()))) == (20, 21)


def test_shards_are_numbered_by_file_and_row():
    Path("parts").mkdir(), Path("pieces").mkdir()
    rows = pl.read_parquet(SAVED / "rows.parquet").drop("customer_id")
    rows[:1].write_csv("parts/1.csv")
    pl.concat([rows.clear(1), rows[:1]]).write_csv("parts/2.csv")
    batch_steps.cut(str(SAVED / "model"), "parts", 1, ReadSettings(), Path("pieces"))
    for shard in batch_steps.plan(Path("pieces")):
        batch_steps.predict(shard, False, Path("pieces"), Path("answers"))
    batch_steps.join([Path("answers")], "out.parquet")
    assert pl.read_parquet("out.parquet")["file", "row"].rows() == [("parts/1.csv", 2), ("parts/2.csv", 3)]


def test_missing_marks_are_empty_cells_in_every_way_of_predicting(model):
    rows = pl.read_parquet(SAVED / "rows.parquet")[:3].with_columns(customer_id=pl.lit("-99"))
    expected = model.predict(rows.with_columns(age=None, income=None))
    model.job = model.job.replacing(read=ReadSettings(missing=["秘", "-99"]))
    marked = rows.with_columns(age=pl.lit(" 秘"), income=-99.0)
    marked.write_csv("in.csv")
    model.predict_file("in.csv", "out.parquet")
    assert model.predict(marked).equals(expected) and pl.read_parquet("out.parquet").equals(expected)
    assert model.predict(marked.to_pandas())["expected"].tolist() == expected["expected"].to_list()
    served = predictions(model, json.loads(marked.write_json()))
    assert [row["expected"] for row in served] == expected["expected"].to_list()


def test_a_request_may_have_objects_and_lists_in_the_columns_that_take_them():
    rows = [{"cart": {"yen": 5}, "media": ["tv", "ラジオ"]}]
    table = table_of_instances(rows, ["cart", "media"], types={"cart": "nested", "media": "choices"})
    assert list(map(json.loads, table.frame.row(0))) == list(rows[0].values())
    with pytest.raises(UserError, match="not one value"):
        table_of_instances(rows, ["cart"], types={"cart": "number"})


def test_html_is_stripped_from_descriptions_but_words_in_brackets_stay():
    cells = ["<style>p {}</style><section>Red&amp;blue</section><!-- x -->", "<NEW> socks &amp; shoes"]
    assert texts(Table.of(pl.DataFrame({"text": cells})), ["text"]) == ["Red&blue", "<NEW> socks & shoes"]


def write_small_files_of_huge_tables():
    for name, cells in {
        "stray.xlsx": [(0, 0, "x"), (1, 0, 1), (5000, 16383, "note")],
        "texts.xlsx": [(row, 0, "x" * 32_000) for row in range(15_000)],
    }.items():
        with xlsxwriter.Workbook(name) as book:
            sheet = book.add_worksheet()
            for cell in cells:
                sheet.write(*cell)
    with zipfile.ZipFile("spaces.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", b" " * 40_000_000)
    with zipfile.ZipFile("repeats.ods", "w") as book:
        cell = '<table:table-cell table:number-columns-repeated="1000" office:value-type="float" office:value="1"/>'
        book.writestr("content.xml", f'<table:table><table:table-row table:number-rows-repeated="90000">{cell}')
    header = ",".join(map("c{}".format, range(2000)))
    Path("blank.csv").write_text(header + "\n" * 1_000_000)
    Path("commas.csv").write_text("a" + "," * 900_000 + "\n" * 50)
    Path("rows.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 10_000_000))
    Path("rows.jsonl.gz").write_bytes(gzip.compress(b'{"a":1}\n' * 5_000_000))
    Path("sparse.jsonl").write_text(json.dumps(dict.fromkeys(header.split(","), 1)) + "\n{}" * 200_000)
    pq.write_table(pa.table({"x": pa.nulls(20_000_000, pa.int8())}), "rows.parquet")
    repeated = pa.DictionaryArray.from_arrays([0] * 50_000, ["x" * 500_000])
    pq.write_table(pa.table({"x": repeated}), "texts.parquet", store_schema=False, write_statistics=False)


def test_a_small_file_of_a_huge_table_is_refused_quickly_in_little_memory():
    write_small_files_of_huge_tables()
    program = """
import sys
from modelyard import UserError
from modelyard.tables.reading import read_batches, read_table
for name in sys.argv[1:]:
    for read in (read_table, lambda name: list(read_batches(name))):
        try:
            read(name)
        except UserError as error:
            print(error)
"""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)

    names = sorted(path.name for path in Path().glob("*.*") if path.is_file())
    finished = subprocess.run([sys.executable, "-c", program, *names], capture_output=True, text=True, preexec_fn=limit)
    messages = finished.stdout.splitlines()
    assert len(messages) == 2 * len(names), finished.stdout + finished.stderr
    assert all("limit" in message for message in messages), finished.stdout


def test_an_xls_file_is_refused_by_the_size_that_it_declares():
    dimensions = struct.pack("<HHIIHHH", 0x200, 14, 0, 65536, 0, 256, 0)
    Path("a.xls").write_bytes(bytes(512) + dimensions * 2)
    with pytest.raises(UserError, match="131,072 rows of 256 columns"):
        read_table("a.xls")


def test_padding_that_has_no_values_counts_toward_no_limit():
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1.5])
        sheet.write_blank(5000, 16383, None, book.add_format({"bold": True}))
    empty = '<table:table-cell table:number-columns-repeated="16000"/>'
    row = "<table:table-row><table:table-cell {}" + empty + "</table:table-row>"
    cells = ['office:value-type="string" office:string-value="x"/>', 'office:value-type="float" office:value="1.5"/>']
    padding = '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/></table:table-row>'
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml", f'<table:table table:name="a">{"".join(map(row.format, cells))}{padding}</table:table>'
        )
    assert read_table("a.xlsx")["x"].to_list() == read_table("a.ods")["x"].to_list() == [1.5]
