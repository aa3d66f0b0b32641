from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import customers

import modelyard
from modelyard import UserError
from modelyard.components.features.inference import column_type
from modelyard.components.features.keys import cell_hashes
from modelyard.components.learners.dataset import Dataset
from modelyard.components.thresholds import train
from modelyard.job_file import load_job
from modelyard.tables.columns import numbers, plain_numbers
from modelyard.tables.reading import read_table
from modelyard.tables.table import Table

N = 120


def type_of(name, values):
    return column_type(Table.of(pd.DataFrame({name: values})), name)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("x", np.arange(N) % 7, "number"),
        ("x", [f"{n * 1000:,}円" for n in range(N)], "number"),
        ("x", [f"{n},5" for n in range(N)], "decimal_comma"),
        ("x", ["3", "N/A", "", "4"] * 30, "number"),
        ("x", ["TRUE", "FALSE"] * 60, "boolean"),
        ("x", ["2024/4/1", "2024年5月2日"] * 60, "date"),
        ("x", ["01/02/2024", "13/02/2024"] * 60, "date_dmy"),
        ("x", ["00123", "00456"] * 60, "category"),
        ("x", ["1", "2", "3", "4+"] * 30, "category"),
        ("x", [f"とても履きやすい靴でした{n}" for n in range(N)], "text"),
        ("x", [f"user{n}@example.com" for n in range(N)], "id"),
        ("x", np.arange(N), "id"),
        ("会員番号", np.arange(N) * 37, "id"),
        ("shop_id", np.arange(N) % 4, "category"),
        ("customer_id", np.arange(N) % 40, "id"),
        ("x", ["0950", *(str(n * 91) for n in range(N - 1))], "number"),
        ("x", [None] * N, None),
    ],
)
def test_column_types(name, values, expected):
    assert type_of(name, values) == expected


def test_a_stray_word_does_not_turn_numbers_into_a_category():
    with pytest.raises(
        UserError, match=r"row 120, column 'x': 'tbc' is not a number.*read: {missing: \['tbc'\]}.*types"
    ):
        type_of("x", [str(n % 50) for n in range(N - 1)] + ["tbc"])


def test_day_and_month_are_not_guessed():
    with pytest.raises(UserError, match=r"cannot be told apart.*date_dmy"):
        type_of("x", ["01/02/2024", "03/04/2024"] * 60)


def test_a_point_between_thousands_is_told_from_the_other_columns_or_asked_about():
    Path("a.csv").write_text("price;size\n950;1,5\n2.573;2\n")
    assert column_type(read_table("a.csv"), "price") == "decimal_comma"
    Path("a.csv").write_text("price;size\n950;1\n2.573;2\n")
    with pytest.raises(UserError, match=r"row 3.*decimal_comma"):
        column_type(read_table("a.csv"), "price")


def prepared(table, **settings):
    job = train.settle(load_job(None, {"kind": "quantity", "target": "pairs", "data": table, **settings}), None)
    train.split(job, Path("rows"), hold_out=True)
    train.prepare(job, Path("rows"), Path("features"))
    return Path("features/shipped/encoder.json").read_text("utf-8"), Dataset.load(Path("features"))


def test_ids_constants_groups_and_labels_are_never_features():
    table = customers().assign(household=np.arange(600) // 3 * 7.5, leak=lambda frame: frame.pairs)
    model = modelyard.fit(
        kind="quantity",
        data=table,
        target="pairs",
        group="household",
        auxiliary="socks",
        ignore="leak",
        members="lightgbm",
    )
    assert model.columns == ["age", "income", "plan", "member", "joined", "note"]


def test_nothing_is_learned_from_held_out_rows():
    table = customers()
    encoder, dataset = prepared(table, id="customer_id", thresholds=[1, 3])
    matrix = np.array(dataset.matrix)
    held_out = table.customer_id.isin(pd.read_parquet("rows/holdout.parquet").customer_id)
    table.loc[held_out, ["age", "plan", "note", "pairs"]] = [999, "secret", "secret secret words", 50]
    other_encoder, other = prepared(table, id="customer_id", thresholds=[1, 3])
    assert other_encoder == encoder
    np.testing.assert_array_equal(other.matrix, matrix)


def test_a_rows_own_target_is_not_in_its_category_statistics():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"shop": [f"s{n}" for n in random.integers(500, size=3000)], "pairs": random.poisson(2, 3000)})
    _, dataset = prepared(table.assign(age=random.random(3000)))
    assert max(abs(np.corrcoef(slot, dataset.labels)[0, 1]) for slot in dataset.matrix.T) < 0.08


def test_categories_are_ordered_by_the_target_only_where_folds_share_them():
    random, shops = np.random.default_rng(0), np.arange(8000) % 16
    table = pd.DataFrame({"shop": [f"s{n}" for n in shops], "key": shops, "pairs": random.poisson(1 + shops)})
    for settings, slots in (({"ignore": "key", "id": "row"}, 17), ({"group": "key"}, None)):
        _, dataset = prepared(table.assign(row=range(8000)), types={"row": "id"}, **settings)
        assert dataset.matrix.shape[1] == (slots or dataset.outline.flag_slots)


@pytest.mark.parametrize(
    ("liked", "other"), [("really great fit", "rather poor fit"), ("とても履きやすい", "すぐに壊れて残念")]
)
def test_free_text_carries_its_signal(liked, other):
    random = np.random.default_rng(0)
    likes = random.random(400) < 0.5
    reviews = [f"{liked if like else other} {random.integers(10**6)}" for like in likes]
    table = pd.DataFrame({"review": reviews, "pairs": random.poisson(1 + 5 * likes)})
    model = modelyard.fit(kind="quantity", data=table, target="pairs", thresholds=[3], members="lightgbm")
    chances = model.predict(pd.DataFrame({"review": [f"{liked}!", f"{other}!"]}))["p_ge_3"]
    assert chances[0] > 0.8 > 0.2 > chances[1]


def test_the_job_can_override_a_type():
    encoder, _ = prepared(customers(), types={"age": "category", "note": "id"})
    assert '"column":"age","read_as":"category"' in encoder
    assert '"note"' not in encoder


@given(st.lists(st.none() | st.integers(-(2**63), 2**63 - 1)))
def test_an_id_has_one_hash_as_a_number_and_as_text(ids):
    table = Table.of(pl.DataFrame({"number": pl.Series(ids, dtype=pl.Int64)}).with_columns(text=pl.first().cast(str)))
    np.testing.assert_array_equal(cell_hashes(table, "number", "id"), cell_hashes(table, "text", "id"), strict=True)


@given(
    st.lists(st.none() | st.floats(allow_infinity=False) | st.integers(-(10**15), 10**15), min_size=1),
    st.sampled_from([str, float]),
)
def test_columns_of_numbers_read_together_as_they_do_alone(cells, held_as):
    frame = pl.DataFrame({"a": pl.Series(cells, dtype=pl.Float64, strict=False).cast(held_as)})
    table = Table.of(frame.with_columns(b=pl.col("a").cast(float).cast(pl.Int32, strict=False)))
    np.testing.assert_array_equal(plain_numbers(table, ["a", "b"]).T, [numbers(table, name) for name in "ab"])
    assert plain_numbers(table.with_columns(pl.Series("a", ["1,200"] * len(table))), ["a", "b"]) is None
