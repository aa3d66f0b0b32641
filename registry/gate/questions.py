"""Should this version become champion? The same four questions are asked of every kind."""

from dataclasses import replace

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.data_checks.checks import Finding, check_data
from modelyard.components.evaluation.data_checks.unprofiled import check_without_profile
from modelyard.errors import UserError, quoted
from modelyard.registry.gate.comparison import cannot_tell, compare_with_champion, compare_with_naive
from modelyard.registry.gate.contenders import Candidate, Champion, policy_of
from modelyard.registry.gate.verdict import Verdict, promote_command
from modelyard.words import Words

MAX_DOUBTS_IN_REASON, ADDED_IMPORTANCE = 3, 0.25


def judge(candidate: Candidate, champion: Champion | None, version: int) -> Verdict:
    force = promote_command(candidate.job.name, version, force=True)
    if champion and (difference := candidate.evaluated.differs_from(champion.model)):
        cause = Words(difference, f"予測する内容が異なります（{difference}）")
        return cannot_tell(champion, cause, Words("train it under a new `name`", "別の `name` で学習するか"), force)
    findings: list[Finding] = []
    try:
        findings = _is_the_data_sound(candidate, champion)
        verdict = _is_the_model_good(candidate, champion, version)
        findings += _sudden_gain(candidate, champion) if champion and not candidate.leaks else []
    except UserError as error:
        if champion is None:
            raise
        verdict = _champion_fails(candidate, champion, error, force)
    if verdict.promoted:
        verdict = _is_it_what_ships(candidate) or verdict
    if candidate.job.refits:
        departure = policy_of(candidate.evaluated).refit_departure(candidate.shipped, candidate.held_out)
        findings += [Finding(departure)] if departure else []
    return _with_doubts(verdict, findings + _leaks(candidate, champion), promote_command(candidate.job.name, version))


def judge_index(candidate: Candidate, champion: Champion, version: int) -> Verdict:
    """For a version that has the champion's very weights, only the index is left to check."""
    why = Words(
        f"it has the weights of the champion, version {champion.version}, and differs at most in its index",
        f"学習した内容はチャンピオン（バージョン {champion.version}）と同一で、違いは索引だけです",
    )
    findings = list(map(Finding, policy_of(candidate.shipped).index_changes(champion.model)))
    return _with_doubts(Verdict("promoted", why), findings, promote_command(candidate.job.name, version))


def _is_the_data_sound(candidate: Candidate, champion: Champion | None) -> list[Finding]:
    if champion is None:
        return []
    policy, data, unused = policy_of(champion.model), candidate.data_against(champion), set(candidate.job.ignore)
    if champion.profile:
        findings = check_data(policy, champion.profile, data, unused)
    else:
        findings = check_without_profile(policy, data, unused)
    return findings + list(map(Finding, policy_of(candidate.shipped).index_changes(champion.model)))


def _accepted(candidate: Candidate) -> set[str]:
    return {candidate.table.find(candidate.job.column_name(name)) or name for name in candidate.job.gate.accept_leaks}


def _sudden_gain(candidate: Candidate, champion: Champion) -> list[Finding]:
    """A new column that halves the loss is far more often a leak than a discovery, even if it is not a clean copy."""
    model, added = candidate.evaluated, policy_of(candidate.evaluated).added_importance(champion.model)
    names = [name for name, share in added.items() if share >= 0.05 and name not in _accepted(candidate)]
    if sum(added[name] for name in names) < ADDED_IMPORTANCE:
        return []
    table = candidate.held_out
    paired = compare(model.loss(table), model.loss(table, of=champion.model), model.clumps(table))
    if paired.loss + paired.margin() > paired.rival_loss / 2:
        return []
    losses = f"{paired.rival_loss:.3g}", f"{paired.loss:.3g}"
    evidence = Words(
        f"adding {quoted(names)} cuts the {model.loss_name} from {losses[0]} to {losses[1]}, which may be a leak",
        f"{quoted(names)} の追加で損失が {losses[0]} から {losses[1]} に減っており、リークの疑いがあります",
    )
    return [Finding(evidence)]


def _leaks(candidate: Candidate, champion: Champion | None) -> list[Finding]:
    """A person who promoted the champion with a leak has accepted that leak."""
    accepted = _accepted(candidate)
    accepted.update(champion.profile.leaks if champion and champion.profile else [])
    return [
        Finding(
            Words(
                f"{leak.evidence.en}, which may be a leak (list columns under `ignore` if they are not known when you "
                "predict, or under `gate: {accept_leaks: [...]}` if they are)",
                f"リークの疑いがあり、{leak.evidence.ja}"
                "（予測の時点で分からない列は `ignore` に、分かる列は `gate: {accept_leaks: [...]}` に指定します）",
            ),
            is_new=False,
        )
        for leak in candidate.leaks
        if not leak.is_accepted(accepted)
    ]


def _is_the_model_good(candidate: Candidate, champion: Champion | None, version: int) -> Verdict:
    """It must be useful, and no worse than the champion."""
    model, held_out = candidate.evaluated, candidate.held_out
    if objection := model.objection(held_out):
        return Verdict("refused", objection)
    useful = compare_with_naive(model, held_out, is_first=champion is None)
    if champion is None or not useful.promoted:
        return useful
    force = promote_command(candidate.job.name, version, force=True)
    verdict = compare_with_champion(candidate.job, model, champion, held_out, force)
    return verdict if verdict.promoted else _with_reason_to_be_worse(verdict, candidate, champion, version)


def _with_reason_to_be_worse(verdict: Verdict, candidate: Candidate, champion: Champion, version: int) -> Verdict:
    """A version may rightly score worse, because the champion's score came from a leak or from breaking a target."""
    name, why = candidate.job.name, verdict.why
    command, force = promote_command(name, version), promote_command(name, version, force=True)
    if ignored := [column for column in champion.model.columns if column in candidate.job.ignore]:
        leaked = (
            champion.profile.leaks
            if champion.profile
            else policy_of(champion.model).leaking_columns(candidate.held_out)
        )
        is_leak = not set(ignored).isdisjoint(leaked)
        has_population = "population" in candidate.job.inputs()
        names, how = quoted(ignored), command if is_leak else force
        why = Words(
            f"{why.en}; the job now ignores{' (or its population lacks)' * has_population} {names}, "
            f"which the champion uses{' and which looked like a leak' * is_leak}, "
            f"so if that is intended, {how} makes this version champion",
            f"{why.ja}。チャンピオンが使う {names} をジョブが除外しています。意図したものであれば {how} で昇格します",
        )
        return replace(verdict, outcome="awaiting approval" if is_leak else verdict.outcome, why=why)
    fresh = candidate.held_out.take(~champion.model.has_learned(candidate.held_out))
    if objection := champion.model.objection(fresh) if len(fresh) else None:
        why = Words(
            f"{why.en}; but the champion itself would no longer pass ({objection.en}), and {command} replaces it",
            f"{why.ja}。ただしチャンピオン自身も基準を満たしません（{objection.ja}）。{command} で昇格します",
        )
        return replace(verdict, outcome="awaiting approval", why=why)
    return verdict


def _champion_fails(candidate: Candidate, champion: Champion, error: UserError, force: str) -> Verdict:
    said, table = error.cause.rstrip("."), candidate.table
    cause = Words(f"it fails on this data ({said})", f"チャンピオンがこのデータを読めません（{said}）")
    missing = [column for column in champion.model.columns if not table.find(column)]
    added = [column for column in candidate.evaluated.columns if column not in champion.model.columns]
    advice = Words("restore what it needs", "必要な列を戻すか")
    if missing and added:
        key = f"`rename: {{{added[0] if len(added) == len(missing) == 1 else 'NEW_NAME'}: {missing[0]}}}`"
        advice = Words(
            f"if the column was renamed, add {key} to the job", f"列名が変わったのであればジョブに {key} を加えるか"
        )
    return cannot_tell(champion, cause, advice, force)


def _is_it_what_ships(candidate: Candidate) -> Verdict | None:
    """A refusal, unless the model that would ship is as good as the one that was judged."""
    policy = policy_of(candidate.evaluated)
    if candidate.job.refits:
        fault = policy.refit_fault(candidate.shipped, candidate.rows)
    else:
        is_same = policy.weights == policy_of(candidate.shipped).weights
        fault = None if is_same else Words("has other weights", "重みが異なります")
    if fault is None:
        return None
    why = Words(
        f"the evaluated model passed, but the one that would ship {fault.en}; check the latest rows",
        f"評価したモデルは合格しましたが、登録するモデルは{fault.ja}。最新の行を確認してください",
    )
    return Verdict("refused", why)


def _with_doubts(verdict: Verdict, findings: list[Finding], command: str) -> Verdict:
    """Doubt about the data goes before any comparison, since the held-out rows are wrong in the same way."""
    warnings = [
        Words(f"Data check: {found.evidence.en}.", f"データの検査: {found.evidence.ja}。")
        for found in findings
        if found.is_new
    ]
    doubts = [found.evidence for found in findings if found.is_fault][:MAX_DOUBTS_IN_REASON]
    if not doubts:
        return replace(verdict, warnings=warnings)
    besides = Words("", "")
    if verdict.outcome == "refused":
        besides = Words(f" (apart from that, {verdict.why.en})", f"（なお、{verdict.why.ja}）")
    why = Words(
        f"{'; '.join(doubt.en for doubt in doubts)}; correct the data and run again or, if it is right, "
        f"run {command}{besides.en}",
        f"{'。'.join(doubt.ja for doubt in doubts)}。データを直して再実行するか、"
        f"正しければ {command} を実行してください{besides.ja}",
    )
    return replace(verdict, outcome="awaiting approval", why=why, warnings=warnings)
