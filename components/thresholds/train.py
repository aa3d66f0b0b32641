"""Train a quantity job, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

import dataclasses
from pathlib import Path

import numpy as np

from modelyard.components.features.rows import split_rows, write_rows
from modelyard.components.learners import planning, training
from modelyard.components.learners.dataset import Dataset, Outline
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.member import train_part
from modelyard.components.learners.task import Task
from modelyard.components.thresholds import members, pretraining
from modelyard.components.thresholds.amounts import amounts_of
from modelyard.components.thresholds.job import QuantityJob
from modelyard.components.thresholds.model import RANGES, QuantityModel
from modelyard.components.thresholds.ranges import Ranges, range_indexes
from modelyard.components.thresholds.settling import settle
from modelyard.errors import UserError
from modelyard.job import Stage
from modelyard.tables.handover import load_table
from modelyard.tables.table import Array, Table

__all__ = ["assemble", "plan", "prepare", "pretrain", "settle", "split", "train_part"]

PRETRAINING_SHARE = 0.3


def split(job: QuantityJob, rows: Path, *, hold_out: bool) -> None:
    def labelled(table: Table) -> Array:
        return ~np.isnan(amounts_of(job, table).values)

    divided = pretraining.without_taught_rows(job, split_rows(job, labelled, hold_out=hold_out))
    rows.mkdir(parents=True, exist_ok=True)
    count = pretraining.save_sources(job, divided, rows, hold_out=hold_out)
    write_rows(job, divided, int((~labelled(job.table("data"))).sum()), rows, hold_out=hold_out, pretraining=count)
    if job.pretrain and not count:
        cause = "Too few of its rows are left once those of the job's own rows and groups are taken out."
        raise job.error("pretrain", cause, "Name a larger table, with the job's `id` or `group` column in it.")


def prepare(job: QuantityJob, rows: Path, features: Path) -> None:
    table = load_table(rows, "training")
    amounts = amounts_of(job, table)
    labels = range_indexes(amounts.values, job.cuts)
    task = Task.of("ordinal", len(job.cuts), "brier", labels)
    prepared = training.prepare(job, rows, table, task, labels, amounts.values)
    other_labels = pretraining.auxiliary_labels(job, table)
    pretraining_matrix, pretraining_labels, taught = pretraining.load_sources(rows, prepared.encoder)
    counts = {"other_labels": other_labels.shape[1], "pretraining_rows": len(pretraining_matrix)}
    counts["pretraining_saw_rows"] = pretraining.teacher_saw_training_rows(rows)
    dataset = dataclasses.replace(
        prepared.dataset,
        outline=prepared.dataset.outline.model_copy(update=counts),
        other_labels=other_labels,
        pretraining_matrix=pretraining_matrix,
        pretraining_labels=pretraining_labels,
    )
    files = {RANGES: Ranges.of(amounts, job.thresholds).model_dump_json().encode()}
    prepared._replace(dataset=dataset, learned=prepared.learned + taught).save(features, files)


def _pretrains(job: QuantityJob, outline: Outline) -> bool:
    return outline.pretraining_rows > 0 and (not job.members or "finetuned" in job.members)


def pretrain(job: QuantityJob, features: Path, pretrained: Path) -> None:
    pretrained.mkdir(parents=True, exist_ok=True)
    outline = Outline.load(features)
    if _pretrains(job, outline):
        from modelyard.components.learners import nets

        recipe = members.fine_tuned(outline.model_copy(update={"rows": outline.pretraining_rows}), effort=0)
        recipe.seed, recipe.copies = job.seed, 3
        deadline = Deadline.after(job.time_budget and job.time_budget * PRETRAINING_SHARE * 0.7)
        nets.pretrain(recipe, Dataset.load(features), pretrained, deadline)


def plan(job: QuantityJob, features: Path) -> dict[str, str]:
    outline = Outline.load(features)
    pretrains = _pretrains(job, outline)
    if "finetuned" in job.members and not pretrains:
        fix = "Name a `pretrain` table or model, or add rows that have `auxiliary` labels but no target."
        raise UserError("the job (`members`)", "A fine-tuned net has nothing to be pretrained on.", fix)
    budget = job.time_budget and job.time_budget * (1 - PRETRAINING_SHARE * pretrains)
    insisted = [*job.members, *(["finetuned"] if pretrains else [])]
    allowance = planning.Allowance(budget, *members.by_default(outline), job.seed, job.members, insisted)
    return {recipe.name: recipe.model_dump_json() for recipe in planning.plan(members.menu, outline, allowance)}


def assemble(job: QuantityJob, features: Path, parts: list[Path]) -> QuantityModel:
    return QuantityModel(job.for_stage(Stage.TRAINING), training.assemble(job, features, parts))
