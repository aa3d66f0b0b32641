from functools import partial

import numpy as np
import polars as pl
import pytest
from samples import customers

import modelyard
from modelyard.registry.gate import judge
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Table

fit = partial(
    modelyard.fit,
    kind="quantity",
    target="pairs",
    thresholds=[1, 3],
    id="customer_id",
    ignore="socks",
    members="lightgbm",
)
HELD_OUT = customers(seed=1, start=10_000)


@pytest.fixture(scope="module")
def strong():
    return fit(data=customers(1500))


def verdict(challenger, champion, rows=HELD_OUT):
    return judge(challenger, champion, "1", Table.of(rows).with_columns(pl.Series(UNIT, np.arange(len(rows)))))


def test_the_better_model_wins_and_an_equal_one_does_not(strong):
    weak = fit(data=customers(1500), ignore=["socks", "age"])
    assert verdict(weak, None).promoted
    assert verdict(strong, weak).promoted
    assert verdict(weak, strong).reason.startswith("It does not beat the champion, version 1")
    assert not verdict(strong, strong).promoted


def test_a_model_of_noise_is_never_champion():
    noise = fit(data=customers().assign(pairs=customers(seed=7).pairs))
    assert "beat the naive guess" in verdict(noise, None).reason
    assert not verdict(noise, None).promoted


def test_rows_that_the_champion_learned_do_not_count(strong):
    assert "on 200 rows new to both" in verdict(strong, fit(data=HELD_OUT[:400])).reason
    result = verdict(strong, fit(data=HELD_OUT))
    assert not result.promoted
    assert "only 0 of the 600 held-out rows are new to it" in result.reason


def test_models_of_different_questions_are_not_compared(strong):
    result = verdict(strong, fit(data=customers(), thresholds=[2]))
    assert not result.promoted
    assert "that has the thresholds 2" in result.reason


def test_a_champion_that_needs_a_vanished_column_is_not_replaced_blindly(strong):
    result = verdict(fit(data=customers().drop(columns="income")), strong, HELD_OUT.drop(columns="income"))
    assert not result.promoted
    assert "no column 'income'" in result.reason
