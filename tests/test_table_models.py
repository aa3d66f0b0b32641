"""What quantity and AutoML models must do, beyond the contract of every kind."""

import numpy as np
import pandas as pd
import pytest
from samples import customers

import modelyard
from modelyard import UserError

JOBS = {
    "quantity": {"kind": "quantity", "target": "pairs", "auxiliary": "socks"},
    "regression": {"kind": "automl", "target": "pairs", "task": "regression", "ignore": "socks"},
    "classes": {"kind": "automl", "target": "size", "ignore": ["socks", "pairs"]},
}


def fit(case, table=None):
    table = customers() if table is None else table
    if case == "classes":
        table = table.assign(size=np.select([table.pairs < 1, table.pairs < 4], ["S", "M"], "L"))
    return modelyard.fit(data=table, id="customer_id", **JOBS[case])


@pytest.fixture(scope="module", params=JOBS)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def model(case):
    return fit(case)


@pytest.fixture
def rows():
    return customers(1200, seed=1).drop(columns=["pairs", "socks"])


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.reset_index(drop=True), other.reset_index(drop=True), atol=1e-5)


def test_column_order_extra_columns_and_spelling_do_not_matter(model, rows):
    messy = rows[rows.columns[::-1]].assign(
        extra=object(),
        age=rows.age.map("{}歳".format),
        member=rows.member.map({True: "TRUE", False: "FALSE"}),
        joined=rows.joined.dt.strftime("%Y年%m月%d日"),
        plan=rows.plan.astype("category"),
    )
    assert_same(model.predict(messy.rename(columns={"income": " Income"})), model.predict(rows))


def test_unseen_and_missing_values_get_an_answer(model, rows):
    odd = rows[:5].assign(plan="never seen", age=[None, 1e300, -5, np.inf, 30], joined=None, note=None, member=None)
    assert np.isfinite(model.predict(odd).select_dtypes("number")).all(axis=None)


def test_an_important_feature_gone_blank_stops_the_batch(model, rows):
    with pytest.raises(UserError, match="All 1,200 rows are blank in 'age'"):
        model.predict(rows.assign(age="N/A"))
    assert len(model.predict(rows.assign(age=rows.age.where(rows.index == 7)))) == 1200


def test_reasons_name_what_drives_the_answer(model, rows):
    assert next(iter(model.importance)) == "age"
    explained = model.predict(rows[:50].assign(age=79), explain=True)
    assert explained.reason_1.str.startswith("age = 79 (+").mean() > 0.6
    assert list(explained.columns[-3:]) == ["reason_1", "reason_2", "reason_3"]


def test_a_few_rows_of_a_wide_table_equal_the_batch():
    table = customers(200)
    table = table.join(
        pd.DataFrame(np.random.default_rng(0).normal(size=(200, 40)) + table[["pairs"]].to_numpy()).add_prefix("x")
    )
    model = modelyard.fit(data=table, id="customer_id", kind="quantity", target="pairs", members="lightgbm")
    table.loc[0, ["x0", "x1"]] = [np.inf, np.nan]
    assert_same(model.predict(table[:5]), model.predict(table)[:5])
