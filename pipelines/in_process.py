"""A kind's training functions in a plain loop, with nothing recorded: for `fit`, and for the pipeline's refit."""

import os
import tempfile
from pathlib import Path
from typing import Any

from modelyard.job import Job
from modelyard.job_file import load_job
from modelyard.kinds import Kind, kind_named
from modelyard.model import Model
from modelyard.registry.names import is_saved, load
from modelyard.tables.parts import parts_of


def fit(job: str | os.PathLike[str] | None = None, /, **settings: Any) -> Model:
    """Train on all rows, in this process. Keywords override the job file, and tables may be given as frames."""
    given = with_input_models(load_job(job, settings))
    kind = kind_named(given.kind)
    return train_on_all_rows(kind.gate_policy.with_champion(kind.trainer.settle(given, None), None))


def with_input_models(job: Job) -> Job:
    """The job with each input that names a model loaded, since components cannot reach the registry."""
    references = {key: value for key, value in job.inputs().items() if key in job.MODEL_INPUTS and not job.holds(key)}
    return job.with_models(
        {key: load(value) for key, value in references.items() if is_saved(value) or not parts_of(value)}
    )


def train_on_all_rows(job: Job) -> Model:
    with tempfile.TemporaryDirectory(prefix="modelyard-") as scratch:
        kind, rows = kind_named(job.kind), Path(scratch) / "rows"
        kind.trainer.split(job, rows, hold_out=False)
        return with_index(job, train_on(job, rows, Path(scratch)), Path(scratch))


def with_index(job: Job, model: Model, scratch: Path) -> Model:
    kind, items = kind_named(job.kind), scratch / "items"
    if not kind.indexes:
        return model
    kind.indexer.list_items(job, items)
    return kind.indexer.build_index(model, items, _embedded(kind, items, scratch / "indexed"))


def _embedded(kind: Kind, listed: Path, folder: Path) -> list[Path]:
    shards = kind.indexer.shards(listed) if kind.indexes else {}
    for name, settings in shards.items():
        kind.indexer.embed(settings, listed, folder / name)
    return [folder / name for name in shards]


def train_on(job: Job, rows: Path, scratch: Path) -> Model:
    kind = kind_named(job.kind)
    features, pretrained = scratch / "features", scratch / "pretrained" if kind.pretrains else None
    kind.trainer.prepare(job, rows, features, *_embedded(kind, rows, scratch / "embedded"))
    if pretrained:
        kind.trainer.pretrain(job, features, pretrained)
    parts = []
    for number, settings in enumerate(kind.trainer.plan(job, features).values()):
        parts.append(scratch / f"part-{number}")
        kind.trainer.train_part(settings, features, pretrained, parts[-1])
    return kind.trainer.assemble(job, features, parts)
