"""The first step: settle the job, and digest all that the cache cannot see for itself."""

import json
import time
from typing import NamedTuple

from modelyard.edits import as_json, in_force
from modelyard.extras import require
from modelyard.job import SECTIONS, Job, Stage
from modelyard.job_file import load_job
from modelyard.kinds import kind_named
from modelyard.model import Model
from modelyard.pipelines.in_process import with_input_models
from modelyard.registry import store
from modelyard.registry.deployment import target_of
from modelyard.registry.edit_log import EditLog
from modelyard.registry.names import DamagedVersion, champion_tags, load_champion
from modelyard.registry.recording import library_versions
from modelyard.storage import code_digest, digest
from modelyard.tables.parts import table_digest
from modelyard.words import tell

FROM_CHAMPION = "data.from_champion"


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
    if from_champion := kind.gate_policy.champion_digest(job):
        inputs[FROM_CHAMPION] = from_champion
    return inputs | {"code": digest(code_digest() + json.dumps(library_versions(job)))}


def champion_for(job: Job, name: str) -> Model | None:
    try:
        champion = load_champion(name)
    except DamagedVersion as error:  # Running its job again is how it is repaired.
        tell(f"Nothing is inherited from the champion. {error.place}: {error.cause}")
        return None
    return champion if champion and champion.job.kind == job.kind else None


def settled(given: Job) -> Job:
    """The job, checked as far as it can be without training, with what it leaves open filled in."""
    return _settled(given)[0]


def _settled(given: Job) -> tuple[Job, Model | None]:
    if given.deploy:
        require("vertex")
        target_of(given.name, given.deploy.on, given.cloud, given.deploy)
    kind, champion = kind_named(given.kind), champion_for(given, given.name)
    job = kind.trainer.settle(with_input_models(_with_champions_names(given, champion)), champion)
    if isinstance(job.holdout, str):
        job.table("holdout").require(job.gate.segments)
    for name in job.gate.accept_leaks:
        job.header(job.table("data"), "gate", name)
    return kind.gate_policy.with_champion(job, champion), champion


def _with_champions_names(job: Job, champion: Model | None) -> Job:
    """Whichever way round `rename` is written, a column keeps the name that the champion and its callers know."""
    if champion is None:
        return job
    old = champion.job
    known = {*champion.columns, old.id, old.group, old.time, old.answer_column}
    pairs = ((new, own) if own in known or new not in known else (own, new) for new, own in job.rename.items())
    return job.replacing(rename=dict(pairs))


def _training_digest(job: Job, trained_from: dict[str, str]) -> str:
    """It leaves the code out, so that a model that was taken down is still known after an upgrade."""
    return digest(json.dumps(trained_from | {"code": ""}) + job.for_stage(Stage.TRAINING).model_dump_json())


def _as_champion_was_trained(job: Job, champion: Model | None, trained_from: dict[str, str]) -> Job:
    """The champion's own job inherits what it inherited then, so that running it again trains nothing."""
    inherited = kind_named(job.kind).gate_policy.INHERITED
    if champion is None or not inherited:
        return job
    as_before = job.replacing(**{key: getattr(champion.job, key) for key in inherited})
    is_unchanged = _training_digest(as_before, trained_from) == champion_tags(job.name).get(store.TRAINING_TAG)
    return as_before if is_unchanged else job


def take_fingerprint(job_file: str, overrides: str) -> Fingerprint:
    started = time.time()
    store.refuse_fresh_runner()
    job, champion = _settled(load_job(job_file or None, json.loads(overrides)))
    log = EditLog(job.name).read() if store.exists() else []
    edits, digests = in_force(log), input_digests(job)
    trained_from = {
        key: value
        for key, value in digests.items()
        if key.split(".")[0] in job.for_stage(Stage.SPLIT).inputs() or key == "code"
    }
    if edits:
        digests["edits"] = digest(as_json(edits))
    learned_edits = digests["edits"] if edits and job.LEARNS_FROM_EDITS else ""
    job = _as_champion_was_trained(job, champion, trained_from | {"edits": learned_edits})
    training = _training_digest(job, trained_from | {"edits": learned_edits})
    digests |= {"training": training, "fingerprint": digest(json.dumps(digests) + training)}
    settings = {stage: job.for_stage(stage).model_dump_json() for stage in Stage}
    run = {"job": job.model_dump_json(), "digests": digests, "started": started}
    reads_registry = learned_edits or FROM_CHAMPION in digests
    return Fingerprint(
        digests=json.dumps(trained_from),
        edits=json.dumps([job.name, learned_edits, len(log)]) if reads_registry else "",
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
