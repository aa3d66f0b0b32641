"""Who made which version champion, when and why. The `champion` alias mirrors the last entry."""

import time
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from modelyard.registry import store
from modelyard.registry.journal import Journal, now, who
from modelyard.registry.version_pages import show_move

if TYPE_CHECKING:
    from mlflow import MlflowClient

Action = Literal["gate", "promote", "force", "rollback", "by hand"]
ENTRIES, MIRRORED = "promotion", "mirrored"
LONGEST_REASON, SLOW_WRITER_SECONDS = 2000, 1


@dataclass(frozen=True)
class Entry:
    when: str
    who: str
    action: Action
    version: int | None
    previous: int | None
    why: str


class Ledger:
    """As it stood when it was last read. `move` fails if it has changed since."""

    def __init__(self, client: "MlflowClient", name: str) -> None:
        self.client, self.name, self.journal = client, name, Journal.of(client, name)
        self.entries: list[Entry] = []
        self.read()

    @property
    def champion(self) -> int | None:
        return self.entries[-1].version if self.entries else None

    @property
    def line(self) -> list[int]:
        """The champions that rollbacks would go back through, the present one last."""
        line: list[int] = []
        for entry in self.entries:
            if entry.action == "rollback":
                line.pop()
                while line and line[-1] != entry.version:
                    line.pop()
            else:
                line.append(entry.version or 0)
        return line

    @property
    def withdrawn(self) -> set[int]:
        """Versions that a person took down, which only a person may bring back."""
        versions: set[int] = set()
        for entry in self.entries:
            is_step_back = entry.action != "gate" and (entry.version or 0) < (entry.previous or 0)
            if entry.previous and (is_step_back or entry.action in ("rollback", "by hand")):
                versions.add(entry.previous)
            versions.discard(entry.version or 0)
        return versions

    def predecessor(self) -> int | None:
        """The latest earlier champion that still exists and that nobody took down, but for the move to be undone."""
        just_replaced = {entry.previous for entry in self.entries[-1:] if entry.action in ("promote", "force")}
        unwanted = {0, self.champion, *(self.withdrawn - just_replaced)}
        earlier = (version for version in reversed(self.line[:-1]) if version not in unwanted)
        return next((version for version in earlier if store.model_version(self.client, self.name, version)), None)

    def read(self) -> None:
        """This also finishes a move that was cut short, and enters one that was made in MLflow's own pages."""
        has_waited = False
        while True:
            lists = self.journal.lists()
            self.entries = [Entry(**entry) for entry in lists.get(ENTRIES, [])]
            alias = store.aliases(self.client, self.name).get(store.CHAMPION)
            shown = int(alias) if alias else None
            if len(lists.get(MIRRORED, [])) < len(self.entries):
                self._mirror(shown, len(lists.get(MIRRORED, [])))
            elif shown != self.champion and not has_waited:
                has_waited = True
                # A late write of the alias looks like a person's until its writer mends it.
                time.sleep(SLOW_WRITER_SECONDS)
            elif shown != self.champion:
                self._write(Entry(now(), "unknown", "by hand", shown, self.champion, "The alias was moved in MLflow."))
            else:
                return

    def move(self, version: int, action: Action, why: str) -> bool:
        won = self._write(Entry(now(), who(), action, version, self.champion, why[:LONGEST_REASON]))
        self.read()
        return won

    def _write(self, entry: Entry) -> bool:
        return self.journal.write(ENTRIES, len(self.entries), asdict(entry))

    def _mirror(self, shown: int | None, mirrored: int) -> None:
        last = self.entries[-1]
        # Any other value is a person's later move, which the next reading enters.
        if last.version and shown == last.previous and store.model_version(self.client, self.name, last.version):
            self._point_at(last.version)
        show_move(self.client, self.name, last, self.withdrawn)
        self.journal.write(MIRRORED, mirrored, True)

    def _point_at(self, version: int) -> None:
        count = len(self.entries)
        while True:
            store.overwrite(self.client.set_registered_model_alias, self.name, store.CHAMPION, str(version))
            latest = self.journal.lists()[ENTRIES]
            if len(latest) == count or not latest[-1]["version"]:
                break
            count, version = len(latest), latest[-1]["version"]  # This process was slow, and undid a later move.
        if store.aliases(self.client, self.name).get(store.CHALLENGER) == str(version):
            self.client.delete_registered_model_alias(self.name, store.CHALLENGER)
