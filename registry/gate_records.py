"""What a version's run keeps for later gates, apart from the model that is deployed."""

import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.model import Model, load_folder
from modelyard.registry import store
from modelyard.registry.gate.contenders import Candidate, Champion, policy_of
from modelyard.registry.names import load_version

if TYPE_CHECKING:
    from mlflow import MlflowClient

FOLDER, ROW_HASHES, EVALUATED = "gate", "row_hashes.npz", "evaluated"


def save_gate_records(client: "MlflowClient", run_id: str, candidate: Candidate) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        hashes = policy_of(candidate.shipped).row_hashes(candidate.table)
        (Path(scratch) / ROW_HASHES).write_bytes(hashes.to_bytes())
        if candidate.job.refits:
            candidate.evaluated.save(Path(scratch) / EVALUATED)
        client.log_artifacts(run_id, scratch, FOLDER)


def load_rival(client: "MlflowClient", name: str, version: int) -> Champion:
    model = load_version(client, name, str(version))
    run_id = client.get_model_version(name, str(version)).run_id or ""
    kept: set[str] = set()
    with store.unless_it_is_gone():  # The run may have been purged. The gate then makes the checks that it can.
        kept = {Path(artifact.path).name for artifact in client.list_artifacts(run_id, FOLDER)} if run_id else set()
    hashes = None
    if ROW_HASHES in kept:
        with tempfile.TemporaryDirectory() as scratch:
            path = client.download_artifacts(run_id, f"{FOLDER}/{ROW_HASHES}", scratch)
            hashes = RowHashes.from_bytes(Path(path).read_bytes())
    return Champion(version, model, hashes, partial(_load_evaluated, client, run_id if EVALUATED in kept else None))


def _load_evaluated(client: "MlflowClient", run_id: str | None) -> Model | None:
    if run_id is None:
        return None
    with tempfile.TemporaryDirectory() as scratch:
        return load_folder(client.download_artifacts(run_id, f"{FOLDER}/{EVALUATED}", scratch))
