"""Evaluate a quantity model on its held-out rows."""

from pathlib import Path

import numpy as np

from modelyard.components.learners.leaderboard import describe_training
from modelyard.components.thresholds.figures import Figures
from modelyard.components.thresholds.job import QuantityJob
from modelyard.components.thresholds.model import QuantityModel
from modelyard.components.thresholds.page import page
from modelyard.components.thresholds.ranges import likely_ranges
from modelyard.model import Evaluation
from modelyard.tables.handover import UNIT, load_table


def evaluate(job: QuantityJob, model: QuantityModel, rows: Path, features: Path, parts: list[Path]) -> Evaluation:
    held_out = load_table(rows, "holdout")
    chances = model.raw_answers(held_out)
    figures = Figures(
        job.thresholds,
        model.ranges.names,
        model.amounts(held_out),
        likely_ranges(chances),
        model.ranges.expected(chances),
        chances,
        np.array(model.task.naive),
        held_out[UNIT].to_numpy(),
    )
    training = describe_training(model, held_out, rows, features, parts, job.language)
    report = page(figures, job.name, job.target, job.language, training)
    return Evaluation(figures.metrics | training.metrics, report, training.tables, warnings=training.warnings)
