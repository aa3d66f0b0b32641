"""Find a model by what users call it: "visits", "visits@challenger", "visits/3" or a folder."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelyard import locations
from modelyard.errors import ExplainedError, ServiceError, UserError, disk_failure, quoted, suggestion
from modelyard.job import NAME_PATTERN
from modelyard.model import Model, load_folder
from modelyard.model_format import MANIFEST
from modelyard.registry import store
from modelyard.registry.edit_log import EditLog
from modelyard.storage import outputs_of

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

REFERENCE = re.compile(r"(?P<name>\w[\w.-]*)(?:@(?P<alias>[\w-]+)|/(?P<version>[0-9]+))?")
MODEL_FOLDER = "artifacts/model"
"""Where a registered pyfunc keeps the saved model."""


class DamagedVersion(UserError):
    """A registered version whose files are missing or do not load."""


class Reference(NamedTuple):
    name: str
    alias: str
    version: str | None


def parsed(model: str) -> Reference:
    if not (found := REFERENCE.fullmatch(model)):
        raise UserError(model, "This is neither a saved model's folder nor a model's name.", "Check it.")
    return Reference(found["name"], found["alias"] or store.CHAMPION, found["version"])


def is_saved(model: str) -> bool:
    return locations.exists(f"{model}/{MANIFEST}")


def load_saved(folder: str | os.PathLike[str]) -> Model:
    """A copy that was saved under its model's own name must not stand in for the champion unnoticed."""
    if isinstance(folder, str) and re.fullmatch(NAME_PATTERN, folder) and _is_registered(folder):
        fix = f"Write ./{folder} for the folder, or {folder}@{store.CHAMPION}."
        raise UserError(folder, "This is both a folder and a registered model.", fix)
    return load_folder(os.fspath(folder))


def _is_registered(name: str) -> bool:
    # Opening MLflow takes seconds, and a local registry has only the names that have been run here.
    if not store.exists() or not (store.shared_uri() or outputs_of(name).is_dir()):
        return False
    try:
        with store.connected() as client:
            return store.registered_model(client, name) is not None
    except ExplainedError as error:
        raise type(error)(
            error.place, error.cause, f"Write ./{name} to use the folder without asking MLflow."
        ) from None


def load(model: str | os.PathLike[str]) -> Model:
    """The champion of that name; or "name@challenger", "name/3", or the model saved in a folder."""
    if is_saved(os.fspath(model)):
        return load_saved(model)
    reference = parsed(os.fspath(model))
    with named_model(reference.name) as (client, registered):
        loaded = load_version(client, reference.name, version_of(client, registered, reference))
    return loaded.with_edits(EditLog(reference.name).read())


@contextmanager
def named_model(name: str) -> Iterator[tuple["MlflowClient", "RegisteredModel"]]:
    if not store.exists():
        fix = "Run a job first, or set MODELYARD_HOME or MLFLOW_TRACKING_URI to the registry that holds it."
        raise UserError(name, f"There is no such folder, and no registry in {store.place()}.", fix)
    with store.connected() as client:
        registered = store.registered_model(client, name) if re.fullmatch(NAME_PATTERN, name) else None
        if registered is None:
            names = [found.name for found in client.search_registered_models()]
            fix = suggestion(name, names) if names else "Run a job first."
            raise UserError(name, f"The registry in {store.place()} has no model called {name!r}.", fix)
        yield client, registered


def version_of(client: "MlflowClient", registered: "RegisteredModel", reference: Reference) -> str:
    if reference.version:
        return str(numbered_version(client, reference.name, reference.version).version)
    if reference.alias not in registered.aliases:
        raise _lacks(client, reference.name, reference.alias)
    return str(registered.aliases[reference.alias])


def numbered_version(client: "MlflowClient", name: str, version: int | str) -> "ModelVersion":
    number = re.fullmatch("v?([0-9]{1,9})", str(version))
    if not (found := number and store.model_version(client, name, int(number[1]))):
        raise _lacks(client, name, f"version {version}")
    return found


def _lacks(client: "MlflowClient", name: str, what: str) -> UserError:
    versions = sorted((int(found.version) for found in client.search_model_versions(f"name = '{name}'")), reverse=True)
    choices = [*(f"{name}@{alias}" for alias in store.aliases(client, name)), *(f"{name}/{n}" for n in versions)]
    return UserError(name, f"{name!r} has no {what}.", f"Choose from {quoted(choices)}.")


def load_version(client: "MlflowClient", name: str, version: str) -> Model:
    from mlflow import MlflowException
    from mlflow.artifacts import download_artifacts

    source = client.get_model_version_download_uri(name, version)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = download_artifacts(f"{source}/{MODEL_FOLDER}", dst_path=scratch, tracking_uri=store.tracking_uri())
        except (MlflowException, OSError) as error:
            if full := disk_failure(error):
                raise full from None
            cause = f"Its files cannot be fetched ({str(error).splitlines()[0][:200]})."
            if re.search(r"(?i)no such|not found|does not exist|\b404\b", str(error)):
                raise DamagedVersion(f"{name}/{version}", cause, "Run its job again, or use another version.") from None
            raise ServiceError(f"{name}/{version}", cause, "Check that the server is up, and try again.") from None
        try:
            return load_folder(folder)
        except UserError as error:
            raise DamagedVersion(f"{name}/{version}, {Path(error.place).name}", error.cause, error.fix) from None


def load_champion(name: str) -> Model | None:
    if not store.exists():
        return None
    with store.connected() as client:
        version = store.aliases(client, name).get(store.CHAMPION)
        return load_version(client, name, version) if version else None


def champion_tags(name: str) -> dict[str, str]:
    with store.connected() as client:
        version = store.aliases(client, name).get(store.CHAMPION)
        return dict(client.get_model_version(name, version).tags) if version else {}
