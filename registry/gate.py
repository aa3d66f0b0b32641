"""Should this version become champion? The same steps judge every kind."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from modelyard.components.evaluation.comparison import Comparison, compare
from modelyard.components.features.splits import MIN_FRESH_ROWS
from modelyard.errors import UserError, suggestion
from modelyard.job import Job
from modelyard.model import Loss, Model
from modelyard.registry.changes import biggest_changes
from modelyard.registry.tolerance import is_clearly_worse, widest_tolerance, within_tolerance
from modelyard.registry.verdict import Verdict
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table
from modelyard.words import Words

FEWEST_SEGMENT_ROWS, MOST_NUMBERS_AS_SEGMENTS = 20, 20
FORCE = Words("overrule the gate with `modelyard promote --force`", "`modelyard promote --force` で昇格させてください")


class Champion(NamedTuple):
    version: str
    model: Model


def check_limits(job: Job, metrics: Collection[str]) -> None:
    for name in (*job.gate.at_least, *job.gate.at_most):
        if name not in metrics:
            raise job.error("gate", f"This run has no metric {name!r}.", suggestion(name, metrics))


def broken_limit(job: Job, metrics: dict[str, float]) -> Verdict | None:
    if lacking := next((name for name in (*job.gate.at_least, *job.gate.at_most) if name not in metrics), None):
        why = Words(f"{lacking}, which the job limits, could not be measured", f"制限のある {lacking} を測定できません")
        return Verdict("refused", why)
    floor, ceiling = Words("under the floor", "下限"), Words("over the ceiling", "上限")
    under = [(name, limit, floor) for name, limit in job.gate.at_least.items() if metrics[name] < limit]
    over = [(name, limit, ceiling) for name, limit in job.gate.at_most.items() if metrics[name] > limit]
    for name, limit, side in under + over:
        value = f"{metrics[name]:.4g}"
        return Verdict(
            "refused",
            Words(
                f"{name} is {value}, {side.en} of {limit:g}",
                f"{name} が {value} で、{side.ja} {limit:g} を満たしません",
            ),
        )
    return None


def judge(job: Job, challenger: Model, champion: Champion | None, held_out: Table) -> Verdict:
    if objection := challenger.objection(held_out):
        return Verdict("refused", objection)
    if champion is None:
        return _judge_first(challenger, held_out)
    if difference := challenger.differs_from(champion.model):
        advice = Words("train it under a new `name`", "別の `name` で学習するか")
        return _cannot_tell(champion, Words(difference, f"予測する内容が異なります（{difference}）"), advice)
    try:
        fresh = held_out.take(~champion.model.has_learned(held_out))
        if len(fresh) < min(MIN_FRESH_ROWS, len(held_out)):
            cause = Words(
                f"only {len(fresh)} of the {len(held_out):,} held-out rows are new to it",
                f"検証用の {len(held_out):,} 行のうち、未学習の行が {len(fresh)} 行しかありません",
            )
            return _cannot_tell(champion, cause, Words("run again with newer rows", "新しい行を加えて再実行するか"))
        verdict = _judge_against(job, challenger, champion, fresh)
        return replace(verdict, changes=biggest_changes(challenger, champion.model, fresh))
    except UserError as error:
        said = error.cause.rstrip(".")
        cause = Words(f"it fails on this data ({said})", f"チャンピオンがこのデータを読めません（{said}）")
        return _cannot_tell(champion, cause, Words("restore what it needs", "必要な列を戻すか"))


def _cannot_tell(champion: Champion, cause: Words, advice: Words) -> Verdict:
    return Verdict(
        "cannot tell",
        Words(
            f"it cannot be compared with the champion, version {champion.version}, because {cause.en}; "
            f"{advice.en}, or {FORCE.en}",
            f"チャンピオン（バージョン {champion.version}）と比較できません。{cause.ja}。{advice.ja}、{FORCE.ja}",
        ),
    )


def _figures(name: str, paired: Comparison, rows: int) -> Words:
    ours, theirs = f"{paired.loss:.4g}", f"{paired.rival_loss:.4g}"
    return Words(f"{name} {ours} against {theirs} on {rows:,} rows", f"{rows:,} 行での {name} は {ours} 対 {theirs}")


def _judge_first(challenger: Model, held_out: Table) -> Verdict:
    paired = compare(challenger.loss(held_out), challenger.naive_loss(held_out), challenger.clumps(held_out))
    if paired.clearly_better:
        passes, how = True, Words("beats", "上回っています")
    elif challenger.must_beat_naive:
        passes, how = False, Words(f"does not {'clearly ' * paired.better}beat", "明確には上回っていません")
    else:
        passes = not paired.clearly_worse
        how = Words("matches", "下回っていません") if passes else Words("is worse than", "下回っています")
    figures = _figures(challenger.loss_name, paired, len(held_out))
    why = Words(
        f"there was no champion, {'and' if passes else 'but'} it {how.en} {challenger.naive_name} ({figures.en})",
        f"チャンピオンは未登録で、このモデルは比較の基準を{how.ja}（{figures.ja}）",
    )
    return Verdict("promoted" if passes else "refused", why)


def _judge_against(job: Job, challenger: Model, champion: Champion, fresh: Table) -> Verdict:
    (name, losses), *others = challenger.versus(champion.model, fresh).items()
    clumps = challenger.clumps(fresh)
    paired = compare(*losses, clumps)
    widest = widest_tolerance(len(np.unique(clumps)), challenger.counts_errors)
    test = within_tolerance(paired, widest, job.gate.tolerance, challenger.tolerance_scale(paired.rival_loss))
    figures = _figures(name, paired, len(fresh))
    interval, tolerance = (f"{test.low:+.1%}", f"{test.high:+.1%}"), f"{test.tolerance:.1%}"
    figures = Words(
        f"{figures.en} new to both, 95% interval {' to '.join(interval)}, tolerance {tolerance}",
        f"両方が未学習の {figures.ja}、95% 区間 {'〜'.join(interval)}、許容幅 {tolerance}",
    )
    rival = Words(f"the champion, version {champion.version}", f"チャンピオン（バージョン {champion.version}）")
    if not test.passes and test.is_blunt:
        cause = Words(f"the rows are too few ({figures.en})", f"行数が足りません（{figures.ja}）")
        return _cannot_tell(
            champion, cause, Words("hold more out, widen `tolerance`", "検証用の行や `tolerance` を増やすか")
        )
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
    how = Words("beats", "より優れています") if test.high < 0 else Words("is as good as", "と同等です")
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
