"""Check a quantity job against its data, and fill in what it leaves open."""

import numpy as np

from modelyard.components.features.settling import (
    refuse_infinite_target,
    refuse_total_row,
    settle_columns,
    settle_rows,
    target_spelling,
)
from modelyard.components.thresholds import pretraining
from modelyard.components.thresholds.amounts import amounts_of
from modelyard.components.thresholds.job import QuantityJob
from modelyard.components.thresholds.model import QuantityModel
from modelyard.components.thresholds.ranges import check_thresholds, propose_thresholds
from modelyard.words import tell


def settle(job: QuantityJob, champion: QuantityModel | None) -> QuantityJob:
    before = champion.job if champion else None
    job = settle_columns(job, before)
    job = job.replacing(types=job.types | {job.target: target_spelling(job, before)})
    refuse_infinite_target(job)
    amounts = amounts_of(job, job.table("data"))
    job = settle_rows(job, ~np.isnan(amounts.values), champion)
    refuse_total_row(job, amounts.values)
    if not job.thresholds:
        inherits = before is not None and before.target == job.target
        job = job.replacing(thresholds=before.thresholds if before and inherits else propose_thresholds(amounts))
        tell(f"Thresholds, {'as the champion has them' if inherits else 'from the data'}: {', '.join(job.thresholds)}.")
    check_thresholds(job, amounts)
    if "multitask" in job.members and not pretraining.auxiliary_labels(job, job.table("data")).shape[1]:
        raise job.error("members", "A multi-task net needs other labels.", "Name their columns under `auxiliary`.")
    if job.pretrain:
        pretraining.check_pretrain(job)
    return job
