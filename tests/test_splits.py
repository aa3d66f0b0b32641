from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import customers

import modelyard
from modelyard import UserError
from modelyard.components.features.keys import Identity
from modelyard.components.features.rows import split_rows
from modelyard.components.thresholds import train
from modelyard.job_file import load_job
from modelyard.tables.table import Table

quick_fit = partial(modelyard.fit, kind="quantity", target="pairs", members="lightgbm", time_budget=1)


def sides(table, champion=None, **given):
    job = train.settle(load_job(None, {"kind": "quantity", "target": "pairs", "data": table, **given}), champion)
    split = split_rows(job, lambda rows: np.ones(len(rows), bool), hold_out=True)
    return split.training.frame.to_pandas(), split.held_out.frame.to_pandas()


@pytest.mark.parametrize("key", [{}, {"id": "customer_id"}, {"group": "household"}])
@settings(max_examples=8)
@given(seed=st.integers(0, 1000))
def test_held_out_rows_stay_held_out(key, seed):
    """When the table grows, is sorted anew, has other targets, or the job has another seed."""
    table = customers(900, seed).assign(household=np.arange(900) // 3)
    _, before = sides(table[:500], **key)
    later = table.sample(frac=1, random_state=seed).assign(pairs=table.pairs.to_numpy())
    _, after = sides(later, seed=seed, **key)
    assert set(before.customer_id) == set(after.customer_id) & set(table.customer_id[:500])
    assert 0.1 < len(after) / 900 < 0.3


def test_a_csv_export_splits_as_its_source_does():
    customers().to_csv("data.csv", index=False)
    assert set(sides("data.csv")[1].customer_id) == set(sides(customers())[1].customer_id)


def test_groups_and_duplicates_stay_on_one_side():
    training, held_out = sides(customers().assign(household=np.arange(600) // 4), group="household")
    assert not set(training.household) & set(held_out.household)
    training, held_out = sides(pd.concat([customers()] * 8), ignore="customer_id")
    assert not set(training.customer_id) & set(held_out.customer_id)


def test_a_table_with_few_distinct_rows_still_splits_evenly():
    training, held_out = sides(customers(2000)[["plan", "member", "pairs"]])
    shares = held_out.value_counts(["plan", "member"]) / training.value_counts(["plan", "member"])
    assert shares.between(0.15, 0.35).all()


def test_ignoring_a_column_does_not_deal_the_rows_again():
    champion = quick_fit(data=customers())
    assert set(sides(customers(), champion, ignore="income")[1].customer_id) == set(sides(customers())[1].customer_id)


def test_a_time_split_teaches_half_of_the_new_period_and_holds_out_the_rest():
    table = customers(1000).sort_values("joined")
    training, held_out = sides(table, time="joined")
    assert training.joined.max() < held_out.joined.min()
    assert 190 < len(held_out) < 210
    champion = quick_fit(data=table[:930], time="joined")
    training, held_out = sides(table, champion, time="joined")
    assert [(side.joined > table.joined.iloc[929]).sum() for side in (training, held_out)] == [35, 35]
    assert len(held_out) == 35


def test_a_new_period_of_one_moment_is_divided_at_random():
    table = customers(1500).assign(month=np.arange(1500) // 300 + 1)
    champion = quick_fit(data=table[:1200], time="month")
    training, held_out = sides(table, champion, time="month")
    assert set(held_out.month) == {5}
    assert 120 < len(held_out) == 300 - (training.month == 5).sum() < 180


def test_time_and_group_both_hold():
    table = customers(2000).assign(household=np.arange(2000) % 200)
    training, held_out = sides(table, time="joined", group="household")
    assert training.joined.max() < held_out.joined.min()
    assert len(held_out) > 30
    assert not set(training.household) & set(held_out.household)


def test_rows_of_a_holdout_file_are_not_trained_on():
    table = customers()
    training, held_out = sides(table, holdout=table[:100])
    assert (len(training), len(held_out)) == (500, 100)
    assert len(sides(table, holdout=table[:100].assign(age=20), id="customer_id")[0]) == 500


def test_too_few_groups_are_refused():
    with pytest.raises(UserError, match="'plan' has only 3 values"):
        sides(customers(), group="plan")


def test_keys_never_change_because_saved_models_hold_them():
    table = Table.of(pd.DataFrame({"id": ["007", None], "x": [1.5, 2.0], "c": ["東京", "b"]}))
    keys = Identity(name="id", content={"x": "number", "c": "category"}).keys(table)
    assert keys.tolist() == [12847867133956757742, 11028085509846592180]
