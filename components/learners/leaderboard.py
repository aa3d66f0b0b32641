"""The part of a report that tells how a table model was made."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from modelyard.components.evaluation.leaks import LEAKS, Leak, model_leak
from modelyard.components.features.fitting import ColumnPlan
from modelyard.components.features.population import Difference, differences
from modelyard.components.features.rows import Summary, read_summary
from modelyard.components.learners.baseline import BASELINE_ROWS, plain_baseline
from modelyard.components.learners.dataset import Dataset
from modelyard.components.learners.ensemble import Blend, Ensemble
from modelyard.components.learners.member import Trained, load_parts
from modelyard.components.learners.model import TableModel
from modelyard.components.learners.task import METRICS
from modelyard.components.learners.training import Findings
from modelyard.tables.handover import has_table, load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Language, Words

LATENCY_CALLS = 15
LEAK_SAMPLE = 5000


class Entry(NamedTuple):
    name: Words
    held_out_loss: float
    out_of_fold_loss: float | None
    weight: float
    fit_seconds: float
    latency_ms: float


class Training(NamedTuple):
    summary: Summary
    refits: bool
    notes: list[Words]
    leaks: list[Leak]
    warnings: list[Words]
    plan: list[ColumnPlan]
    importance: list[tuple[str, float]]
    differences: list[Difference]
    loss_name: str
    leaderboard: list[Entry]
    trials: list[dict[str, Any]]

    @property
    def tables(self) -> dict[str, list[dict[str, Any]]]:
        tables = {
            "leaderboard": [entry._asdict() | {"name": entry.name.en} for entry in self.leaderboard],
            "importance": [{"column": column, "share": share} for column, share in self.importance],
            "trials": self.trials,
            LEAKS: [leak._asdict() for leak in self.leaks],
        }
        return {name: rows for name, rows in tables.items() if rows}

    @property
    def metrics(self) -> dict[str, float]:
        return {
            "baseline_loss": self.leaderboard[-1].held_out_loss,
            "fit_seconds": self.leaderboard[0].fit_seconds,
            "training_rows": self.summary.training,
            "held_out_rows": self.summary.held_out,
            "unlabelled_rows": self.summary.unlabelled,
        }


def describe_training(
    model: TableModel, held_out: Table, rows: Path, features: Path, parts: list[Path], language: Language
) -> Training:
    findings = Findings.model_validate_json((features / "findings.json").read_bytes())
    compared = [load_table(rows, name) for name in ("training", "population")] if has_table(rows, "population") else []
    metric, leaks = METRICS[model.task.metric], findings.leaks or _leaks_in_model(model, held_out)
    return Training(
        read_summary(rows),
        model.job.refits,
        findings.notes,
        leaks,
        [*(leak.warning for leak in leaks), *findings.warnings],
        findings.plan,
        list(model.importance.items()),
        differences(model.encoder.encodings, *compared) if compared else [],
        Words(model.task.loss_name, model.task.loss_name.replace(metric.name, metric.name_ja)).spoken(language),
        _leaderboard(model, held_out, Dataset.load(features), parts),
        [trial for part, _ in load_parts(parts) for trial in part.trials],
    )


def _leaks_in_model(model: TableModel, held_out: Table) -> list[Leak]:
    sample, task = held_out.sample(LEAK_SAMPLE), model.task
    leak = model_leak(model.raw_answers(sample), task.truth(model.labels(sample)), task.shape, model.importance)
    return [leak] if leak else []


def _leaderboard(model: TableModel, held_out: Table, dataset: Dataset, parts: list[Path]) -> list[Entry]:
    """The blend, its members from best to worst, and the baseline."""
    task, loaded = model.task, load_parts(parts)
    matrix, labels = model.encoder.encode(held_out), model.labels(held_out)
    validated = dataset.labels[dataset.folds < loaded[0][0].recipe.validated]
    weights = {member.name: member.weight for member in model.blend.members}

    def entry(name: Words, ensemble: Ensemble, out_of_fold: Array | None, weight: float, seconds: float) -> Entry:
        own_loss = None if out_of_fold is None else task.loss(out_of_fold, validated)
        return Entry(name, task.loss(ensemble(matrix), labels), own_loss, weight, seconds, _latency(ensemble, matrix))

    def alone(trained: Trained) -> Ensemble:
        return Ensemble(Blend(task=task, members=[trained.member]), {trained.member.file: trained.graph})

    members = [
        entry(part.recipe.title, alone(trained), trained.out_of_fold, weights.get(part.member.name, 0), part.seconds)
        for part, trained in loaded
    ]
    mixed = np.asarray(sum(weights.get(part.member.name, 0) * trained.out_of_fold for part, trained in loaded))
    seconds = sum(member.fit_seconds for member in members)
    blend = entry(
        Words("The blend", "組み合わせ（採用モデル）"), model.ensemble, model.blend.calibrated(mixed), 1, seconds
    )
    start, baseline = time.perf_counter(), plain_baseline(dataset)
    seconds = time.perf_counter() - start
    title = Words("Baseline: plain LightGBM", "基準: 既定設定の LightGBM")
    if task.shape == "ordinal":
        title = Words("Baseline: one plain booster a threshold", "基準: しきい値ごとの既定設定の LightGBM")
    if len(dataset.labels) > BASELINE_ROWS:
        title = Words(f"{title.en}, on {BASELINE_ROWS:,} rows", f"{title.ja}（{BASELINE_ROWS:,} 行で学習）")
    return [blend, *sorted(members, key=lambda one: one.held_out_loss), entry(title, alone(baseline), None, 0, seconds)]


def _latency(ensemble: Ensemble, matrix: Array) -> float:
    def once() -> float:
        start = time.perf_counter()
        ensemble(matrix[:1])
        return time.perf_counter() - start

    return 1e3 * float(np.median([once() for _ in range(LATENCY_CALLS)]))
