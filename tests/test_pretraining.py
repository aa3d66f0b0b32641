from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import customers

import modelyard
from modelyard import UserError
from modelyard.components.thresholds import train
from modelyard.job_file import load_job
from modelyard.pipelines.in_process import with_input_models
from modelyard.tables.table import Table

JOB = {"kind": "quantity", "target": "pairs", "thresholds": [1, 2, 5], "id": "customer_id"}
fit = partial(modelyard.fit, **JOB)


@pytest.fixture(scope="module")
def everyone():
    return customers(4000).assign(household=np.arange(4000) % 1000)


def brier(model):
    rows = customers(3000, seed=1)
    return (
        (model.predict(rows).filter(like="p_ge").to_numpy() - (rows.pairs.to_numpy()[:, None] >= [1, 2, 5])) ** 2
    ).mean()


@pytest.mark.parametrize("source", ["unlabelled rows", "table", "model"])
def test_pretraining_helps_when_labels_are_few(source):
    everyone = customers(4000)
    few, others = everyone[:80].drop(columns="socks"), everyone[80:].drop(columns="pairs")
    if source == "model":
        modelyard.fit(kind="automl", data=others, target="socks", id="customer_id", time_budget=3).save("earlier")
    given = {
        "unlabelled rows": {"data": pd.concat([few, others]), "auxiliary": "socks"},
        "table": {"data": few, "pretrain": others},
        "model": {"data": few, "pretrain": "earlier"},
    }[source]
    model = fit(members="finetuned", **given)
    assert brier(model) < 0.93 * brier(fit(data=few, members="neural"))
    assert model.has_learned(Table.of(everyone)).all()


def split(**settings):
    job = train.settle(with_input_models(load_job(None, JOB | settings)), None)
    train.split(job, Path("rows"), hold_out=True)
    return [pd.read_parquet(f"rows/{name}.parquet") for name in ("pretraining-0", "holdout")]


def test_held_out_groups_do_not_leak_through_unlabelled_rows(everyone):
    data = everyone.assign(pairs=everyone.pairs.where(everyone.index < 400))
    pretraining, held_out = split(data=data, group="household", auxiliary="socks")
    assert len(pretraining) > 1000
    assert not set(pretraining.household) & set(held_out.household)


def test_held_out_groups_do_not_leak_through_a_table(everyone):
    pretraining, held_out = split(data=everyone[:400].drop(columns="socks"), group="household", pretrain=everyone)
    assert len(pretraining) == 2400
    assert not set(pretraining.household) & set(held_out.household)
    with pytest.raises(UserError, match="no column 'household', so held-out rows could leak"):
        split(data=everyone[:400], group="household", pretrain=everyone.drop(columns="household"))


def test_held_out_rows_do_not_leak_through_a_table_without_ids(everyone):
    pretraining, held_out = split(
        data=everyone[:400].drop(columns="socks"), pretrain=everyone.drop(columns="customer_id")
    )
    assert len(pretraining) == 3600
    assert pretraining.merge(held_out, on=["age", "joined", "note"]).empty


def test_the_held_out_period_does_not_leak(everyone):
    pretraining, held_out = split(data=everyone[:400].drop(columns="socks"), time="joined", pretrain=everyone)
    assert pretraining.joined.max() < held_out.joined.min()


def test_rows_that_an_earlier_model_learned_are_not_tested_on(everyone):
    fit(data=everyone[:300], members="lightgbm", time_budget=1).save("earlier")
    _, held_out = split(data=everyone[:600], pretrain="earlier")
    assert len(held_out) > 30
    assert held_out.customer_id.astype(int).min() >= 300
    with pytest.raises(UserError, match="learned from every held-out row"):
        split(data=everyone[:300], pretrain="earlier")


def test_a_model_that_saw_the_training_rows_cannot_flatter_its_way_to_all_the_weight(everyone):
    fit(data=everyone[:300], members="lightgbm").save("earlier")
    weights = {one.name: one.weight for one in fit(data=everyone[:300], pretrain="earlier").blend.members}
    assert weights["finetuned"] == 0.25
    assert sum(weights.values()) == pytest.approx(1)


def test_rows_that_cannot_be_told_apart_are_not_pretrained_on(everyone):
    table = everyone[["plan", "member", "pairs"]]
    with pytest.raises(UserError, match="Too few of its rows are left"):
        split(data=table, pretrain=table, id=None)
