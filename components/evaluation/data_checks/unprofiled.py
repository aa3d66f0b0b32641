"""The checks that are possible for a champion that has no data profile."""

from typing import TYPE_CHECKING

import numpy as np

from modelyard.components.evaluation.data_checks import checks
from modelyard.components.evaluation.data_checks.checks import Finding, NewData
from modelyard.components.evaluation.data_checks.column_changes import MIN_ROWS
from modelyard.components.evaluation.data_checks.row_hashes import RowMatch
from modelyard.components.evaluation.data_checks.scores import score
from modelyard.words import Words

if TYPE_CHECKING:
    from modelyard.components.evaluation.data_checks.checks import Policy

IN_SAMPLE_DISCOUNT = 0.6
"""A model has more skill on the rows that it learned from than on any others."""


def check_without_profile(policy: "Policy", data: NewData, unused: set[str]) -> list[Finding]:
    """The rows that the champion learned from are mostly still in the table, and stand in for its profile."""
    learned = data.table.take(data.match.is_known)
    lost = checks.fewer_than_before(Words("rows", "行"), len(data.table), policy.learned_rows)
    if len(learned) < MIN_ROWS:
        return [Finding(lost)] if lost else []
    stand_in = NewData(learned, data.unlabelled_rows, RowMatch(np.ones(len(learned), bool), 0, 0), data.pending_rows)
    profile, own = checks.profile_of(policy, stand_in), score(policy, learned)
    findings = [Finding(lost)] if lost else []
    if own and own.error > own.naive_error:
        name = policy.model.job.answer_column
        findings.append(
            Finding(
                Words(
                    f"the champion no longer predicts {name!r} even on the rows that it learned from, so those have "
                    f"changed (its {policy.error_name.en} is {own.error:.3g}, "
                    f"and the naive guess has {own.naive_error:.3g})",
                    f"チャンピオンが学習済みの行でも「{name}」を予測できず、行が書き換わった疑いがあります"
                    f"（{policy.error_name.ja}は {own.error:.3g}、単純な予想では {own.naive_error:.3g}）",
                )
            )
        )
    elif own:
        profile.score = own.model_copy(
            update={"skill": IN_SAMPLE_DISCOUNT * own.skill, "error": own.naive_error, "parts": {}}
        )
    return findings + checks.check_data(policy, profile, data, unused)
