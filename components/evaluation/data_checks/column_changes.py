"""Tell a broken column from one that has changed as data does, with seasons and growth.

A broken export jumps, while seasons and growth move a column a step at a time. So each new period is compared with
the one before it, and a step counts only if it is far larger than the column's usual ones.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from modelyard.components.evaluation.data_checks.profile import ColumnProfile, Distribution
from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.evaluation.page import percent
from modelyard.words import Words

MIN_ROWS = 20
STANDARD_ERRORS = 4
"""Many columns and periods are tested, so chance alone must be very unlikely to raise an alarm."""
SHARE_RISE, TARGET_OVERWRITTEN = 0.2, 0.4
SCALE_FACTOR, SHIFT_FACTOR, SHIFT_SPREADS = 4, 1.55, 3
SPARSE_SHARE, SPARSE_SCALE_FACTOR = 0.8, 30
OUTLIER_RANGES, OUTLIER_SHARE = 5, 0.01
VANISHED_SHARE, UNSEEN_RISE = 0.1, 0.5


class Step(NamedTuple):
    """Some new rows of one column, beside what came before them."""

    profile: ColumnProfile
    before: list[Distribution]
    """The rows have jumped only if they are unlike each of these."""
    now: Distribution
    column: Column


def describe_change(profile: ColumnProfile, periods: list[Column], follow_on: bool) -> Words | None:
    """What is wrong with the column, if anything. `follow_on` says that the periods come after the profile's last."""
    before = profile.periods[-1:] if follow_on else [profile.periods[-1], profile.overall]
    for column in periods:
        if len(column.values) < MIN_ROWS:
            continue
        step = Step(profile, before, Distribution.of(column), column)
        for check in _checks_for(profile, column):
            if evidence := check(step):
                return evidence
        before = [step.now]
    return None


def _checks_for(profile: ColumnProfile, column: Column) -> list[Callable[[Step], Words | None]]:
    if profile.follows_time or len(column.filled) < MIN_ROWS:
        return [_more_blanks]
    if column.value_type == "number":
        return [_more_blanks, _one_value_took_over, _other_scale, _shifted, _outliers]
    if column.value_type == "category":
        return [_more_blanks, _values_vanished, _values_unseen, _one_value_took_over]
    return [_more_blanks, _one_value_took_over]


def rose(old: float, old_rows: int, new: float, new_rows: int, least: float) -> bool:
    """Whether a share has risen by at least `least`, and by more than chance."""
    pooled = (old * old_rows + new * new_rows) / max(old_rows + new_rows, 1)
    error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / max(old_rows, 1) + 1 / max(new_rows, 1)))
    return new - old >= max(least, STANDARD_ERRORS * error, 1e-9)


def _usual_top(step: Step, share_in: Callable[[Distribution], float]) -> float:
    """The highest share that is normal. One odd period long ago does not make it so, but the latest one does."""
    earlier = sorted(map(share_in, step.profile.periods))[:-1]
    return max(*earlier, share_in(step.profile.overall), *map(share_in, step.before))


def _usual_step(values: list[float]) -> float:
    """The second largest change between periods, since a season goes up and down and an accident happens once."""
    return sorted([0, 0, *(abs(after - before) for before, after in pairwise(values))])[-2]


def shown_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _more_blanks(step: Step) -> Words | None:
    usual = _usual_top(step, lambda period: period.blank_share)
    if not rose(usual, step.profile.overall.rows, step.now.blank_share, step.now.rows, SHARE_RISE):
        return None
    now, before = percent(step.now.blank_share), percent(usual)
    return Words(
        f"is blank in {now} of the new rows, against {before} before", f"の空欄が {before} から {now} に増えました"
    )


def _one_value_took_over(step: Step) -> Words | None:
    """A failed join fills a column with 0, -1 or "unknown"."""
    for value, share in step.now.shares.items():
        usual = _usual_top(step, lambda period: period.shares.get(value, 0))  # noqa: B023 (It is called at once.)
        least = 1.5 * SHARE_RISE
        if step.column.is_target:  # Half of a mostly-zero target can be wiped with little rise in the share of zeros.
            latest = max(period.shares.get(value, 0) for period in step.before)
            least = min(SHARE_RISE - (usual - latest), TARGET_OVERWRITTEN * (1 - usual))
        if rose(usual, step.profile.overall.filled_rows, share, step.now.filled_rows, least):
            written = value if step.column.is_numeric else repr(value[:60])
            now, before = percent(share), percent(usual)
            return Words(
                f"is {written} in {now} of the new rows, against {before} before",
                f"が {written} である行が {before} から {now} に増えました",
            )
    return None


def _other_scale(step: Step) -> Words | None:
    now, before = step.now.magnitude, [period.magnitude for period in step.before if period.magnitude]
    if not now or not before:
        return None
    history = [math.log(period.magnitude) for period in step.profile.periods if period.magnitude]
    # The few values of a column that is mostly zero, such as rainfall, come from a few events and vary widely.
    is_sparse = step.profile.overall.shares.get("0", 0) > SPARSE_SHARE
    limit = max(math.log(SPARSE_SCALE_FACTOR if is_sparse else SCALE_FACTOR), math.log(2) + _usual_step(history))
    if any(abs(math.log(now / magnitude)) < limit for magnitude in before):
        return None
    return _moved(before[0], now)


def _shifted(step: Step) -> Words | None:
    """From °C to °F the values only double or treble, but they leave the old ones far behind."""
    periods = [period for period in step.profile.periods if period.quantiles]
    before = [period for period in step.before if period.quantiles]
    if not periods or not before or not step.now.quantiles:
        return None
    spread = float(np.median([period.spread for period in periods]))
    limit = max(SHIFT_SPREADS * spread, 2 * _usual_step([period.quantile(0.5) for period in periods]))
    now, overall = step.now.quantile(0.5), step.profile.overall
    if overall.quantile(0.01) <= now <= overall.quantile(0.99):
        limit *= 1.5
    for period in before:
        old = period.quantile(0.5)
        is_near = old * now > 0 and max(old / now, now / old) < SHIFT_FACTOR
        was_seen = period.quantile(0.001) <= now <= period.quantile(0.999)
        if is_near or not spread or abs(now - old) <= max(limit, SHIFT_SPREADS * period.spread * was_seen):
            return None
    return _moved(before[0].quantile(0.5), now)


def _moved(before: float, now: float) -> Words:
    return Words(
        f"has jumped from about {shown_number(before)} to about {shown_number(now)}, as if its unit had changed",
        f"の値が約 {shown_number(before)} から約 {shown_number(now)} に急変しました（単位が変わった可能性があります）",
    )


def _outliers(step: Step) -> Words | None:
    """Only some rows may have another unit, or a code such as -999."""
    known = [period for period in (step.profile.overall, *step.before) if period.quantiles]
    if not known:
        return None
    low, high = min(period.quantile(0.001) for period in known), max(period.quantile(0.999) for period in known)
    values, margin = step.column.filled, OUTLIER_RANGES * (high - low)
    far = values[(values < low - margin) | (values > high + margin)]
    share = len(far) / len(values)
    if not margin or len(far) < 3 or not rose(0, step.profile.overall.filled_rows, share, len(values), OUTLIER_SHARE):
        return None
    typical, span = shown_number(float(np.quantile(far, 0.5, method="lower"))), (shown_number(low), shown_number(high))
    return Words(
        f"has values such as {typical} in {percent(share)} of the rows, though it lay between {' and '.join(span)}",
        f"はこれまで {'〜'.join(span)} でしたが、{percent(share)} の行に {typical} のような値があります",
    )


def _values_vanished(step: Step) -> Words | None:
    """A category was renamed, or its rows were lost."""
    present, recent = set(step.column.filled.tolist()), [*step.profile.periods[-3:], *step.before]
    steady = {value: min(period.shares.get(value, 0) for period in recent) for value in step.before[0].shares}
    gone = {value: share for value, share in steady.items() if share and value not in present}
    total = sum(gone.values())
    # A value that ends with nothing in its place, such as a shop that closed, is ordinary unless it was a large part.
    newcomers = [value for value in step.now.shares if value not in step.profile.overall.shares]
    is_replaced = sum(step.now.shares[value] for value in newcomers) >= total / 2
    least = VANISHED_SHARE if is_replaced or step.column.is_target else 3 * VANISHED_SHARE
    if not rose(0, step.now.filled_rows, total, step.profile.overall.filled_rows, least + step.profile.turnover):
        return None
    names = ", ".join(repr(value[:60]) for value in list(gone)[:3])
    evidence = Words(
        f"no longer has {names}, which filled {percent(total)} of the rows",
        f"から、{percent(total)} の行を占めていた {names} がなくなりました",
    )
    if not newcomers:
        return evidence
    instead = ", ".join(repr(value[:60]) for value in newcomers[:3])
    return Words(f"{evidence.en}, and now has {instead}", f"{evidence.ja}（新しい値は {instead}）")


def _values_unseen(step: Step) -> Words | None:
    """Among thousands of codes none is common, so a change of format shows only in how few the model knows."""
    if step.column.unseen is None:
        return None
    share, usual = float(step.column.unseen.mean()), step.profile.turnover
    if usual > 0.2 or not rose(usual, step.profile.overall.rows, share, step.now.rows, UNSEEN_RISE):
        return None
    return Words(
        f"has values that the model has never seen in {percent(share)} of the rows",
        f"の {percent(share)} の行が、学習していない値です",
    )
