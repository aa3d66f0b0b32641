from functools import partial

import numpy as np
import polars as pl
import pytest
from samples import customers

import modelyard
from modelyard import UserError
from modelyard.components.evaluation.comparison import Comparison, compare
from modelyard.job_file import load_job
from modelyard.registry.gate.comparison import compare_with_champion, compare_with_naive
from modelyard.registry.gate.contenders import Champion
from modelyard.registry.gate.limits import broken_limit, check_limits
from modelyard.registry.gate.tolerance import refresh_within_tolerance, widest_tolerance, within_tolerance
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Table

JOB = {"kind": "quantity", "target": "pairs", "thresholds": [1, 3], "id": "customer_id", "ignore": "socks"}
fit = partial(modelyard.fit, members="lightgbm", **JOB)
HELD_OUT = customers(2000, seed=1, start=10_000)


@pytest.fixture(scope="module")
def strong():
    return fit(data=customers(1500))


def job(gate):
    return load_job(None, JOB | {"data": HELD_OUT, "gate": gate})


def verdict(challenger, champion, rows=HELD_OUT, **gate):
    table = Table.of(rows).with_columns(pl.Series(UNIT, np.arange(len(rows))))
    if champion is None:
        return compare_with_naive(challenger, table, is_first=True)
    return compare_with_champion(job(gate), challenger, Champion(1, champion), table, "promote --force")


def test_a_better_and_an_equal_model_pass_and_a_worse_one_does_not(strong):
    weak = fit(data=customers(1500), ignore=["socks", "age"])
    assert verdict(weak, None).reason.startswith("Promoted: there was no champion, and it beats the naive guess")
    assert verdict(strong, weak).reason.startswith("Promoted: it beats the champion, version 1")
    assert "is as good as the champion" in verdict(fit(data=customers(1500), seed=1), strong).reason
    refusal = verdict(weak, strong)
    assert refusal.outcome == "refused"
    assert "tolerance" in refusal.reason
    assert refusal.changes.columns[:3] == ["pairs", "range", "expected"]
    ages = HELD_OUT.age[[int(row[0]) - 1 for row in refusal.changes.rows]]
    assert ((ages - 45).abs() > 15).all()


def test_a_model_that_is_clearly_worse_but_within_the_tolerance_is_called_slightly_worse(strong):
    weaker = verdict(fit(data=customers(1500), ignore=["socks", "member"]), strong, tolerance="50%")
    assert weaker.reason.startswith("Promoted: it is within the tolerance, though slightly worse than the champion")


def test_a_retrain_may_match_the_naive_guess_but_not_lose_to_it(strong):
    table = Table.of(HELD_OUT).with_columns(pl.Series(UNIT, np.arange(len(HELD_OUT))))
    noise = fit(data=customers(1500).assign(pairs=customers(1500, seed=7).pairs))
    assert compare_with_naive(noise, table, is_first=False).promoted
    shuffled = table.with_columns(table["pairs"].reverse())
    assert "it is worse than the naive guess" in compare_with_naive(strong, shuffled, is_first=False).reason


@pytest.mark.parametrize(
    ("loss", "error", "naive", "passes"),
    [(1.08, 0.04, 3, True), (1.16, 0.01, 3, False), (1.4, 0.2, 3, False), (1.04, 0.003, 1.05, False)],
)
def test_a_refresh_passes_unless_it_is_shown_to_be_worse(loss, error, naive, passes):
    assert refresh_within_tolerance(Comparison(loss, 1, error, 9), naive, widest=0.02, scale=1).passes == passes


def test_a_model_of_noise_is_never_the_first_champion():
    noise = verdict(fit(data=customers().assign(pairs=customers(seed=7).pairs)), None)
    assert noise.outcome == "refused"
    assert "beat the naive guess" in noise.reason


def test_a_segment_that_got_worse_blocks_a_model_that_is_better_overall(strong):
    table = customers(1500)
    spoilt = fit(data=table.assign(pairs=table.pairs.mask(table.plan == "plus", table.pairs // 3)))
    weak = fit(data=table, ignore=["socks", "age"])
    rows = HELD_OUT[(HELD_OUT.plan != "plus") | (HELD_OUT.index < 600)]
    assert verdict(spoilt, weak, rows).promoted
    assert (
        "clearly worse than the champion, version 1, where plan is 'plus'"
        in verdict(spoilt, weak, rows, segments="plan").reason
    )
    assert verdict(strong, weak, segments=["plan", "age", "joined", "income"]).promoted


def test_what_cannot_be_compared_is_a_verdict_of_its_own(strong):
    assert "on 200 rows new to both" in verdict(strong, fit(data=HELD_OUT[:1800])).reason
    unknown = {
        "only 0 of the 2,000 held-out rows are new to it": verdict(strong, fit(data=HELD_OUT)),
        "the rows are too few": verdict(fit(data=customers(1500, seed=3)), strong, HELD_OUT[:40], tolerance="0.1%"),
    }
    for cause, result in unknown.items():
        assert result.outcome == "cannot tell"
        assert cause in result.reason
        assert "promote --force" in result.reason


def test_limits_on_metrics():
    metrics = {"roc_auc": 0.7, "brier": 0.2}
    assert broken_limit(job({"at_least": {"roc_auc": "70%"}, "at_most": {"brier": 0.3}}), metrics) is None
    assert "could not be measured" in broken_limit(job({"at_least": {"click_lift": 1.2}}), metrics).reason
    assert "brier is 0.2, over the ceiling of 0.1" in broken_limit(job({"at_most": {"brier": 0.1}}), metrics).reason
    with pytest.raises(UserError, match="Did you mean 'roc_auc'"):
        check_limits(job({"at_least": {"rocauc": 0.8}}), metrics)
    with pytest.raises(UserError, match=r"`gate` has no key 'segment'\. Did you mean 'segments'"):
        job({"segment": "plan"})


@pytest.mark.parametrize(("worse_by", "least", "most"), [(0, 0.9, 1), (0.07, 0, 0.03), (-0.05, 1, 1)])
def test_the_interval_resamples_whole_groups(worse_by, least, most):
    """Ten copies of each row must not make chance look like a difference."""
    random, units, passed = np.random.default_rng(0), np.arange(3000) // 10, []
    for _ in range(150):
        theirs = random.exponential(size=300)[units]
        ours = theirs + random.normal(worse_by, 0.25, 300)[units]
        paired = compare(lambda rows, ours=ours: ours[rows].mean(), lambda rows, old=theirs: old[rows].mean(), units)
        passed.append(within_tolerance(paired, widest_tolerance(300, counts_errors=False)).passes)
    assert least <= np.mean(passed) <= most
