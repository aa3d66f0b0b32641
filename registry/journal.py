"""Append-only lists, kept in MLflow.

Entry n of a list is the parameter "list.n" of one run. MLflow lets a parameter be written once, so of two writers
exactly one wins and the other reads again. There is no lock for a killed process to leave behind.
"""

import getpass
import json
import os
import secrets
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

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


class Journal(NamedTuple):
    client: "MlflowClient"
    run: str

    @classmethod
    def new(cls, client: "MlflowClient", title: str) -> Self:
        run = client.create_run(store.experiment(client, EXPERIMENT), run_name=title).info.run_id
        client.set_terminated(run)
        return cls(client, run)

    @classmethod
    def found(cls, client: "MlflowClient", name: str) -> Self | None:
        registered = store.registered_model(client, name)
        return cls(client, registered.tags[RUN_TAG]) if registered and RUN_TAG in registered.tags else None

    @classmethod
    def of(cls, client: "MlflowClient", name: str) -> Self:
        """The model's own. It is made with the registered model, whose name is taken only once, so all get the same."""
        while (journal := cls.found(client, name)) is None:
            mine = cls.new(client, name)
            with store.unless_it_exists():
                client.create_registered_model(name, {RUN_TAG: mine.run})
            if cls.found(client, name) is None:
                store.overwrite(client.set_registered_model_tag, name, RUN_TAG, mine.run)
        return journal

    def lists(self) -> dict[str, list[Any]]:
        parameters = self.client.get_run(self.run).data.params
        lists: dict[str, list[Any]] = {}
        for key in sorted(parameters, key=lambda key: int(key.rpartition(".")[2])):
            lists.setdefault(key.rpartition(".")[0], []).append(json.loads(parameters[key])["entry"])
        return lists

    def restore(self) -> None:
        """Someone may have tidied the run away in MLflow's pages, which leaves it readable but not writable."""
        if self.client.get_run(self.run).info.lifecycle_stage == "deleted":
            store.experiment(self.client, EXPERIMENT)
            self.client.restore_run(self.run)

    def write(self, list_name: str, position: int, entry: Any) -> bool:
        """Make `entry` the one at `position`, which is the list's length as last read. False if another got there."""
        from mlflow import MlflowException

        key = f"{list_name}.{position + 1}"
        # The token tells this writer's own retried request from an equal entry of another's.
        value = json.dumps({"entry": entry, "token": secrets.token_hex(4)}, ensure_ascii=False)
        self.restore()
        try:
            self.client.log_param(self.run, key, value)
        except MlflowException:
            if (written := self.client.get_run(self.run).data.params.get(key)) is None:
                raise
            return bool(written == value)
        return True
