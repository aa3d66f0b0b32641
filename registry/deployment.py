"""Deploy a champion to Vertex or KServe, keep a record of that, and take deployments along on a rollback."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from modelyard import locations
from modelyard.errors import ExplainedError, UserError
from modelyard.model_format import MANIFEST
from modelyard.registry import names, store
from modelyard.registry.edit_log import EditLog
from modelyard.registry.endpoints import Endpoint, Release, Split, shared_out, title_of
from modelyard.registry.journal import Journal, now, who
from modelyard.registry.kserve import inference_service
from modelyard.registry.ledger import Ledger
from modelyard.registry.vertex import Vertex, slug
from modelyard.settings import CloudSettings, DeploySettings
from modelyard.storage import digest
from modelyard.words import tell

DEPLOYMENTS = "deployment"
Platform = Literal["vertex", "kserve"]


class Target(BaseModel):
    on: Platform
    cloud: CloudSettings
    settings: DeploySettings

    @property
    def place(self) -> str:
        cloud = self.cloud
        within = (
            f"projects/{cloud.project}/locations/{cloud.region}/endpoints"
            if self.on == "vertex"
            else f"InferenceService {cloud.namespace or 'default'}"
        )
        return f"{within}/{self.settings.endpoint}"


@dataclass
class Deployed:
    name: str
    version: int
    endpoint: str
    dry_run: bool
    changes: list[str] = field(default_factory=list)
    """Empty if all was already as asked."""
    manifest: str | None = None
    """For KServe, the InferenceService as YAML."""

    def act(self, change: str) -> bool:
        self.changes.append(change)
        tell(f"Would: {change}" if self.dry_run else change)
        return not self.dry_run


def target_of(name: str, on: Platform, cloud: CloudSettings, settings: DeploySettings) -> Target:
    cloud = cloud.with_environment().model_copy(update={"resources": {}})
    cloud.require("bucket", "serving_image", *(("project", "region") if on == "vertex" else ()))
    return Target(
        on=on, cloud=cloud, settings=settings.model_copy(update={"endpoint": settings.endpoint or slug(name)})
    )


def deploy(model: str, on: Platform, cloud: CloudSettings, settings: DeploySettings, dry_run: bool = False) -> Deployed:
    reference = names.parsed(model)
    name, target = reference.name, target_of(reference.name, on, cloud, settings)
    with names.named_model(name) as (client, registered):
        version = int(names.version_of(client, registered, reference))
        if version != Ledger(client, name).champion:
            raise UserError(model, "Only the champion is deployed.", f"Run `modelyard promote {name} {version}` first.")
    done = Deployed(name, version, target.place, dry_run)
    if on == "kserve":
        done.manifest = inference_service(_release(done, target), target.cloud, target.settings)
        _record(done, target)
        return done
    with (vertex := Vertex(target.cloud)).explained():
        endpoint, release = Endpoint(vertex, target.settings, done.act), _release(done, target)
        _record(done, target)  # Before the traffic moves, so that a rollback knows of it even after a kill.
        endpoint.send(release, lambda split, key: shared_out(split, key, target.settings.traffic))
    with store.connected() as client:
        ledger = Ledger(client, name)
    # Deploying takes many minutes, and a rollback meanwhile found nothing here to move.
    if version in ledger.withdrawn and ledger.champion and not dry_run:
        _replace(Deployed(name, ledger.champion, target.place, dry_run), target, version)
        raise UserError(target.place, f"Version {version} was rolled back meanwhile.", "The champion serves instead.")
    return done


def _release(done: Deployed, target: Target) -> Release:
    with store.connected() as client:
        model = names.load_version(client, done.name, str(done.version))
    if store.is_local() and EditLog(done.name).read():
        cause = "This model has operators' edits, which an endpoint could not read from this registry."
        raise UserError(store.place(), cause, "Use an MLflow server that the endpoint can reach.")
    folder = target.cloud.place(f"models/{slug(done.name)}/{done.version}-{model.digest[:12]}")
    if not locations.exists(f"{folder}/{MANIFEST}") and done.act(f"Upload version {done.version} to {folder}."):
        with tempfile.TemporaryDirectory() as scratch:
            model.save(scratch)
            for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == MANIFEST):
                locations.upload(path, f"{folder}/{path.name}")  # The manifest last, since it says that all is there.
    environment = store.variables() if model.takes_edits and not store.is_local() else {}
    image = target.cloud.serving_image or ""
    model_id = f"{slug(done.name)}-v{done.version}-{digest(json.dumps([folder, image, environment]))[:8]}"
    arguments = ["serve", "--name", done.name, "--version", str(done.version)]
    title = title_of(done.name, done.version)
    return Release(title, model_id, folder, image, arguments, environment, model.example_row())


def _records(journal: Journal) -> list[tuple[Target, int]]:
    return [
        (Target.model_validate(entry["target"]), entry["version"]) for entry in journal.lists().get(DEPLOYMENTS, [])
    ]


def _record(done: Deployed, target: Target) -> None:
    entry = {"when": now(), "who": who(), "version": done.version, "target": target.model_dump(exclude_defaults=True)}
    with store.connected() as client:
        journal = Journal.of(client, done.name)
        while not done.dry_run:
            records = _records(journal)
            latest = [record for record in records if record[0].place == target.place][-1:]
            if latest == [(target, done.version)] or journal.write(DEPLOYMENTS, len(records), entry):
                return


def follow_rollback(name: str, bad: int, good: int) -> list[str]:
    """Give the bad version's traffic to the good one. Returns a sentence for each place that still serves the bad."""
    with store.connected() as client:
        records = _records(Journal.of(client, name))
    had_it, left = {target.place for target, version in records if version == bad}, []
    latest = {target.place: (target, version) for target, version in records if target.place in had_it}
    for target, version in latest.values():
        again = f"modelyard deploy {name} --on {target.on} --endpoint {target.settings.endpoint}"
        if target.on == "vertex":
            try:
                _replace(Deployed(name, good, target.place, dry_run=False), target, bad)
            except ExplainedError as error:
                left.append(f"{target.place} may still serve version {bad}. {error.cause} Run `{again}`.")
        elif version == bad:
            left.append(f"{target.place} still serves version {bad}. Apply what `{again}` writes.")
    return left


def _replace(done: Deployed, target: Target, bad: int) -> None:
    with (vertex := Vertex(target.cloud)).explained():
        endpoint = Endpoint(vertex, target.settings, done.act)
        if not (losers := endpoint.serving(title_of(done.name, bad))):
            return

        def without_them(split: Split, key: str) -> Split:
            share = sum(percent for other, percent in split.items() if other in (key, *losers))
            return {other: percent for other, percent in split.items() if other not in losers} | {key: share}

        release = _release(done, target)
        _record(done, target)
        endpoint.send(release, without_them)
