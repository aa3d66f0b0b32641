"""The first step: settle the job, and digest all that the cache cannot see for itself."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from modelyard.job import Job, Stage
from modelyard.job_file import load_job
from modelyard.kinds import kind_named
from modelyard.pipelines.in_process import with_input_models
from modelyard.registry.names import load_champion
from modelyard.registry.recording import library_versions
from modelyard.storage import code_digest, digest, file_digest


class Fingerprint(NamedTuple):
    """Only strings: an artifact from an uncached step would spoil every cache key after it."""

    digests: str
    for_split: str
    for_features: str
    for_training: str
    for_report: str
    for_refit: str
    """Empty when there is nothing to refit."""
    population: str
    run: str


def input_digests(job: Job) -> dict[str, str]:
    """Of each input's contents, and of the code with its libraries."""
    inputs = {
        key: model.digest if (model := job.model(key)) else file_digest(Path(path))
        for key, path in job.inputs().items()
    }
    return inputs | {"code": digest(code_digest() + json.dumps(library_versions()))}


def take_fingerprint(job_file: str, overrides: str) -> Fingerprint:
    started = time.time()
    given = with_input_models(load_job(job_file or None, json.loads(overrides)))
    digests = input_digests(given)
    champion = load_champion(given.name)
    job = kind_named(given.kind).trainer.settle(
        given, champion if champion and champion.job.kind == given.kind else None
    )
    settings = {stage: job.for_stage(stage).model_dump_json() for stage in Stage}
    fingerprint = digest(json.dumps(digests) + settings[Stage.TRAINING])
    run = {"job": job.model_dump_json(), "digests": digests | {"fingerprint": fingerprint}, "started": started}
    return Fingerprint(
        digests=json.dumps(digests),
        for_split=settings[Stage.SPLIT],
        for_features=settings[Stage.FEATURES],
        for_training=settings[Stage.TRAINING],
        for_report=settings[Stage.REPORT],
        for_refit=settings[Stage.TRAINING] if job.refits else "",
        population=job.inputs().get("population", ""),
        run=json.dumps(run),
    )
