import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import customers

import modelyard
from modelyard import UserError
from modelyard.components.thresholds.amounts import Amounts, read_amounts
from modelyard.components.thresholds.ranges import Ranges, propose_thresholds
from modelyard.tables.bands import band
from modelyard.tables.table import Table

fit = partial(modelyard.fit, kind="quantity", target="pairs", ignore="socks")
quick_fit = partial(fit, members="lightgbm", time_budget=1)


def test_chances_are_calibrated_never_rise_and_give_the_range():
    model, rows = fit(data=customers(3000), thresholds=[1, 2, 5, 10]), customers(6000, seed=1)
    answers = model.predict(rows)
    assert list(answers.columns) == ["range", "expected", "p_ge_1", "p_ge_2", "p_ge_5", "p_ge_10"]
    chances, truth = answers.filter(like="p_ge").to_numpy(), rows.pairs.to_numpy()[:, None] >= [1, 2, 5, 10]
    assert (np.diff(chances) <= 0).all()
    assert answers.range.tolist() == [["0", "1", "2–4", "5–9", "10+"][n] for n in (chances >= 0.5).sum(axis=1)]
    by_bin = (
        pd.DataFrame({"said": chances.ravel(), "true": truth.ravel()}).groupby((chances.ravel() * 5).astype(int)).mean()
    )
    assert (by_bin.said - by_bin.true).abs().max() < 0.04
    assert ((chances - truth) ** 2).mean() < 0.7 * truth.var(axis=0).mean()
    assert answers.expected.mean() == pytest.approx(rows.pairs.mean(), rel=0.05)


def test_noise_gives_the_base_rates():
    table = customers(1000).assign(pairs=np.random.default_rng(5).poisson(2, 1000))
    chances = fit(data=table, thresholds=[2]).predict(customers(seed=1)).p_ge_2
    assert (chances - (table.pairs >= 2).mean()).abs().mean() < 0.05


@pytest.mark.parametrize(
    ("text", "low", "high"),
    [("2〜4足", 2, 4), ("２～４", 2, 4), ("5-9", 5, 9), ("2–4", 2, 4),
     ("10以上", 10, math.inf), ("10足以上", 10, math.inf),
     ("10+", 10, math.inf), ("10 or more", 10, math.inf), ("over 10", 11, math.inf), ("1足", 1, 1), ("なし", 0, 0),
     ("3以下", -math.inf, 3), ("5未満", -math.inf, 5), ("3〜5万円", 30000, 50000), ("5000〜1万円", 5000, 10000),
     ("300万円以上500万円未満", 3e6, 5e6), ("2 to 4 pairs", 2, 4), ("1.5–<3", 1.5, 3), ("-5–-1", -5, -1)],
)  # fmt: skip
def test_bands(text, low, high):
    assert band(text) == pytest.approx((low, high))


def banded(table):
    bands = ["0足", "1足", "2〜4足", "5-9", "10以上"]
    return table.assign(pairs=pd.cut(table.pairs, [-1, 0, 1, 4, 9, 999], labels=bands))


def test_bands_set_the_thresholds_and_learn_what_numbers_would():
    from_bands = quick_fit(data=banded(customers()), time_budget=None).predict(customers(seed=1))
    from_numbers = quick_fit(data=customers(), thresholds=[1, 2, 5, 10], time_budget=None).predict(customers(seed=1))
    pd.testing.assert_frame_equal(from_bands.drop(columns="expected"), from_numbers.drop(columns="expected"))


@given(st.integers(0, 10**6), st.sampled_from([0.01, 1, 30, 10**5]), st.sampled_from([-3, 0, 1000]), st.booleans())
def test_proposed_thresholds_leave_every_range_well_filled(seed, scale, offset, whole):
    values = offset + scale * np.random.default_rng(seed).lognormal(size=500)
    values = values.round() if whole and scale >= 1 else values
    cuts = [float(cut) for cut in propose_thresholds(Amounts(values, {}))]
    assert 2 <= len(cuts) <= 4
    assert np.bincount(np.searchsorted(cuts, values, "right"), minlength=len(cuts) + 1).min() >= 15


@pytest.mark.parametrize(
    ("answers", "thresholds"),
    [
        (["なし", "5足未満", "5-9足", "10+", "無回答"], ["1", "5", "10"]),
        (["100万円以下", "100万円超〜300万円以下", "300万円超"], ["1000001", "3000001"]),
    ],
)
def test_ordinary_sets_of_bands(answers, thresholds):
    found = propose_thresholds(read_amounts(Table.of(pd.DataFrame({"x": answers * 20})), "x"))
    assert found == thresholds


def test_a_count_with_a_capped_top_gets_a_few_thresholds():
    answers = Table.of(pd.DataFrame({"x": [*map(str, range(49)), "49+"] * 20}))
    assert len(propose_thresholds(read_amounts(answers, "x"))) == 4


def test_proposed_thresholds_are_round():
    values = np.random.default_rng(0).lognormal(8, 1, 2000)
    assert propose_thresholds(Amounts(values, {})) == ["1000", "2000", "5000", "10000"]


@pytest.mark.parametrize(
    ("values", "thresholds", "names"),
    [
        ([0, 3, 20], ["2", "3", "10"], ["0–1", "2", "3–9", "10+"]),
        ([-4, 3, 20], ["1", "15"], ["<1", "1–14", "15+"]),
        ([0.5, 3, 20], ["1", "2.50"], ["<1", "1–<2.50", "2.50+"]),
    ],
)
def test_range_names(values, thresholds, names):
    assert Ranges.of(Amounts(np.array(values, float), {}), thresholds).names == names


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda table: table, {"target": "pair"}, "no column 'pair'. Did you mean 'pairs'"),
        (lambda table: table, {"target": "plan"}, "row 1, column 'plan': .* is neither a number"),
        (lambda table: table, {"thresholds": [1, 500]}, "No row reaches 500"),
        (lambda table: table, {"thresholds": [0, 1]}, "Every row reaches 0"),
        (lambda table: table[:20], {}, "Only 20 rows"),
        (lambda table: table.assign(pairs=3), {}, "Every row has the same"),
        (lambda table: table.assign(pairs=None), {}, "Only 0 rows"),
        (lambda table: table[["customer_id", "country", "socks", "pairs"]], {}, "No column is left"),
        (banded, {"thresholds": [1, 3]}, "3 falls inside the band '2〜4足'"),
        (lambda table: table.assign(pairs="2月4日"), {}, "turned a band into a date"),
        (lambda table: table.assign(pairs=["なし", "30分", "1時間"] * 200), {}, "row 3.*'時間' is not converted"),
        (lambda table: table.assign(pairs=["0", "500", "5m"] * 200), {}, "'m' is not converted"),
        (lambda table: table.assign(pairs=["2", "2-4"] * 300), {}, "bands overlap"),
        (lambda table: table.assign(pairs=[*table.pairs[:-1], table.pairs[:-1].sum()]), {}, "row 600.*the total"),
        (lambda table: table.assign(range=table.index), {"id": "range"}, "rename the `id` column"),
        (lambda table: table, {"members": "multitask"}, "needs other labels"),
        (lambda table: table, {"members": "finetuned"}, "nothing to be pretrained on"),
    ],
)
def test_bad_input_is_refused(change, settings, message):
    with pytest.raises(UserError, match=message):
        quick_fit(data=change(customers()), **settings)


def test_empty_targets_are_left_out_and_counted(capsys):
    table = customers()
    model = quick_fit(data=table.assign(pairs=table.pairs.where(table.index >= 45)), id="customer_id")
    assert "45 rows with an empty target were left out." in capsys.readouterr().err
    assert len(model.learned.sets[0][1]) == 555


def test_what_the_population_lacks_is_no_feature(capsys):
    members = customers(200, seed=1).drop(columns=["pairs", "socks"]).assign(income=None)
    model = quick_fit(data=customers(), population=members, ignore=[])
    assert not {"income", "socks"} & set(model.columns)
    assert "'income', 'socks'. List survey answers among them under `auxiliary`" in capsys.readouterr().err
    assert len(model.predict(members)) == 200
