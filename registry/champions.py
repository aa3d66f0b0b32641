"""What people do to the registry: promote, roll back, and look."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from modelyard.errors import UserError
from modelyard.registry import store
from modelyard.registry.deployment import follow_rollback
from modelyard.registry.ledger import Entry, Ledger
from modelyard.registry.names import load_version, named_model, numbered_version
from modelyard.registry.store import AGAINST_TAG, VERDICT_TAG
from modelyard.words import tell


@contextmanager
def _ledger(name: str) -> Iterator[Ledger]:
    with named_model(name) as (client, _):
        yield Ledger(client, name)


@dataclass(frozen=True)
class Moved(Entry):
    still_serving: list[str]
    """A sentence for each deployment that could not be taken off a version that was taken down."""


def _with_deployments(ledger: Ledger) -> Moved:
    entry = ledger.entries[-1]
    left = []
    if entry.version and entry.previous and entry.previous in ledger.withdrawn:
        left = follow_rollback(ledger.name, entry.previous, entry.version)
    for sentence in left:
        tell(sentence)
    return Moved(**asdict(entry), still_serving=left)


def promote(name: str, version: int | str, force: bool = False, reason: str = "") -> Moved:
    """Make a version champion: one that awaits approval or has been champion or, with `force`, any."""
    with _ledger(name) as ledger:
        found = numbered_version(ledger.client, name, version)
        number = int(found.version)
        load_version(ledger.client, name, str(number))
        while ledger.champion != number:
            objection = _objection(ledger, number, found)
            if objection and not force:
                raise UserError(f"{name}/{number}", objection, "Run its job again, or overrule the gate with --force.")
            why = reason or (f"The gate was overruled. {objection}" if objection else "Promoted by a person.")
            ledger.move(number, "force" if objection else "promote", why)
    return _with_deployments(ledger)


def _objection(ledger: Ledger, number: int, found: Any) -> str | None:
    if any(entry.version == number for entry in ledger.entries):
        return None
    if found.tags.get(VERDICT_TAG) not in ("promoted", "awaiting approval"):
        return f"The gate did not pass it. {found.tags.get(store.REASON_TAG, '')}".strip()
    if (against := found.tags.get(AGAINST_TAG)) != str(ledger.champion or "none"):
        return f"The gate passed it while the champion was {against}, but it is now version {ledger.champion}."
    return None


def rollback(name: str, reason: str = "") -> Moved:
    """Go back to the champion before this one. Doing it again goes back one more. Deployments follow."""
    with _ledger(name) as ledger:
        target = ledger.predecessor()
        if target is None:
            raise UserError(name, "There is no earlier champion to go back to.", f"See `modelyard history {name}`.")
        load_version(ledger.client, name, str(target))
        # Not tried again, since two people who undo the same mistake mean to go back one step.
        if not ledger.move(target, "rollback", reason or "Rolled back.") and ledger.champion != target:
            cause = f"The champion has just changed to version {ledger.champion}, so nothing was rolled back."
            raise UserError(name, cause, f"See `modelyard history {name}`, then try again.")
    return _with_deployments(ledger)


def history(name: str) -> list[dict[str, Any]]:
    """Each change of champion, oldest first: when, who, action, version, previous and why."""
    with _ledger(name) as ledger:
        return [asdict(entry) for entry in ledger.entries]


def models() -> list[dict[str, Any]]:
    """Each registered name with its champion, its challenger and its latest version."""
    if not store.exists():
        return []
    with store.connected() as client:
        found = list(page := client.search_registered_models(order_by=["name"]))
        while page.token:
            found += (page := client.search_registered_models(order_by=["name"], page_token=page.token))
        rows = []
        for model in found:
            aliases = store.aliases(client, model.name)
            roles = {
                role: int(aliases[role]) if role in aliases else None for role in (store.CHAMPION, store.CHALLENGER)
            }
            latest = max((int(version.version) for version in model.latest_versions or []), default=None)
            rows.append({"name": model.name, "kind": model.tags.get(store.KIND_TAG), **roles, "latest": latest})
        return rows
