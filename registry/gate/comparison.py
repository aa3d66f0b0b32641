"""Compare a model with the naive guess and with the champion, on held-out rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from modelyard.components.evaluation.comparison import Comparison, compare
from modelyard.components.features.splits import MIN_FRESH_ROWS
from modelyard.job import Job
from modelyard.model import Loss, Model
from modelyard.registry.gate.changes import biggest_changes
from modelyard.registry.gate.contenders import Champion, policy_of
from modelyard.registry.gate.tolerance import (
    USUAL_TOLERANCE,
    is_clearly_worse,
    refresh_within_tolerance,
    widest_tolerance,
    within_tolerance,
)
from modelyard.registry.gate.verdict import Verdict
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table
from modelyard.words import Words

FEWEST_SEGMENT_ROWS, MOST_NUMBERS_AS_SEGMENTS = 20, 20


def cannot_tell(champion: Champion, cause: Words, advice: Words, force: str) -> Verdict:
    return Verdict(
        "cannot tell",
        Words(
            f"it cannot be compared with the champion, version {champion.version}, because {cause.en}; "
            f"{advice.en}, or overrule the gate with {force}",
            f"チャンピオン（バージョン {champion.version}）と比較できません。{cause.ja}。"
            f"{advice.ja}、{force} で昇格させてください",
        ),
    )


def _figures(name: str, paired: Comparison, rows: int) -> Words:
    ours, theirs = f"{paired.loss:.4g}", f"{paired.rival_loss:.4g}"
    return Words(f"{name} {ours} against {theirs} on {rows:,} rows", f"{rows:,} 行での {name} は {ours} 対 {theirs}")


def compare_with_naive(model: Model, held_out: Table, is_first: bool) -> Verdict:
    """A first model must beat the naive guess. A retrain must match it, as a weak signal is hard to prove anew."""
    is_later = model.job.refits and not is_first
    clusters = policy_of(model).clusters_in_time(held_out) if is_later else model.clumps(held_out)
    paired = compare(model.loss(held_out), model.naive_loss(held_out), clusters)
    if paired.clearly_better:
        passes, how = True, Words("beats", "上回っています")
    elif is_first and model.must_beat_naive:
        passes, how = False, Words(f"does not {'clearly ' * paired.better}beat", "明確には上回っていません")
    else:
        passes = not (
            paired.clearly_worse if is_first else is_clearly_worse(paired, USUAL_TOLERANCE * paired.rival_loss, 1)
        )
        how = Words("matches", "下回っていません") if passes else Words("is worse than", "下回っています")
    figures = _figures(model.loss_name, paired, len(held_out))
    why = Words(f"it {how.en} {model.naive_name} ({figures.en})", f"このモデルは比較の基準を{how.ja}（{figures.ja}）")
    if is_first:
        why = Words(
            f"there was no champion, {'and' if passes else 'but'} {why.en}", f"チャンピオンは未登録で、{why.ja}"
        )
    return Verdict("promoted" if passes else "refused", why)


def compare_with_champion(job: Job, challenger: Model, champion: Champion, held_out: Table, force: str) -> Verdict:
    """Both are scored on rows that neither learned from."""
    needed, fresh = min(MIN_FRESH_ROWS, len(held_out)), held_out.take(~champion.model.has_learned(held_out))
    # Without new rows, the champion's refit has learned all that is held out, but its evaluated model has not.
    if len(fresh) < needed and (evaluated := champion.load_evaluated()):
        champion, fresh = replace(champion, model=evaluated), held_out.take(~evaluated.has_learned(held_out))
    if len(fresh) < needed:
        cause = Words(
            f"only {len(fresh)} of the {len(held_out):,} held-out rows are new to it",
            f"検証用の {len(held_out):,} 行のうち、未学習の行が {len(fresh)} 行しかありません",
        )
        return cannot_tell(champion, cause, Words("run again with newer rows", "新しい行を加えて再実行するか"), force)
    verdict = _compare_on(job, challenger, champion, fresh, force)
    return replace(verdict, changes=biggest_changes(challenger, champion.model, fresh, job.gate.show_ids))


def _is_refresh(challenger: Model, champion: Model) -> bool:
    """Whether the challenger is the champion's own job, run again under a time split that has moved on."""
    ours, theirs = challenger.job, champion.job
    moving = {"rename", "read", *policy_of(challenger).moving_keys()}
    has_moved = ours.refits and ours.holdout_from != theirs.holdout_from
    return has_moved and ours.model_dump(exclude=moving) == theirs.model_dump(exclude=moving)


def _compare_on(job: Job, challenger: Model, champion: Champion, fresh: Table, force: str) -> Verdict:
    (name, losses), *others = challenger.versus(champion.model, fresh).items()
    clumps, is_refresh = (
        challenger.clumps(fresh),
        job.gate.tolerance is None and _is_refresh(challenger, champion.model),
    )
    widest = widest_tolerance(len(np.unique(clumps)), challenger.counts_errors)
    paired = compare(*losses, policy_of(challenger).clusters_in_time(fresh) if is_refresh else clumps)
    scale = challenger.tolerance_scale(paired.rival_loss)
    if is_refresh:
        test = refresh_within_tolerance(paired, challenger.naive_loss(fresh)(np.arange(len(fresh))), widest, scale)
    else:
        test = within_tolerance(paired, widest, job.gate.tolerance, scale)
    figures = _figures(name, paired, len(fresh))
    interval, tolerance = (f"{test.low:+.1%}", f"{test.high:+.1%}"), f"{test.tolerance:.1%}"
    figures = Words(
        f"{figures.en} new to both, 95% interval {' to '.join(interval)}, tolerance {tolerance}",
        f"両方が未学習の {figures.ja}、95% 区間 {'〜'.join(interval)}、許容幅 {tolerance}",
    )
    rival = Words(f"the champion, version {champion.version}", f"チャンピオン（バージョン {champion.version}）")
    if not test.passes and test.is_blunt:
        cause = Words(f"the rows are too few ({figures.en})", f"行数が足りません（{figures.ja}）")
        advice = Words("hold more out, widen `tolerance`", "検証用の行や `tolerance` を増やすか")
        return cannot_tell(champion, cause, advice, force)
    if not test.passes:
        how = Words("is", "劣っています") if test.low > 0 else Words("may be", "劣るおそれがあります")
        return Verdict(
            "refused",
            Words(f"it {how.en} worse than {rival.en} ({figures.en})", f"{rival.ja}より{how.ja}（{figures.ja}）"),
        )

    checks: list[tuple[str, str, tuple[Loss, Loss], Array]] = [
        (f"on {side}", "loss", pair, np.arange(len(fresh))) for side, pair in others
    ]
    checks += [(f"where {segment}", name, losses, rows) for segment, rows in _segments(job, fresh)]
    for where, measure, pair, rows in checks:
        part = compare(*pair, clumps, rows)
        if is_clearly_worse(part, test.tolerance * challenger.tolerance_scale(part.rival_loss), len(checks)):
            seen = _figures(measure, part, len(rows))
            why = Words(
                f"it is clearly worse than {rival.en}, {where} ({seen.en})",
                f"一部（{where}）で{rival.ja}より明らかに劣っています（{seen.ja}）",
            )
            return Verdict("refused", why)
    how = Words("is as good as", "と同等です")
    if test.high < 0:
        how = Words("beats", "より優れています")
    elif test.low > 0:
        how = Words("is within the tolerance, though slightly worse than", "よりわずかに劣りますが、許容幅の範囲内です")
    elif test.high > test.tolerance:
        how = Words(
            "has learned newer rows, and is not clearly worse than",
            "より新しい行を学習しており、明らかに劣る点はありません",
        )
    return Verdict("promoted", Words(f"it {how.en} {rival.en} ({figures.en})", f"{rival.ja}{how.ja}（{figures.ja}）"))


def _segments(job: Job, table: Table) -> Iterator[tuple[str, Array]]:
    """Each value of each listed column, or each quarter of a column of many numbers or dates."""
    for name in job.gate.segments:
        column, values = table[name], pl.Series("value", labels(table[name]), pl.String)
        amounts = column if column.dtype.is_temporal() else values.cast(pl.Float64, strict=False)
        if amounts.count() == values.count() and values.n_unique() > MOST_NUMBERS_AS_SEGMENTS:
            quarter = 4 * (amounts.rank("min") - 1) // amounts.count()
            ends = pl.DataFrame({"amount": amounts, "quarter": quarter}).select(
                value=pl.format(
                    "{} to {}", pl.col("amount").min().over("quarter"), pl.col("amount").max().over("quarter")
                )
            )
            values = ends["value"]
        grouped = values.to_frame().with_row_index().group_by("value", maintain_order=True).agg("index")
        for value, rows in grouped.filter(pl.col("index").list.len() >= FEWEST_SEGMENT_ROWS).iter_rows():
            yield f"{name} is {'empty' if value is None else repr(value[:60])}", np.array(rows)
