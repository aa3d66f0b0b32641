"""Evaluate a linker on its held-out records."""

from pathlib import Path

import numpy as np

from modelyard.components.evaluation.comparison import compare
from modelyard.components.evaluation.page import render
from modelyard.components.features.rows import read_summary
from modelyard.components.linker.figures import LEVELS, Figures
from modelyard.components.linker.history import load_history
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.model import WRONG_LINK_COST, LinkerModel
from modelyard.components.linker.sources import sources
from modelyard.model import Evaluation
from modelyard.tables.columns import labels
from modelyard.tables.handover import load_table


def evaluate(job: LinkerJob, model: LinkerModel, rows: Path, features: Path, parts: list[Path]) -> Evaluation:
    held_out, summary = load_table(rows, "holdout"), read_summary(rows)
    truth = model.positions(labels(held_out[job.target]))
    # Not -1, which also stands for "no link".
    figures = Figures(model, model.link(held_out), np.where(truth < 0, -2, truth), sources(job, held_out))
    comparison = compare(model.loss(held_out), model.naive_loss(held_out), model.clumps(held_out))
    report = render(
        "modelyard.components.linker",
        job.language,
        title=job.name,
        job=job,
        figures=figures,
        levels=LEVELS,
        comparison=comparison,
        wrong_link_cost=WRONG_LINK_COST,
        labelled_differently=figures.labelled_differently(load_history(features)),
        training={"summary": summary, "notes": summary.notes(), "refits": job.refits},
    )
    work = {"work": comparison.loss, "naive_work": comparison.rival_loss, "gain_over_naive": comparison.gain}
    metrics = {name: value for name, value in figures.metrics.items() if value is not None}
    return Evaluation(metrics | work, report, {}, [name for name in figures.metrics if name not in metrics])
