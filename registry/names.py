"""Find a model by what users call it: "visits", "visits@challenger", "visits/3" or a folder."""

import os
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from modelyard.errors import UserError, quoted, suggestion
from modelyard.model import Model, load_folder
from modelyard.model_format import is_model_folder
from modelyard.registry import store

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import RegisteredModel

REFERENCE = re.compile(r"(?P<name>\w[\w.-]*)(?:@(?P<alias>[\w-]+)|/(?P<version>[0-9]+))?")
MODEL_FOLDER = "artifacts/model"
"""Where a registered pyfunc keeps the saved model."""


def load(model: str | os.PathLike[str]) -> Model:
    """The champion of that name; or "name@challenger", "name/3", or the model saved in a folder."""
    if is_model_folder(Path(model)):
        return load_folder(Path(model))
    reference = REFERENCE.fullmatch(os.fspath(model))
    if reference is None:
        raise UserError(os.fspath(model), "This is neither a saved model's folder nor a model's name.", "Check it.")
    if not store.exists():
        fix = "Run a job first, or set MODELYARD_HOME or MLFLOW_TRACKING_URI to the registry that holds it."
        raise UserError(reference[0], f"There is no such folder, and no registry in {store.place()}.", fix)
    with store.connected() as client:
        return load_version(client, reference["name"], _version(client, reference))


def _version(client: "MlflowClient", reference: re.Match[str]) -> str:
    name, alias = reference["name"], reference["alias"] or store.CHAMPION
    registered = registered_model(client, name)
    if registered is None:
        names = [found.name for found in client.search_registered_models()]
        fix = suggestion(name, names) if names else "Run a job first."
        raise UserError(reference[0], f"The registry in {store.place()} has no model called {name!r}.", fix)
    if not reference["version"] and alias in registered.aliases:
        return str(registered.aliases[alias])
    versions = sorted(int(found.version) for found in client.search_model_versions(f"name = '{name}'"))
    if reference["version"] and int(reference["version"]) in versions:
        return str(int(reference["version"]))
    choices = [*(f"{name}@{found}" for found in registered.aliases), *(f"{name}/{n}" for n in reversed(versions))]
    lacks = f"version {reference['version']}" if reference["version"] else alias
    raise UserError(reference[0], f"{name!r} has no {lacks}.", f"Choose from {quoted(choices)}.")


def registered_model(client: "MlflowClient", name: str) -> "RegisteredModel | None":
    from mlflow import MlflowException

    try:
        return client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def aliases(client: "MlflowClient", name: str) -> dict[str, str]:
    registered = registered_model(client, name)
    return {alias: str(version) for alias, version in registered.aliases.items()} if registered else {}


def load_version(client: "MlflowClient", name: str, version: str) -> Model:
    from mlflow.artifacts import download_artifacts

    source = client.get_model_version_download_uri(name, version)
    with tempfile.TemporaryDirectory() as scratch:
        folder = download_artifacts(f"{source}/{MODEL_FOLDER}", dst_path=scratch, tracking_uri=store.tracking_uri())
        return load_folder(Path(folder))


def load_champion(name: str) -> Model | None:
    if not store.exists():
        return None
    with store.connected() as client:
        version = aliases(client, name).get(store.CHAMPION)
        return load_version(client, name, version) if version else None
