"""Append-only lists that belong to a model's name, kept in MLflow.

Entry n of a list is the parameter "list.n" of one run. MLflow lets a parameter be written once, so of two writers
exactly one wins and the other reads again. There is no lock for a killed process to leave behind.
"""

import getpass
import json
import os
import secrets
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from modelyard.registry import store

if TYPE_CHECKING:
    from mlflow import MlflowClient

RUN_TAG = "modelyard.journal"
EXPERIMENT = "modelyard journals"
"""No model can have this name."""
WHO = ("MODELYARD_USER", "GITHUB_ACTOR", "GITLAB_USER_LOGIN")


def who() -> str:
    try:
        return next(filter(None, map(os.environ.get, WHO)), None) or getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"user {os.getuid()}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Journal:
    def __init__(self, client: "MlflowClient", name: str) -> None:
        self.client, self.name = client, name
        self._run: str | None = None

    def _found_run(self) -> str | None:
        if self._run is None and (registered := store.registered_model(self.client, self.name)):
            self._run = registered.tags.get(RUN_TAG)
        return self._run

    def run(self) -> str:
        """The run, which is made with the registered model. A name is taken only once, so all writers get the same."""
        if found := self._found_run():
            return found
        run = self.client.create_run(store.experiment(self.client, EXPERIMENT), run_name=self.name).info.run_id
        self.client.set_terminated(run)
        with store.unless_it_exists():
            self.client.create_registered_model(self.name, {RUN_TAG: run})
        if self._found_run() is None:
            self.client.set_registered_model_tag(self.name, RUN_TAG, run)
        if self._found_run() != run:
            self.client.delete_run(run)
        return self.run()

    def lists(self) -> dict[str, list[Any]]:
        run = self._found_run()
        parameters = self.client.get_run(run).data.params if run else {}
        lists: dict[str, list[Any]] = {}
        for key in sorted(parameters, key=lambda key: int(key.rpartition(".")[2])):
            lists.setdefault(key.rpartition(".")[0], []).append(json.loads(parameters[key])["entry"])
        return lists

    def write(self, list_name: str, position: int, entry: Any) -> bool:
        """Make `entry` the one at `position`, which is the list's length as last read. False if another got there."""
        from mlflow import MlflowException

        run, key = self.run(), f"{list_name}.{position + 1}"
        # The token tells this writer's own retried request from an equal entry of another's.
        value = json.dumps({"entry": entry, "token": secrets.token_hex(4)}, ensure_ascii=False)
        if self.client.get_run(run).info.lifecycle_stage == "deleted":
            store.experiment(self.client, EXPERIMENT)
            if self.client.get_run(run).info.lifecycle_stage == "deleted":
                self.client.restore_run(run)
        try:
            self.client.log_param(run, key, value)
        except MlflowException:
            if (written := self.client.get_run(run).data.params.get(key)) is None:
                raise
            return bool(written == value)
        return True

    def append(self, list_name: str, entry: Any) -> None:
        while not self.write(list_name, len(self.lists().get(list_name, [])), entry):
            pass
