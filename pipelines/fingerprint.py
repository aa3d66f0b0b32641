"""The first step: settle the job, and digest all that the cache cannot see for itself."""

import json
import time
from typing import NamedTuple

from modelyard.edits import as_json, in_force
from modelyard.extras import require
from modelyard.job import SECTIONS, Job, Stage
from modelyard.job_file import load_job
from modelyard.kinds import kind_named
from modelyard.pipelines.in_process import with_input_models
from modelyard.registry import store
from modelyard.registry.deployment import target_of
from modelyard.registry.edit_log import EditLog
from modelyard.registry.names import DamagedVersion, load_champion
from modelyard.registry.recording import library_versions
from modelyard.storage import code_digest, digest
from modelyard.tables.parts import table_digest
from modelyard.words import tell


class Fingerprint(NamedTuple):
    """Only strings: an artifact from an uncached step would spoil every cache key after it."""

    digests: str
    edits: str
    for_split: str
    for_features: str
    for_training: str
    for_report: str
    for_refit: str
    """Empty when there is nothing to refit."""
    for_index: str
    index_digest: str
    population: str
    deploys: str
    run: str


def input_digests(job: Job) -> dict[str, str]:
    """Of each input's contents, and of the code with its libraries."""
    kind = kind_named(job.kind)
    inputs = {
        key: model.digest if (model := job.model(key)) else table_digest(location)
        for key, location in job.inputs().items()
    }
    inputs |= kind.indexer.digests(job) if kind.indexes else {}
    return inputs | {"code": digest(code_digest() + json.dumps(library_versions(job)))}


def settled(given: Job) -> Job:
    """The job, checked as far as it can be without training, with what it leaves open filled in."""
    if given.deploy:
        require("vertex")
        target_of(given.name, given.deploy.on, given.cloud, given.deploy)
    try:
        champion = load_champion(given.name)
    except DamagedVersion as error:  # Running its job again is how it is repaired.
        tell(f"Nothing is inherited from the champion. {error.place}: {error.cause}")
        champion = None
    champion = champion if champion and champion.job.kind == given.kind else None
    job = kind_named(given.kind).trainer.settle(with_input_models(given), champion)
    if isinstance(job.holdout, str):
        job.table("holdout").require(job.gate.segments)
    return job


def take_fingerprint(job_file: str, overrides: str) -> Fingerprint:
    started = time.time()
    store.refuse_fresh_runner()
    job = settled(load_job(job_file or None, json.loads(overrides)))
    log = EditLog(job.name).read() if store.exists() else []
    edits = in_force(log)
    digests, settings = input_digests(job), {stage: job.for_stage(stage).model_dump_json() for stage in Stage}
    trained_from = {
        key: value
        for key, value in digests.items()
        if key.split(".")[0] in job.for_stage(Stage.SPLIT).inputs() or key == "code"
    }
    if edits:
        digests["edits"] = digest(as_json(edits))
    learns_edits = bool(edits) and job.LEARNS_FROM_EDITS
    # Without the code, so that a model that was taken down is still known after an upgrade.
    training = digest(
        json.dumps(trained_from | {"code": "", "edits": learns_edits and digests["edits"]}) + settings[Stage.TRAINING]
    )
    digests |= {"training": training, "fingerprint": digest(json.dumps(digests) + training)}
    run = {"job": job.model_dump_json(), "digests": digests, "started": started}
    return Fingerprint(
        digests=json.dumps(trained_from),
        edits=json.dumps([job.name, digests["edits"], len(log)]) if learns_edits else "",
        for_split=settings[Stage.SPLIT],
        for_features=settings[Stage.FEATURES],
        for_training=settings[Stage.TRAINING],
        for_report=settings[Stage.REPORT],
        for_refit=settings[Stage.TRAINING] if job.refits else "",
        for_index=job.model_dump_json(exclude={"name", "language", "seed", "time_budget", *SECTIONS}),
        index_digest=digest(
            json.dumps([value for key, value in digests.items() if key not in ("training", "fingerprint", "edits")])
        ),
        population=job.inputs().get("population", ""),
        deploys="yes" if job.deploy else "",
        run=json.dumps(run),
    )
