"""Keep what MLflow shows of a version true: its present state, the reason for it, and what the gate said."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from modelyard.registry import store
from modelyard.registry.markdown import literal
from modelyard.storage import digest

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

    from modelyard.registry.ledger import Entry

PARAGRAPHS_TAG = "modelyard.paragraphs"
"""Digests of the paragraphs of the description that modelyard wrote."""


def show_move(client: "MlflowClient", name: str, entry: "Entry", withdrawn: set[int]) -> None:
    """Rewrite the pages of the two versions that a change of champion concerns."""
    by = "the gate" if entry.action == "gate" else entry.who
    if entry.version:
        how = "by a rollback that was made" if entry.action == "rollback" else "promoted"
        state = f"Champion since {entry.when}, {how} by {by}."
        _show(client, name, entry.version, "champion", "promoted", [state, entry.why], entry.action != "gate")
    if entry.previous in withdrawn:
        state = f"Rolled back on {entry.when} by {by}."
        _show(client, name, entry.previous, "rolled back", "rolled back", [state, entry.why], by_person=True)
    elif entry.previous:
        state = f"Replaced by version {entry.version} on {entry.when}."
        _show(client, name, entry.previous, "former champion", None, [state], by_person=False)


def _show(
    client: "MlflowClient",
    name: str,
    version: int,
    state: str,
    verdict: str | None,
    said: Sequence[str],
    by_person: bool,
) -> None:
    found = store.model_version(client, name, version)
    if found is None:
        return
    gate_reason = found.tags.get(store.GATE_REASON_TAG) or found.tags.get(store.REASON_TAG, "")
    tags = {store.GATE_REASON_TAG: gate_reason, store.STATE_TAG: state, store.VERDICT_TAG: verdict}
    if by_person:
        tags[store.REASON_TAG] = " ".join(said)
    for key, value in tags.items():
        if value and found.tags.get(key) != value:
            store.overwrite(client.set_model_version_tag, name, str(version), key, value)
    paragraphs = [*said, f"The gate's verdict at the time was this. {gate_reason}"] if gate_reason not in said else said
    _describe(client, found, paragraphs)


def show_verdict(
    client: "MlflowClient", name: str, version: int, outcome: str, reason: str, against: int | None
) -> None:
    reason = reason[: store.MAX_TEXT // 2]
    _describe(client, client.get_model_version(name, str(version)), [reason])
    tags = {store.REASON_TAG: reason, store.GATE_REASON_TAG: reason, store.VERDICT_TAG: outcome}
    for key, value in (tags | {store.AGAINST_TAG: str(against or "none")}).items():
        store.overwrite(client.set_model_version_tag, name, str(version), key, value)


def _describe(client: "MlflowClient", version: "ModelVersion", paragraphs: Sequence[str]) -> None:
    """Whatever people have added to the description in MLflow stays below the new paragraphs."""
    own, written = [literal(paragraph) for paragraph in paragraphs], version.tags.get(PARAGRAPHS_TAG, "").split()
    reason = literal(version.tags.get(store.REASON_TAG, ""))
    old = (version.description or "").split("\n\n")
    notes = "".join(f"\n\n{text}" for text in old if text not in ("", reason, *own) and digest(text)[:8] not in written)
    text = "\n\n".join(own)[: max(0, store.MAX_TEXT - len(notes))]
    digests = " ".join(digest(paragraph)[:8] for paragraph in text.split("\n\n"))
    client.update_model_version(version.name, str(version.version), (text + notes).strip())
    store.overwrite(client.set_model_version_tag, version.name, str(version.version), PARAGRAPHS_TAG, digests)
