"""The model that a server answers with, kept in step with its alias and its edits."""

import copy
import threading
import time
from typing import NamedTuple

from modelyard.edits import Edit
from modelyard.errors import ExplainedError
from modelyard.model import Model
from modelyard.registry import names, store
from modelyard.registry.edit_log import EditLog
from modelyard.words import tell

POLL_SECONDS, RETRY_SECONDS, QUIET_SECONDS = 2, 30, 600


class Served(NamedTuple):
    model: Model
    version: str
    unedited: Model
    edit_count: int


class Follower:
    """`current` is replaced whole and only by a model that has answered once, so no request meets a half-loaded one."""

    def __init__(self, model: str, name: str | None = None, version: str | None = None) -> None:
        """`name` and `version` label a folder. With a registry, that name's edits are followed too."""
        self.reference = None if names.is_saved(model) else names.parsed(model)
        self.name = self.reference.name if self.reference else name
        self.log = EditLog(self.name) if self.name and store.exists() else None
        self.failures = 0
        self._refreshing, self._failed_at, self._quiet_until = threading.Lock(), dict[str, float](), 0.0
        if self.reference:
            self.current = self._ready(*self._load(self._wanted_version()))
        else:
            loaded = names.load_saved(model)
            self.current = self._ready(loaded, version or loaded.digest[:12])

    def follow(self) -> None:
        def poll() -> None:
            while True:
                time.sleep(POLL_SECONDS)
                for check in (self._refresh_version, self.refresh_edits):  # A rollback may be what mends the edits.
                    try:
                        check()
                    except Exception as error:  # Whatever broke, the old model is better than none.
                        self._report(error)

        if self.log:
            threading.Thread(target=poll, daemon=True).start()

    def refresh_edits(self) -> None:
        with self._refreshing:
            if self.log and len(edits := self.log.read()) != self.current.edit_count:
                self.current = self._ready(self.current.unedited, self.current.version, edits)

    def _report(self, error: Exception) -> None:
        self.failures += 1
        if time.monotonic() >= self._quiet_until:
            cause = str(error) if isinstance(error, ExplainedError) else f"{type(error).__name__}: {error}"
            tell(f"Still serving version {self.current.version}. {cause}")
            self._quiet_until = time.monotonic() + QUIET_SECONDS

    def write(self, edits: list[Edit]) -> list[Edit]:
        """Append edits that are known to replay, and answer with them from now on."""
        assert self.log
        with self._refreshing:
            written = self.log.append(edits, checked_on=self.current.unedited)
        self.refresh_edits()
        return written

    def _refresh_version(self) -> None:
        with self._refreshing:
            now = self.current
            version = self._wanted_version() if self.reference else now.version
            if version != now.version and time.monotonic() >= self._failed_at.get(version, 0):
                self._failed_at[version] = time.monotonic() + RETRY_SECONDS
                self.current = self._ready(*self._load(version))
                del self._failed_at[version]
                tell(f"Now serving version {version}.")

    def _wanted_version(self) -> str:
        assert self.reference
        with names.named_model(self.reference.name) as (client, registered):
            return names.version_of(client, registered, self.reference)

    def _load(self, version: str) -> tuple[Model, str]:
        assert self.name
        with store.connected() as client:
            return names.load_version(client, self.name, version), version

    def _ready(self, unedited: Model, version: str, edits: list[Edit] | None = None) -> Served:
        edits = edits or (self.log.read() if self.log else [])
        model = copy.copy(unedited.with_edits(edits) if self.log else unedited)
        model.is_served = True
        model.warm_up()
        return Served(model, version, unedited, len(edits))
