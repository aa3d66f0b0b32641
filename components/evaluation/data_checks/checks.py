"""Make a model's data profile, and check new data against it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from modelyard.components.evaluation.data_checks.column_changes import (
    MIN_ROWS,
    SHARE_RISE,
    describe_change,
    rose,
    shown_number,
)
from modelyard.components.evaluation.data_checks.profile import (
    MIN_PERIOD_ROWS,
    Distribution,
    Profile,
    Score,
    profile_columns,
)
from modelyard.components.evaluation.data_checks.row_hashes import RowMatch
from modelyard.components.evaluation.data_checks.sample import periods_of
from modelyard.components.evaluation.data_checks.scores import MAX_SCORED_ROWS, describe_decline, score
from modelyard.components.evaluation.page import percent
from modelyard.components.features.splits import latest_time
from modelyard.tables.table import Array, Table
from modelyard.words import Words

if TYPE_CHECKING:
    from modelyard.components.evaluation.gate_policy import GatePolicy

    Policy = GatePolicy[Any]

MAX_ROWS, MAX_CELLS, MAX_NEW_PERIODS = 60_000, 5_000_000, 4
IMPORTANT_SHARE = 0.02
"""Changed columns that have this much of the importance between them are a fault, and any others a warning."""
KEPT_ROWS_SHARE, RELABELLED_SHARE, LATE_ROWS_SHARE = 0.8, 0.05, 0.02
KEPT_RATE_SHARE, STUCK_CHANCE = 0.3, 1e-9


class Finding(NamedTuple):
    evidence: Words
    """A clause that names the column."""
    is_fault: bool = True
    """Whether a person must look at it before the version ships."""
    is_new: bool = True
    """Whether it is a change since the champion."""


class NewData(NamedTuple):
    table: Table
    """The rows that have a target."""
    unlabelled_rows: int
    match: RowMatch
    """How they relate to the champion's rows."""
    pending_rows: int = 0
    """Rows without a target that come after the last one with a target. They are not among `unlabelled_rows`."""
    holdout: Table | None = None
    """The job's own table of held-out rows, if it has one."""


def _sampled(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _max_rows(table: Table) -> int:
    return min(MAX_ROWS, MAX_CELLS // table.frame.width)


def profile_of(policy: "Policy", data: NewData, held_out: Table | None = None) -> Profile:
    """`held_out` are rows that the policy's model has not learned, on which its error is recorded."""
    rows = _sampled(np.arange(len(data.table)), _max_rows(data.table))
    table, all_times = data.table.take(rows), policy.times(data.table)
    predicted = policy.predictions(held_out.sample(MAX_SCORED_ROWS)) if held_out else []
    return Profile(
        rows=len(data.table),
        unlabelled_rows=data.unlabelled_rows,
        pending_rows=data.pending_rows,
        relabelled_share=data.match.relabelled / max(data.match.compared, 1),
        times=[] if all_times is None else _percentiles(all_times),
        columns=profile_columns(policy.columns(table), policy.times(table), ~data.match.is_known[rows]),
        predictions={column.name: Distribution.of(column) for column in predicted},
        score=score(policy, held_out) if held_out else None,
    )


def _percentiles(times: Array) -> list[float]:
    return list(np.quantile(times, np.linspace(0, 1, 101), method="lower").clip(max=latest_time(times)))


def check_data(policy: "Policy", profile: Profile, data: NewData, unused: set[str]) -> list[Finding]:
    """`policy` and `profile` are the champion's. Changes in the `unused` columns no longer matter."""
    table, times = data.table, policy.times(data.table)
    is_later = np.zeros(len(table), bool)
    if times is not None and profile.times:
        is_later = times > profile.times[-1]
    later = _sampled(np.flatnonzero(is_later), _max_rows(table))
    periods = [later[rows] for rows in _new_periods(profile, times[later])] if times is not None and len(later) else []
    # Rows that were added or changed among the old ones, and the whole, from which some sort of row may have gone.
    others = [np.flatnonzero(~is_later & ~data.match.is_known), np.flatnonzero(~is_later)]
    if times is not None and len(others[0]) < LATE_ROWS_SHARE * len(table):
        del others[0]  # A few rows that arrive late are often all of one sort.
    others = [_sampled(rows, _max_rows(table)) for rows in others if len(rows) >= MIN_ROWS]

    faults = [
        _lost_rows(profile, data, times),
        _blank_targets(policy, profile, data),
        _relabelled(policy, profile, data.match),
        _stuck_target(policy, table.take(later)) if len(later) else None,
    ]
    findings = [Finding(fault) for fault in faults if fault] + _changed_columns(
        policy, profile, table, periods, others, unused
    )
    decline = _decline(policy, profile.score, data, periods, others) if profile.score else None
    return [*findings, Finding(decline)] if decline else findings


def _decline(
    policy: "Policy", recorded: Score, data: NewData, periods: list[Array], others: list[Array]
) -> Words | None:
    runs = [[data.table.take(rows) for rows in periods], *([data.table.take(rows)] for rows in others)]
    for tables in [*runs, [data.holdout]] if data.holdout else runs:
        before = recorded
        for now in filter(None, (score(policy, table) for table in tables)):
            if decline := describe_decline(policy, recorded, before, now):
                return decline
            before = now
    return None


def _new_periods(profile: Profile, times: Array) -> list[Array]:
    """They are as long as the profile's, so that their ordinary differences are no larger."""
    periods = max(len(column.periods) for column in profile.columns.values())
    size = max(MIN_PERIOD_ROWS, profile.rows / periods)
    return periods_of(
        times, int(np.clip(len(times) / size, min(2, 1 + len(times) // (2 * MIN_PERIOD_ROWS)), MAX_NEW_PERIODS))
    )


def _changed_columns(
    policy: "Policy", profile: Profile, table: Table, periods: list[Array], others: list[Array], unused: set[str]
) -> list[Finding]:
    rows = np.unique(np.concatenate([np.zeros(0, int), *periods, *others]))
    changed = []
    for column in policy.columns(table.take(rows)) if len(rows) else []:
        if column.name in unused or column.name not in profile.columns:
            continue
        before = profile.columns[column.name]
        new, old = ([column.take(np.searchsorted(rows, some)) for some in batch] for batch in (periods, others))
        changes = [describe_change(before, new, follow_on=True)]
        changes += [describe_change(before, [some], follow_on=False) for some in old]
        if any(changes):
            changed.append((column, next(filter(None, changes))))
    changed.sort(key=lambda pair: (not pair[0].is_target, -pair[0].importance))
    is_fault = sum(column.importance for column, _ in changed) >= IMPORTANT_SHARE
    return [
        Finding(Words(f"{column.name!r} {change.en}", f"「{column.name}」{change.ja}"), is_fault)
        for column, change in changed
    ]


def fewer_than_before(what: Words, now: int, before: int) -> Words | None:
    if now >= KEPT_ROWS_SHARE * before:
        return None
    return Words(
        f"there are {now:,} {what.en}, where the champion had {before:,}",
        f"{what.ja}が {before:,} 件から {now:,} 件に減りました",
    )


def _lost_rows(profile: Profile, data: NewData, times: Array | None) -> Words | None:
    """An export may drop its oldest rows as it gains new ones, but the period that both cover must keep its rows."""
    lost = fewer_than_before(Words("rows with a target", "目的変数のある行"), len(data.table), profile.rows)
    if lost or times is None or not profile.times:
        return lost
    if len(data.table) < profile.rows and times.max() < profile.times[-1]:
        return Words(
            f"the latest rows that the champion learned from are gone ({len(data.table):,} of {profile.rows:,} remain)",
            f"チャンピオンが学習した最新の行がありません（{profile.rows:,} 行が {len(data.table):,} 行に減少）",
        )
    shared = Words("rows in the period that the champion also covers", "チャンピオンと同じ期間の行")
    expected = max(0, int((np.array(profile.times) >= times.min()).sum()) - 1) * profile.rows // 100
    return fewer_than_before(shared, int((times <= profile.times[-1]).sum()), expected) or _thin_period(profile, times)


def _thin_period(profile: Profile, times: Array) -> Words | None:
    first, recent, last = (profile.times[percentile] for percentile in (0, 90, 100))
    if recent == last:
        return None
    rate = min(profile.rows / (last - first), 0.1 * profile.rows / (last - recent))
    found, expected = int((times > last).sum()), int(rate * (latest_time(times) - last))
    if expected < MIN_PERIOD_ROWS or found >= KEPT_RATE_SHARE * expected:
        return None
    return Words(
        f"the new period has {found:,} rows, where the earlier rate would give about {expected:,}",
        f"新しい期間の行が {found:,} 行しかありません（これまでの頻度では約 {expected:,} 行）",
    )


def _stuck_target(policy: "Policy", later: Table) -> Words | None:
    """An export that is taken before the last days' labels have arrived ends in a run of zeros."""
    target, times = policy.columns(later)[0], policy.times(later)
    if not target.is_target or target.value_type == "text" or times is None:
        return None
    last = target.values[np.where(times <= latest_time(times), times, -np.inf).argmax()]
    is_other = target.values != last
    if not is_other.any():
        return None
    is_stuck = (times > times[is_other & (times <= latest_time(times))].max(initial=-np.inf)) & ~is_other
    usual = ((~is_other & ~is_stuck).sum() + 1) / ((~is_stuck).sum() + 1)
    if is_stuck.sum() < MIN_ROWS / 2 or usual ** is_stuck.sum() > STUCK_CHANCE:
        return None
    value = shown_number(last) if target.is_numeric else repr(last)
    return Words(
        f"{target.name!r} is {value} in every one of the latest {is_stuck.sum():,} rows",
        f"最新の {is_stuck.sum():,} 行すべてで「{target.name}」が {value} です",
    )


def _blank_targets(policy: "Policy", profile: Profile, data: NewData) -> Words | None:
    # Labels after the last one are not due yet, unless no new label has come at all.
    has_new_labels = not data.match.is_known.all()
    added = data.unlabelled_rows + (0 if has_new_labels else data.pending_rows) - profile.unlabelled_rows
    added -= 0 if has_new_labels else profile.pending_rows
    new_rows, old_rows = added + int((~data.match.is_known).sum()), profile.rows + profile.unlabelled_rows
    usual = profile.unlabelled_rows / old_rows
    if added < MIN_ROWS or not rose(usual, old_rows, added / new_rows, new_rows, SHARE_RISE):
        return None
    name, now, before = policy.model.job.answer_column, percent(added / new_rows), percent(usual)
    return Words(
        f"{name!r} is blank in {now} of the new rows, against {before} before",
        f"新しい行の {now} で「{name}」が空欄です（これまでは {before}）",
    )


def relabelled_share(match: RowMatch, usual: float = 0) -> float | None:
    """The share of rows whose label changed, if it is a fault. Some labels arrive late in every month's data."""
    # Where few rows can be told apart, those that match are mostly other rows that look the same.
    if match.compared < max(MIN_ROWS, 0.2 * match.is_known.sum()):
        return None
    share = match.relabelled / match.compared
    return share if share >= RELABELLED_SHARE + 1.5 * usual and match.relabelled >= 5 else None


def _relabelled(policy: "Policy", profile: Profile, match: RowMatch) -> Words | None:
    share, names = (
        relabelled_share(match, max(profile.relabelled_share, policy.USUAL_RELABELLED_SHARE)),
        policy.label_columns,
    )
    if share is None:
        return None
    return Words(
        f"{' or '.join(map(repr, names))} has changed in {match.relabelled:,} of the {match.compared:,} rows "
        f"({percent(share)}) that are otherwise the same as in the champion's data",
        f"チャンピオンのデータと同じ {match.compared:,} 行のうち、{match.relabelled:,} 行（{percent(share)}）で"
        f"「{'」または「'.join(names)}」が変わっています",
    )
