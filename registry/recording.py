"""Record a run in MLflow, and its model as a new version."""

import contextlib
import importlib.metadata
import json
import platform
import tempfile
import time
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import modelyard
from modelyard.job import Job, Stage
from modelyard.kinds import kind_named
from modelyard.model import Evaluation, Model
from modelyard.registry import store
from modelyard.registry.names import DamagedVersion, load_version
from modelyard.storage import code_files

if TYPE_CHECKING:
    from mlflow import MlflowClient

PREDICTION_LIBRARIES = (
    "numpy",
    "onnxruntime",
    "pandas",
    "polars",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "scipy",
    "orjson",
    "threadpoolctl",
    "tzdata",
)
TRAINING_LIBRARIES = ("kfp", "lightgbm", "mlflow", "onnx", "optuna", "scikit-learn", "torch")
LONGEST_PARAMETER, DIGEST_LENGTH = 6000, 16
JOB_FILE = "job.json"


def library_versions(job: Job) -> dict[str, str]:
    kind = kind_named(job.kind)
    names = PREDICTION_LIBRARIES + TRAINING_LIBRARIES + kind.libraries + kind.training_libraries
    found = {name: _version(name) for name in names}
    return {"modelyard": modelyard.__version__, "python": platform.python_version(), **found}


def _version(library: str) -> str:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(library)
    return importlib.metadata.version(f"{library}-cpu")  # As TensorFlow is called on x86.


def record_run(
    client: "MlflowClient", job: Job, digests: dict[str, str], evaluation: Evaluation, started: float
) -> str:
    """Start a run that holds the settings, digests, versions, and metrics, and give its id."""
    from mlflow.entities import Metric, Param

    run_id: str = client.create_run(store.experiment(client, job.name), start_time=int(started * 1000)).info.run_id

    settings = job.model_dump(mode="json")
    parameters = {key: _shown(value) for key, value in settings.items() if value not in (None, [], {})}
    parameters |= {f"digest.{key}": value[:DIGEST_LENGTH] for key, value in digests.items()}
    parameters |= {f"version.{name}": version for name, version in library_versions(job).items()}
    now = int(time.time() * 1000)
    client.log_batch(
        run_id,
        metrics=[Metric(name, value, now, 0) for name, value in evaluation.metrics.items()],
        params=[Param(key, value[:LONGEST_PARAMETER]) for key, value in parameters.items()],
    )
    client.log_dict(run_id, settings, JOB_FILE)
    for name, rows in evaluation.tables.items():
        columns = dict.fromkeys(column for row in rows for column in row)
        client.log_table(run_id, {column: [row.get(column) for row in rows] for column in columns}, f"{name}.json")
    return run_id


def _shown(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def was_trained_alike(client: "MlflowClient", run_id: str, job: Job, digests: dict[str, str]) -> bool:
    """Whether that run had this data and these training settings, whatever its release and its champion were."""
    with store.unless_it_is_gone(), tempfile.TemporaryDirectory() as scratch:
        parameters, inputs = client.get_run(run_id).data.params, job.for_stage(Stage.SPLIT).inputs()
        keys = [*inputs, *(f"{key}.photos" for key in inputs), *(["edits"] if job.LEARNS_FROM_EDITS else [])]
        if any(parameters.get(f"digest.{key}", "") != digests.get(key, "")[:DIGEST_LENGTH] for key in keys):
            return False
        theirs = json.loads(Path(client.download_artifacts(run_id, JOB_FILE, scratch)).read_bytes())
        later = (key for key, stage in job.FIRST_USED.items() if stage > Stage.TRAINING)
        left_out = {*later, *job.inputs(), *job.FOLDERS, *kind_named(job.kind).gate_policy.moving_keys()}
        ours = job.model_dump(mode="json", exclude=left_out)
        return all(ours[key] == value for key, value in theirs.items() if key in ours)
    return False


def find_version(client: "MlflowClient", name: str, tags: dict[str, str]) -> str | None:
    """The version that the same data, training settings and code have already made, if its files are still whole.

    A deadline can make training end elsewhere. Another version is then needed, since the gate judges the new weights.
    """
    found = client.search_model_versions(
        f"name = '{name}' and tags.`{store.FINGERPRINT_TAG}` = '{tags[store.FINGERPRINT_TAG]}'"
    )
    champion = store.aliases(client, name).get(store.CHAMPION)
    same = (
        one
        for one in found
        if str(one.version) == champion or one.tags.get(store.WEIGHTS_TAG) == tags[store.WEIGHTS_TAG]
    )
    for version in sorted((int(one.version) for one in same), reverse=True):
        with contextlib.suppress(DamagedVersion):
            load_version(client, name, str(version))
            return str(version)
    return None


def register_version(client: "MlflowClient", run_id: str, job: Job, model: Model, tags: dict[str, str]) -> str:
    """Log the saved model as a pyfunc. This sets MLflow's global URI, so it belongs in a step's own process."""
    import mlflow

    mlflow.set_tracking_uri(store.tracking_uri())
    mlflow.set_registry_uri(store.tracking_uri())
    name, versions = job.name, library_versions(job)
    needed = ("mlflow", *PREDICTION_LIBRARIES, *kind_named(job.kind).libraries)
    with tempfile.TemporaryDirectory() as scratch, mlflow.start_run(run_id):
        folder, code = Path(scratch) / "model", Path(scratch) / "code.zip"
        model.save(folder)
        with zipfile.ZipFile(code, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for installed_name, path in code_files().items():
                archive.write(path, installed_name)
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("pyfunc.py")),
            artifacts={"model": str(folder), "code": str(code)},
            pip_requirements=[f"{library}=={versions[library]}" for library in needed],
        )
    store.overwrite(client.set_registered_model_tag, name, store.KIND_TAG, job.kind)
    return str(client.create_model_version(name, logged.model_uri, run_id, tags, model_id=logged.model_id).version)
