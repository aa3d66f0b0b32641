"""Score a model on some rows, and tell whether it has done far worse than it did when it was evaluated."""

import math
from typing import TYPE_CHECKING, Any

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.data_checks.column_changes import MIN_ROWS, shown_number
from modelyard.components.evaluation.data_checks.profile import Score
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Table
from modelyard.words import Words

if TYPE_CHECKING:
    from modelyard.components.evaluation.gate_policy import GatePolicy

    Policy = GatePolicy[Any]

MAX_SCORED_ROWS = 4000
KEPT_SKILL_SHARE, ERROR_FACTOR, STANDARD_ERRORS = 0.6, 2.5, 2.5
LEVEL_FACTOR, PREDICTABLE_SKILL = 1.7, 0.5


def score(policy: "Policy", table: Table) -> Score | None:
    """None if too few rows can be scored."""
    table = table.sample(MAX_SCORED_ROWS)
    error, naive_error, skill, rows, parts, level = policy.measures(table)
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
        parts=parts,
        level=level,
    )


def describe_decline(policy: "Policy", recorded: Score, before: Score, now: Score) -> Words | None:
    """`before` is the score on the period just before these rows, or else the recorded one."""
    name = policy.model.job.answer_column
    if _lost_skill((recorded.skill, recorded.skill_se), (now.skill, now.skill_se)):
        return _no_longer_predicts(repr(name), policy.skill_name, now.skill, recorded.skill)
    for part, skill in now.parts.items():
        if part in recorded.parts and _lost_skill(recorded.parts[part], skill):
            return _no_longer_predicts(part, policy.skill_name, skill[0], recorded.parts[part][0])
    if recorded.skill >= PREDICTABLE_SKILL and before.level and now.level and _level_jumped(before, now):
        old, new = shown_number(before.level[0]), shown_number(now.level[0])
        return Words(
            f"the mean of {name!r} has jumped from {old} to {new}, and the inputs do not account for that",
            f"「{name}」の平均が {old} から {new} に急変し、入力からは説明できません",
        )
    # Growth raises the error too, but it leaves the model far ahead of the naive guess.
    excess = now.error - ERROR_FACTOR * recorded.error
    margin = STANDARD_ERRORS * math.hypot(now.error_se, ERROR_FACTOR * recorded.error_se)
    if _lead(now) < _lead(recorded) / 2 and excess > margin:
        return _no_longer_predicts(repr(name), policy.error_name, now.error, recorded.error)
    return None


def _lost_skill(recorded: tuple[float, float], now: tuple[float, float]) -> bool:
    margin = STANDARD_ERRORS * math.hypot(now[1], KEPT_SKILL_SHARE * recorded[1])
    return KEPT_SKILL_SHARE * recorded[0] - now[0] > margin


def _level_jumped(before: Score, now: Score) -> bool:
    """A season moves the predictions along with the labels, and growth moves the labels a little at a time."""
    assert before.level and now.level
    (old_mean, _), (mean, predicted) = before.level, now.level
    ratios = (mean / old_mean, mean / predicted)
    return min(ratios) > LEVEL_FACTOR or max(ratios) < 1 / LEVEL_FACTOR


def _lead(found: Score) -> float:
    return 1 - found.error / max(found.naive_error, 1e-12)


def _no_longer_predicts(what: str, measure: Words, now: float, recorded: float) -> Words:
    new, old = shown_number(now), shown_number(recorded)
    return Words(
        f"the champion no longer predicts {what} (its {measure.en} is {new} on the new rows, and was {old})",
        f"チャンピオンが {what} を予測できなくなっています（{measure.ja}: {old} → {new}）",
    )
