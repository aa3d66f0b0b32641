"""The MLflow store: a SQLite file in the home folder, or the server that MLFLOW_TRACKING_URI names."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from filelock import FileLock

from modelyard.errors import UserError
from modelyard.storage import home, written_whole

if TYPE_CHECKING:
    from mlflow import MlflowClient

CHAMPION, CHALLENGER = "champion", "challenger"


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


def artifact_root() -> str | None:
    """Where new experiments keep their files. A server chooses for itself."""
    return None if tracking_uri().startswith("http") else (home() / "artifacts").as_uri()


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
    from mlflow import MlflowClient, MlflowException

    logging.getLogger("mlflow.store").setLevel(logging.WARNING)
    if not exists():
        _create()
    try:
        yield MlflowClient(tracking_uri(), tracking_uri())
    except MlflowException as error:
        if not shared_uri():
            raise
        cause = f"MLflow failed: {error.message.splitlines()[0][:300]}"
        raise UserError(place(), cause, "Check MLFLOW_TRACKING_URI and that the server is up.") from error
