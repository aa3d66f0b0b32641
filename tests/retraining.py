"""The pipeline's own steps without KFP between them, for tests that need many runs."""

import functools
import json
import os
import tempfile
from pathlib import Path
from unittest import mock

from modelyard.components.learners.deadline import Deadline
from modelyard.job_file import job_from_json
from modelyard.kinds import kind_named
from modelyard.model import load_folder
from modelyard.pipelines import training_steps
from modelyard.pipelines.fingerprint import take_fingerprint
from modelyard.pipelines.in_process import train_on, with_index
from modelyard.registry import store
from modelyard.registry.gate.contenders import Candidate
from modelyard.registry.registering import register_and_gate
from modelyard.storage import home


def candidate(table, **settings):
    # Without deadlines a small budget still means little work, and a busy machine gives the same model.
    # A catalog's work does not shrink with its budget, so it takes only its fewest steps.
    with mock.patch.object(Deadline, "passed", settings["kind"] == "catalog"):
        return _candidate(table, settings)


def _candidate(table, settings):
    folder = Path(tempfile.mkdtemp(dir=".")).absolute()
    (table.write_parquet if hasattr(table, "write_parquet") else table.to_parquet)(folder / "data.parquet")
    first = take_fingerprint("", json.dumps({"name": "shoes", "data": str(folder / "data.parquet")} | settings))
    record, rows = json.loads(first.run), folder / "rows"
    job = job_from_json(record["job"])
    training_steps.split(first.for_split, first.digests, first.edits, rows)
    (model := train_on(training_steps.one_pass(job_from_json(first.for_training)), rows, folder)).save(
        folder / "evaluated"
    )
    evaluation = kind_named(job.kind).reporter.evaluate(
        job, model, rows, folder / "features", sorted(folder.glob("part-*"))
    )
    if first.for_refit:
        training_steps.refit(first.for_refit, rows, folder / "refitted")
    with_index(job, load_folder(folder / "refitted") if first.for_refit else model, folder).save(folder / "shipped")
    return Candidate(job, record["digests"], evaluation, folder / "evaluated", folder / "shipped", rows)


@functools.cache
def _empty_registry():
    """MLflow's migrations take seconds, so they are run once."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MODELYARD_HOME=folder), store.connected():
        return (home() / "mlflow.db").read_bytes()


def register(made):
    if not store.exists():
        home().mkdir(exist_ok=True)
        (home() / "mlflow.db").write_bytes(_empty_registry())
    with mock.patch.dict(os.environ):  # Logging a model points MLflow's variables at the store.
        return register_and_gate(made, 0)


def retrain(table, **settings):
    return register(candidate(table, **settings))
