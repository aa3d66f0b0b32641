"""The MLflow store: a SQLite file in the home folder, or the server that MLFLOW_TRACKING_URI names."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from filelock import FileLock

from modelyard.errors import ExplainedError, UserError, disk_failure, service_failure
from modelyard.registry import cloud_run
from modelyard.storage import home, written_whole

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

CHAMPION, CHALLENGER = "champion", "challenger"
SHARED_VARIABLES = ("MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_AUTH", cloud_run.AUDIENCE)
SECRETS = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")
KIND_TAG = "modelyard.kind"
FINGERPRINT_TAG, TRAINING_TAG, CODE_TAG = "modelyard.fingerprint", "modelyard.training", "modelyard.code"
WEIGHTS_TAG = "modelyard.weights"
VERDICT_TAG, REASON_TAG, AGAINST_TAG = "modelyard.verdict", "modelyard.reason", "modelyard.judged_against"
STATE_TAG, GATE_REASON_TAG = "modelyard.state", "modelyard.gate_reason"
MAX_TEXT = 5000
"""MLflow refuses a longer tag or description."""


def shared_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix())}"


def tracking_uri() -> str:
    return shared_uri() or _sqlite(home() / "mlflow.db")


def place() -> str:
    """The store as a message names it, without any password."""
    parts = urlsplit(shared_uri() or "")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if shared_uri() else str(home())


def exists() -> bool:
    return shared_uri() is not None or (home() / "mlflow.db").is_file()


def refuse_fresh_runner() -> None:
    """A CI runner starts empty. There every model would be the first, and pass."""
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if is_ci and not os.environ.get("MODELYARD_HOME") and not exists():
        cause = "CI is set and there is no registry here, so the gate would have no champion to compare with."
        raise UserError(
            place(), cause, "Set MLFLOW_TRACKING_URI to your server, or MODELYARD_HOME to a lasting folder."
        )


def is_local(seen_from: str = "") -> bool:
    """Whether only this machine can reach the store. What is `seen_from` an address on this machine counts as it."""
    here = (None, "localhost", "127.0.0.1", "::1")
    host = urlsplit(shared_uri() or "").hostname
    return host is None or (host in here and urlsplit(seen_from).hostname not in here[1:])


def variables() -> dict[str, str]:
    """What a container needs in order to reach this store. They show in a cloud's console, so none is a secret."""
    if urlsplit(tracking_uri()).password or any(map(os.environ.get, SECRETS)):
        cause = "This registry's password or token would be written into the pipeline, for all to read."
        raise UserError(place(), cause, "Put the server behind Cloud Run's sign-in, or on a private network.")
    return {name: os.environ[name] for name in SHARED_VARIABLES if os.environ.get(name)}


def artifact_root() -> str | None:
    """Where new experiments keep their files. A server chooses for itself, and a shared database needs a bucket."""
    if tracking_uri().startswith("http"):
        return None
    from modelyard.settings import CloudSettings

    cloud = CloudSettings().with_environment()
    return cloud.place("mlflow") if cloud.bucket and not is_local() else (home() / "artifacts").as_uri()


def lock(name: str) -> FileLock:
    """A lock among the runs that share this home. The system lifts it if its holder dies."""
    (home() / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(home() / "locks" / name)


def _create() -> None:
    """Several processes creating one SQLite store would crash, and a killed one would leave half of it."""
    from mlflow import MlflowClient

    with lock("store"):
        if not exists():
            with written_whole(home() / "mlflow.db") as draft:
                MlflowClient(_sqlite(draft)).search_experiments(max_results=1)


@contextmanager
def connected() -> Iterator["MlflowClient"]:
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # The default waits four minutes for a dead server.
    if (urlsplit(tracking_uri()).hostname or "").endswith(".run.app"):
        os.environ.setdefault("MLFLOW_TRACKING_AUTH", cloud_run.NAME)
    from mlflow import MlflowClient

    logging.getLogger("mlflow.store").setLevel(logging.WARNING)
    try:
        if not exists():
            _create()
        yield MlflowClient(tracking_uri(), tracking_uri())
    except Exception as error:
        if failure := _explained(error):
            raise failure from error
        raise


def _explained(error: Exception) -> ExplainedError | None:
    """The error to raise if MLflow failed: an outage, or a request that it would refuse again."""
    from mlflow import MlflowException
    from requests import RequestException

    # Every database driver has this name for a database that is down or locked. MLflow calls that a bad request.
    if "OperationalError" in (type(error).__name__, type(error.__cause__).__name__):
        status = None
    elif isinstance(error, MlflowException) and shared_uri():
        status = error.get_http_status_code()
    elif isinstance(error, RequestException):
        status = getattr(error.response, "status_code", None)
    else:
        return disk_failure(error)
    cause = f"MLflow failed: {str(error).splitlines()[0][:300]}"
    return disk_failure(error) or service_failure(status, place(), cause, "Check MLFLOW_TRACKING_URI and your access.")


@contextmanager
def _ignoring(error_code: str) -> Iterator[None]:
    from mlflow import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def unless_it_exists() -> AbstractContextManager[None]:
    return _ignoring("RESOURCE_ALREADY_EXISTS")


def unless_it_is_gone() -> AbstractContextManager[None]:
    return _ignoring("RESOURCE_DOES_NOT_EXIST")


def overwrite(setter: Callable[..., object], *arguments: str) -> None:
    """Set an alias or a tag. Of two who set a new one at once, MLflow fails one, whose second try then replaces it."""
    from mlflow import MlflowException

    try:
        setter(*arguments)
    except MlflowException:
        setter(*arguments)


def registered_model(client: "MlflowClient", name: str) -> "RegisteredModel | None":
    with unless_it_is_gone():
        return client.get_registered_model(name)
    return None


def model_version(client: "MlflowClient", name: str, version: int | str) -> "ModelVersion | None":
    with unless_it_is_gone():
        return client.get_model_version(name, str(version))
    return None


def aliases(client: "MlflowClient", name: str) -> dict[str, str]:
    registered = registered_model(client, name)
    return {alias: str(version) for alias, version in registered.aliases.items()} if registered else {}


def experiment(client: "MlflowClient", name: str) -> str:
    """Its id. It is created or restored if need be."""
    while (found := client.get_experiment_by_name(name)) is None:
        with unless_it_exists():
            # Without this tag the UI opens an experiment on its pages for language models.
            client.create_experiment(name, artifact_root(), {"mlflow.experimentKind": "custom_model_development"})
    if found.lifecycle_stage == "deleted":
        client.restore_experiment(found.experiment_id)
    return str(found.experiment_id)
