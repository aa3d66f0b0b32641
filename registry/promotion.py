"""Register a run's model, put it through the gate, and move the aliases."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelyard.job import Job
from modelyard.model import Evaluation, load_folder
from modelyard.registry import store
from modelyard.registry.gate import Verdict, judge
from modelyard.registry.names import aliases, load_version
from modelyard.registry.recording import find_version, record_run, register_version
from modelyard.tables.handover import load_table

if TYPE_CHECKING:
    from mlflow import MlflowClient


class Candidate(NamedTuple):
    job: Job
    digests: dict[str, str]
    """Of each input, of the code, and under "fingerprint" of all that makes the model."""
    evaluation: Evaluation
    evaluated: Path
    """The model that never saw the held-out rows."""
    shipped: Path
    """The same or, after a time split, its refit on all rows."""
    rows: Path


class Outcome(NamedTuple):
    version: int
    promoted: bool
    reason: str
    run_id: str


def register_and_gate(candidate: Candidate, started: float) -> Outcome:
    name, fingerprint = candidate.job.name, candidate.digests["fingerprint"]
    with store.connected() as client, store.lock(f"model-{name}"):
        run_id = record_run(client, candidate.job, candidate.digests, candidate.evaluation, started)
        status = "FAILED"
        try:
            reused = find_version(client, name, fingerprint)
            version = reused or register_version(client, run_id, candidate.job, candidate.shipped, fingerprint)
            promoted, reason = _gate(client, candidate, version)
            tags = {"version": version, "promoted": str(promoted).lower(), "mlflow.note.content": reason}
            for key, value in tags.items():
                client.set_tag(run_id, key, value)
            client.update_run(run_id, name=f"{name} v{version}{' (rerun)' if reused else ''}")
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
    return Outcome(int(version), promoted, reason, run_id)


def _gate(client: "MlflowClient", candidate: Candidate, version: str) -> Verdict:
    name = candidate.job.name
    before = aliases(client, name)
    champion_version = before.get(store.CHAMPION)
    if champion_version == version:
        return Verdict(True, "It is already the champion: the data, the training settings and the code are unchanged.")
    champion = load_version(client, name, champion_version) if champion_version else None
    verdict = judge(load_folder(candidate.evaluated), champion, champion_version, load_table(candidate.rows, "holdout"))
    client.update_model_version(name, version, verdict.reason)
    client.set_registered_model_alias(name, store.CHAMPION if verdict.promoted else store.CHALLENGER, version)
    if verdict.promoted and before.get(store.CHALLENGER) == version:
        client.delete_registered_model_alias(name, store.CHALLENGER)
    return verdict
