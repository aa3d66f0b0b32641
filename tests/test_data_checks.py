"""The column checks and the leak checks on plain arrays, with no model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modelyard.components.evaluation.data_checks.checks import relabelled_share
from modelyard.components.evaluation.data_checks.column_changes import describe_change
from modelyard.components.evaluation.data_checks.profile import profile_columns
from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.evaluation.leaks import formula_leak, model_leak
from modelyard.components.features.encoder import Encoder, NumberEncoding

ROWS_A_MONTH = 400


def monthly(months, seed=0):
    random, month = np.random.default_rng(seed), np.repeat(np.arange(months), ROWS_A_MONTH)
    warmth = -np.cos(month * np.pi / 6)
    return pd.DataFrame(
        {
            "time": month + random.random(len(month)),
            "month": month % 12 + 1.0,
            "season": np.array(["winter", "spring", "summer", "autumn"])[month % 12 // 3],
            "running_total": np.cumsum(random.random(len(month))),
            "celsius": 16 + 11 * warmth + random.normal(0, 3.5, len(month)),
            "sales": random.lognormal(5 + 0.5 * warmth + 0.08 * month, 0.5),
            "bought": random.random(len(month)) < 0.3 + 0.1 * warmth,
            "plan": random.choice(["basic", "plus", "pro"], len(month), p=[0.5, 0.3, 0.2]),
        }
    ).astype({"bought": float})


def column(table, name):
    is_number = pd.api.types.is_numeric_dtype(table[name])
    values = table[name].to_numpy(float) if is_number else table[name].to_numpy(object, na_value=None)
    return Column(name, "number" if is_number else "category", values, is_target=name in ("sales", "bought"))


def change(old, new, name):
    profile = profile_columns([column(old, name)], old.time.to_numpy(), np.zeros(len(old), bool))[name]
    found = describe_change(profile, [column(new, name)], follow_on=True)
    return found and found.en


@given(months=st.integers(2, 26), seed=st.integers(0, 1000))
def test_seasons_growth_and_calendars_are_no_faults(months, seed):
    table = monthly(months + 1, seed).assign(time=lambda rows: np.sort(rows.time))
    old, new = table[:-ROWS_A_MONTH], table[-ROWS_A_MONTH:]
    assert {name: found for name in table.columns[1:] if (found := change(old, new, name))} == {}


def some(values, share, replacement):
    return values.mask(np.random.default_rng(1).random(len(values)) < share, replacement)


@pytest.mark.parametrize("months", [6, 12, 18])
@pytest.mark.parametrize(
    ("name", "spoil", "evidence"),
    [
        ("sales", lambda values: values * 100, "as if its unit had changed"),
        ("sales", lambda values: values / 100, "as if its unit had changed"),
        ("sales", lambda values: -values, "as if its unit had changed"),
        ("sales", lambda values: some(values, 0.1, values * 100), "has values such as"),
        ("sales", lambda values: some(values, 0.5, 0), "is 0 in"),
        ("celsius", lambda values: values * 1.8 + 32, "as if its unit had changed"),
        ("celsius", lambda values: values + 273.15, "as if its unit had changed"),
        ("celsius", lambda values: some(values, 0.05, -999), "such as -999"),
        ("celsius", lambda values: some(values, 0.5, np.nan), "is blank in"),
        ("month", lambda values: values * np.nan, "is blank in 100%"),
        ("bought", lambda values: values * 0, "is 0 in 100%"),
        ("plan", lambda values: values.replace("plus", "Plus 2"), "no longer has 'plus'"),
        ("plan", lambda values: some(values, 0.5, "unknown"), "is 'unknown' in"),
    ],
)
def test_a_broken_column_is_described(months, name, spoil, evidence):
    table = monthly(months + 1)
    old, new = table[:-ROWS_A_MONTH], table[-ROWS_A_MONTH:]
    assert evidence in (change(old, new.assign(**{name: spoil(new[name])}), name) or "nothing")


def test_an_accepted_change_is_normal_and_going_back_is_not():
    table = monthly(12)
    is_new = (table.time >= 9).to_numpy()
    converted = table.assign(sales=table.sales.mask(is_new, table.sales * 100))
    assert change(converted[:-ROWS_A_MONTH], converted[-ROWS_A_MONTH:], "sales") is None
    assert "unit" in change(converted[:-ROWS_A_MONTH], table[-ROWS_A_MONTH:], "sales")


def test_a_profile_holds_no_rare_value():
    names = np.array(["common"] * 500 + ["Ichiro's own"] * 4, object)
    [profile] = profile_columns([Column("name", "text", names)], None, np.zeros(504, bool)).values()
    assert "Ichiro" not in profile.model_dump_json()
    assert profile.overall.shares == {"common": pytest.approx(500 / 504, abs=1e-4)}


def test_rewritten_labels_are_counted_whatever_the_order_of_the_rows():
    rows, labels = np.arange(1000, dtype=np.uint64), np.arange(1000, dtype=np.uint64) % 2
    stored = RowHashes.from_bytes(RowHashes(rows[:800], labels[:800]).to_bytes())
    match = RowHashes(rows[::-1], np.where(rows < 80, 1 - labels, labels)[::-1]).match(stored)
    assert (match.is_known.sum(), match.compared, match.relabelled) == (800, 800, 80)
    assert relabelled_share(match) == 0.1
    assert relabelled_share(match, usual=0.08) is None


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        (lambda x: x.a + x.b, ["a", "b"]),
        (lambda x: x.end - x.start, ["start", "end"]),
        (lambda x: x.a * x.c, ["a", "c"]),
        (lambda x: x.a + x.b - 0.1 * x.c + x.d, ["a", "b", "c", "d"]),
        (lambda x: x.a + x.b + 20 * x.noise, None),
        (lambda x: (x.a + 100 * x.noise).mask(x.index == 0, x.huge), None),
    ],
)
def test_columns_that_make_up_the_target_are_named(formula, columns):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.uniform(1, 200, (500, 5)) * [1, 1, 10, 1, 100], columns=["a", "b", "c", "d", "start"])
    table = table.assign(end=table.start + random.uniform(1, 50, 500), huge=np.where(table.index == 0, 1e7, table.d))
    target = formula(table.assign(noise=random.normal(size=500))).to_numpy()
    encoder = Encoder(encodings=[NumberEncoding(column=name, read_as="number", typical=[[0]]) for name in table])
    leak = formula_leak(encoder, table.to_numpy(np.float32), target)
    assert (leak and leak.columns) == columns


def test_a_nearly_perfect_model_names_the_columns_that_it_uses():
    truth, importance = np.eye(2)[np.arange(200) % 2], {"refund": 0.6, "closed": 0.35, "age": 0.05}
    assert model_leak(0.02 + 0.96 * truth, truth, "classes", importance).columns == ["refund", "closed"]
    assert model_leak(0.2 + 0.6 * truth, truth, "classes", importance) is None
