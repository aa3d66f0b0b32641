"""Evaluate a linker on its held-out records."""

from pathlib import Path

import numpy as np
import polars as pl

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.leaks import LEAK_SHARE, LEAKS, MIN_ROWS, Leak
from modelyard.components.evaluation.page import render
from modelyard.components.features.rows import read_summary
from modelyard.components.linker.figures import LEVELS, Figures
from modelyard.components.linker.history import load_history
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.model import WRONG_LINK_COST, LinkerModel
from modelyard.components.linker.sources import OWN, marked, sources
from modelyard.model import Evaluation
from modelyard.tables.columns import labels
from modelyard.tables.handover import load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words


def evaluate(job: LinkerJob, model: LinkerModel, rows: Path, features: Path, parts: list[Path]) -> Evaluation:
    held_out, summary = load_table(rows, "holdout"), read_summary(rows)
    truth = model.positions(labels(held_out[job.target]))
    # Not -1, which also stands for "no link".
    figures = Figures(model, model.link(held_out), np.where(truth < 0, -2, truth), sources(job, held_out))
    comparison = compare(model.loss(held_out), model.naive_loss(held_out), model.clumps(held_out))
    leaks = _leaks(job, load_table(rows, "training"))
    warnings = [*(leak.warning for leak in leaks), *_warnings(job, model, figures, marked(held_out, OWN))]
    report = render(
        "modelyard.components.linker",
        job.language,
        title=job.name,
        job=job,
        figures=figures,
        levels=LEVELS,
        warnings=warnings,
        comparison=comparison,
        wrong_link_cost=WRONG_LINK_COST,
        labelled_differently=figures.labelled_differently(load_history(features)),
        training={"summary": summary, "notes": summary.notes(), "refits": job.refits},
    )
    work = {"work": comparison.loss, "naive_work": comparison.rival_loss, "gain_over_naive": comparison.gain}
    metrics = {name: value for name, value in figures.metrics.items() if value is not None}
    unmeasured, tables = [name for name in figures.metrics if name not in metrics], {}
    if leaks:
        tables[LEAKS] = [leak._asdict() for leak in leaks]
    return Evaluation(metrics | work, report, tables, unmeasured, warnings)


def _leaks(job: LinkerJob, training: Table) -> list[Leak]:
    """A category with one value for each master is the answer under another name."""
    leaks = []
    repeated = training.frame.filter(pl.len().over(training[job.target].name) > 1)
    for name in job.categories if len(repeated) >= MIN_ROWS else []:
        column, target = training[name].name, training[job.target].name
        pairs = repeated.group_by(column, target).len()
        shares = [
            pairs.group_by(side).agg(pl.col("len").max())["len"].sum() / len(repeated) for side in (column, target)
        ]
        if min(shares) >= LEAK_SHARE:
            leaks.append(Leak([name], float(min(shares))))
    return leaks


def _warnings(job: LinkerJob, model: LinkerModel, figures: Figures, own: Array) -> list[Words]:
    warnings = [model.promise.said] if model.promise.is_doubtful else []
    precision = figures.automatic(figures.missed).precision
    if precision is not None and precision < job.precision:
        found, target = f"{precision:.1%}", f"{job.precision:.1%}"
        warnings.append(
            Words(
                f"On the held-out records that were checked, precision is {found}, short of the target of {target}.",
                f"確認済みの検証用レコードでの適合率は {found} で、目標の {target} に届いていません。",
            )
        )
    if own.any():
        warnings.append(
            Words(
                f"{own.sum():,} held-out links may be the model's own, so they do not count towards its precision. "
                "If people checked them, say so in a `source` column.",
                f"検証用の {own.sum():,} 件はモデル自身による紐付けの可能性があるため、適合率の計算から除きました。"
                "人が確認済みであれば `source` 列で示してください。",
            )
        )
    return warnings
