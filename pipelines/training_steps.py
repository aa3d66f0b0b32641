"""What each training step does: a kind's function, between strings and folders."""

import json
import tempfile
from pathlib import Path
from typing import Any

from modelyard.components.features.rows import ALL_ROWS
from modelyard.edits import in_force
from modelyard.errors import UserError
from modelyard.job import Job
from modelyard.job_file import job_from_json
from modelyard.kinds import Trainer, kind_named
from modelyard.model import Evaluation, load_folder
from modelyard.model_format import is_model_folder
from modelyard.pipelines import step_names
from modelyard.pipelines.in_process import train_on, with_input_models
from modelyard.pipelines.status import announce, fan_out, step
from modelyard.words import silenced


def at(artifact: Any) -> Path:
    """Where a KFP artifact lies on this step's disk."""
    return Path(artifact.path)


def _opened(settings: str) -> tuple[Job, Trainer]:
    job = job_from_json(settings)
    return job, kind_named(job.kind).trainer


def split(settings: str, digests: str, edits: str, rows: Path) -> None:
    # Imported here, since the other steps have no need of the registry.
    from modelyard.pipelines.fingerprint import champion_for, input_digests
    from modelyard.registry.edit_log import EditLog

    with step(step_names.SPLIT):
        job, trainer = _opened(settings)
        job = with_input_models(job)
        if edits:  # The log only grows, so its first entries are what the fingerprint saw.
            name, _, count = json.loads(edits)
            job = job.with_edits(in_force(EditLog(name).read()[:count] if count else []))
            job = kind_named(job.kind).gate_policy.with_champion(job, champion_for(job, name))
        trainer.split(job, rows, hold_out=True)
        if job.refits:
            with silenced():
                trainer.split(job, rows / ALL_ROWS, hold_out=False)
        if input_digests(job) != json.loads(digests):  # Otherwise the cache would hold new rows under the old key.
            raise UserError(job.data, "An input changed while the job was running.", "Run the job again.")


def plan_shards(kind: str, step_name: str, listed: Path) -> list[str]:
    return fan_out(step_name, kind, kind_named(kind).indexer.shards(listed))


def embed(shard: str, listed: Path, embedded: Path) -> None:
    order = json.loads(shard)
    with step(order["step"]):
        kind_named(order["kind"]).indexer.embed(order["settings"], listed, embedded)


def list_items(settings: str, items: Path) -> None:
    with step(step_names.LIST_ITEMS):
        job = job_from_json(settings)
        kind_named(job.kind).indexer.list_items(job, items)


def build_index(model: Path, refitted: Path, items: Path, embedded: list[Path], indexed: Path) -> None:
    with step(step_names.INDEX):
        trained = load_folder(refitted if is_model_folder(refitted) else model)
        kind_named(trained.job.kind).indexer.build_index(trained, items, embedded).save(indexed)


def build_features(settings: str, rows: Path, features: Path, embedded: list[Path]) -> None:
    with step(step_names.FEATURES):
        job, trainer = _opened(settings)
        trainer.prepare(job, rows, features, *embedded)


def pretrain(settings: str, features: Path, pretrained: Path) -> None:
    with step(step_names.PRETRAIN):
        job, trainer = _opened(settings)
        trainer.pretrain(one_pass(job), features, pretrained)


def one_pass(job: Job) -> Job:
    """A time split trains twice, and the budget covers both."""
    return job.replacing(time_budget=job.time_budget / 2) if job.refits and job.time_budget else job


def plan(settings: str, features: Path) -> list[str]:
    with step(step_names.PLAN):
        job, trainer = _opened(settings)
        return fan_out(kind_named(job.kind).training_step, job.kind, trainer.plan(one_pass(job), features))


def train_part(part: str, features: Path, pretrained: Path | None, trained: Path) -> None:
    order = json.loads(part)
    with step(order["step"]):
        kind_named(order["kind"]).trainer.train_part(order["settings"], features, pretrained, trained)


def assemble(settings: str, parts: list[str], features: Path, trained: list[Path], model: Path) -> None:
    announce(parts)
    with step(step_names.ASSEMBLE):
        job, trainer = _opened(settings)
        trainer.assemble(one_pass(job), features, trained).save(model)


def evaluate(
    settings: str, parts: list[str], model: Path, rows: Path, features: Path, trained: list[Path], evaluation: Path
) -> Evaluation:
    announce(parts)
    with step(step_names.EVALUATE):
        job = job_from_json(settings)
        found = kind_named(job.kind).reporter.evaluate(job, load_folder(model), rows, features, trained)
        evaluation.write_text(json.dumps(found))
        return found


def refit(settings: str, rows: Path, refitted: Path) -> None:
    """After a time split, train again with the latest rows in, so that what ships knows last week."""
    with step(step_names.REFIT), silenced(), tempfile.TemporaryDirectory() as scratch:
        train_on(one_pass(job_from_json(settings)), rows / ALL_ROWS, Path(scratch)).save(refitted)
