"""Make a model's data profile, and check new data against it."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.data_checks.column_changes import MIN_ROWS, SHARE_RISE, describe_change, rose
from modelyard.components.evaluation.data_checks.profile import (
    MIN_PERIOD_ROWS,
    Distribution,
    Profile,
    Score,
    profile_columns,
)
from modelyard.components.evaluation.data_checks.row_hashes import RowMatch
from modelyard.components.evaluation.data_checks.sample import periods_of
from modelyard.components.evaluation.page import percent
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Array, Table
from modelyard.words import Words

if TYPE_CHECKING:
    from modelyard.components.evaluation.gate_policy import GatePolicy

    Policy = GatePolicy[Any]

MAX_ROWS, MAX_CELLS, MAX_SCORED_ROWS, MAX_NEW_PERIODS = 60_000, 5_000_000, 4000, 4
IMPORTANT_SHARE = 0.02
"""Changed columns that have this much of the importance between them are a fault, and any others a warning."""
KEPT_ROWS_SHARE, RELABELLED_SHARE, LATE_ROWS_SHARE = 0.8, 0.05, 0.02
KEPT_SKILL_SHARE, ERROR_FACTOR, STANDARD_ERRORS = 0.6, 2.5, 2.5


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


def _sampled(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).permutation(rows)[:most])


def _max_rows(table: Table) -> int:
    return min(MAX_ROWS, MAX_CELLS // table.frame.width)


def score(policy: "Policy", table: Table) -> Score | None:
    """None if too few rows can be scored."""
    table = table.sample(MAX_SCORED_ROWS)
    error, naive_error, skill, rows = policy.measures(table)
    if len(rows) < MIN_ROWS:
        return None
    errors, skills = (compare(measure, lambda _: 0, table[UNIT].to_numpy(), rows) for measure in (error, skill))
    if not math.isfinite(errors.error + skills.error):
        return None
    return Score(
        error=errors.loss,
        error_se=errors.error,
        naive_error=naive_error(rows),
        skill=skills.loss,
        skill_se=skills.error,
    )


def profile_of(policy: "Policy", data: NewData, held_out: Table | None = None) -> Profile:
    """`held_out` are rows that the policy's model has not learned, on which its error is recorded."""
    rows = _sampled(np.arange(len(data.table)), _max_rows(data.table))
    table, all_times = data.table.take(rows), policy.times(data.table)
    predicted = policy.predictions(held_out.sample(MAX_SCORED_ROWS)) if held_out else []
    return Profile(
        rows=len(data.table),
        unlabelled_rows=data.unlabelled_rows,
        relabelled_share=data.match.relabelled / max(data.match.compared, 1),
        times=[] if all_times is None else np.quantile(all_times, np.linspace(0, 1, 101), method="lower").tolist(),
        columns=profile_columns(policy.columns(table), policy.times(table), ~data.match.is_known[rows]),
        predictions={column.name: Distribution.of(column) for column in predicted},
        score=score(policy, held_out) if held_out else None,
    )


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
    ]
    findings = [Finding(fault) for fault in faults if fault] + _changed_columns(
        policy, profile, table, periods, others, unused
    )
    for rows in [*periods, *others]:
        if fault := _error_rose(policy, profile.score, score(policy, table.take(rows))):
            return [*findings, Finding(fault)]
    return findings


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
    return fewer_than_before(shared, int((times <= profile.times[-1]).sum()), expected)


def _blank_targets(policy: "Policy", profile: Profile, data: NewData) -> Words | None:
    added = data.unlabelled_rows - profile.unlabelled_rows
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
    share, names = relabelled_share(match, profile.relabelled_share), policy.label_columns
    if share is None:
        return None
    return Words(
        f"{' or '.join(map(repr, names))} has changed in {match.relabelled:,} of the {match.compared:,} rows "
        f"({percent(share)}) that are otherwise the same as in the champion's data",
        f"チャンピオンのデータと同じ {match.compared:,} 行のうち、{match.relabelled:,} 行（{percent(share)}）で"
        f"「{'」または「'.join(names)}」が変わっています",
    )


def _error_rose(policy: "Policy", recorded: Score | None, now: Score | None) -> Words | None:
    if recorded is None or now is None:
        return None
    lost_skill = KEPT_SKILL_SHARE * recorded.skill - now.skill
    if lost_skill > STANDARD_ERRORS * math.hypot(now.skill_se, KEPT_SKILL_SHARE * recorded.skill_se):
        return _worse_than_recorded(policy, policy.skill_name, now.skill, recorded.skill)
    # Growth raises the error too, but it leaves the model far ahead of the naive guess.
    has_lost_lead = _lead(now) < _lead(recorded) / 2
    excess = now.error - ERROR_FACTOR * recorded.error
    if has_lost_lead and excess > STANDARD_ERRORS * math.hypot(now.error_se, ERROR_FACTOR * recorded.error_se):
        return _worse_than_recorded(policy, policy.error_name, now.error, recorded.error)
    return None


def _lead(found: Score) -> float:
    return 1 - found.error / max(found.naive_error, 1e-12)


def _worse_than_recorded(policy: "Policy", measure: Words, now: float, recorded: float) -> Words:
    name = policy.model.job.answer_column
    return Words(
        f"the champion no longer predicts {name!r} (its {measure.en} is {now:.3g} on the new rows, "
        f"and was {recorded:.3g})",
        f"チャンピオンが「{name}」を予測できなくなっています（{measure.ja}が {recorded:.3g} から {now:.3g} に変化）",
    )
