"""Move a Vertex endpoint's traffic to a version, check it with a real prediction, and undo the move if that fails."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from modelyard.errors import UserError
from modelyard.registry.vertex import Vertex
from modelyard.settings import DeploySettings
from modelyard.storage import digest

Split = dict[str, int]
"""Percent of the traffic, by deployed model's id."""
PORT, MARK = 8080, "modelyard "
NEW = "0"
"""In a split, the model that is being deployed."""


class Release(NamedTuple):
    """One version in one serving image."""

    title: str
    model_id: str
    folder: str
    image: str
    arguments: list[str]
    environment: dict[str, str]
    example: dict[str, Any]


def title_of(name: str, version: int | str) -> str:
    return f"{MARK}{name} v{version}"


def shared_out(split: Split, taker: str, share: int) -> Split:
    """The others divide what is left as they divided the whole. If there are none, the taker gets it all."""
    others = {key: percent for key, percent in split.items() if key != taker and percent}
    scaled = {key: percent * (100 - share) // sum(others.values()) for key, percent in others.items()}
    if not scaled:
        return {taker: 100}
    scaled[max(others, key=others.__getitem__)] += 100 - share - sum(scaled.values())
    return {key: percent for key, percent in scaled.items() if percent} | {taker: share}


class Endpoint:
    def __init__(self, vertex: Vertex, settings: DeploySettings, act: Callable[[str], bool]) -> None:
        """`act` is told each change before it is made, and says whether to make it."""
        self.vertex, self.settings, self.act = vertex, settings, act
        self.name = f"{vertex.parent}/endpoints/{settings.endpoint}"
        self._read()

    def _read(self) -> None:
        found = self.vertex.found("Endpoint", "get_endpoint", self.name)
        self.exists, self.deployed = found is not None, list(found.deployed_models) if found else []
        self.split: Split = {key: percent for key, percent in found.traffic_split.items() if percent} if found else {}

    def serving(self, title: str) -> list[str]:
        return [model.id for model in self.deployed if model.display_name == title and model.id in self.split]

    def _id_of(self, release: Release) -> str | None:
        is_it = (model for model in self.deployed if model.model.partition("@")[0].endswith(f"/{release.model_id}"))
        return next((model.id for model in is_it), None)

    def send(self, release: Release, wanted: Callable[[Split, str], Split]) -> None:
        """`wanted` gives the new split, from the present one and the release's key in it."""
        before, known = self.split, self._id_of(release)
        split = wanted(before, known or NEW)
        said = f"{split[known or NEW]}% of the traffic of {self.name}"
        if not known and not self._deploy(release, split, said):
            return self._tidy(split)
        if known and split != before:
            if not self.act(f"Send {said} to {release.title}."):
                return self._tidy(split)
            self._set(split)
        self._read()
        if fault := self._fault(release):
            # A deployment that was cut short before its check has left the earlier models deployed.
            fallback = before if self.split != before else self._without(self._id_of(release))
            if is_undone := fallback is not None:
                self._undo(fallback or {}, release)
            state = "The change was undone." if is_undone else "Nothing was changed."
            raise UserError(self.name, f"{release.title} failed its check: {fault} {state}", "See the endpoint's logs.")
        return self._tidy(self.split)

    def _deploy(self, release: Release, split: Split, said: str) -> bool:
        vertex, settings, model = self.vertex, self.settings, f"{self.vertex.parent}/models/{release.model_id}"
        if not vertex.found("Model", "get_model", model) and self.act(f"Create the Vertex model {model}."):
            container = {
                "image_uri": release.image,
                "args": release.arguments,
                "env": [{"name": name, "value": value} for name, value in release.environment.items()],
                "ports": [{"container_port": PORT}],
                "predict_route": "/predict",
                "health_route": "/health",
            }
            described = {"display_name": release.title, "artifact_uri": release.folder, "container_spec": container}
            vertex.create("Model", "upload_model", model_id=release.model_id, model=described)
        if not self.exists and self.act(f"Create the endpoint {self.name}."):
            vertex.create(
                "Endpoint",
                "create_endpoint",
                endpoint_id=settings.endpoint,
                endpoint={"display_name": settings.endpoint},
            )
        if not self.act(f"Deploy {release.title} on {settings.machine_type} with {said}, and check it."):
            return False
        replicas = {
            "min_replica_count": settings.min_replicas,
            "max_replica_count": max(settings.min_replicas, settings.max_replicas),
        }
        deployed = {
            "id": str(int(digest(release.model_id), 16) % (9 * 10**9) + 10**9),  # So that a retry cannot deploy twice.
            "model": model,
            "display_name": release.title,
            "service_account": vertex.cloud.service_account,
            "dedicated_resources": {"machine_spec": {"machine_type": settings.machine_type}, **replicas},
        }
        vertex.call("Endpoint", "deploy_model", endpoint=self.name, deployed_model=deployed, traffic_split=split)
        return True

    def _fault(self, release: Release) -> str | None:
        """A request cannot choose its model, so it is repeated until the release is all but sure to have had one."""
        from google.api_core.exceptions import GoogleAPIError
        from google.cloud.aiplatform_v1 import PredictRequest

        key = self._id_of(release) or ""
        request = PredictRequest.from_json(json.dumps({"endpoint": self.name, "instances": [release.example]}))
        for _ in range(math.ceil(1200 / self.split.get(key, 100))):
            try:
                reply = self.vertex.call("Prediction", "predict", request)
            except GoogleAPIError as error:
                return f"a prediction gave {str(error)[:300]}."
            if reply.deployed_model_id == key:
                return None if len(reply.predictions) == 1 and reply.predictions[0] else "it gave no answer."
        return "it was given none of the requests."

    def _set(self, split: Split) -> None:
        change = {"endpoint": {"name": self.name, "traffic_split": split}, "update_mask": {"paths": ["traffic_split"]}}
        self.vertex.call("Endpoint", "update_endpoint", **change)

    def _without(self, key: str | None) -> Split | None:
        others = [model.id for model in self.deployed if model.id != key]
        heir = max(reversed(others), key=lambda other: self.split.get(other, 0), default=None)
        rest = {other: percent for other, percent in self.split.items() if other != key}
        return None if heir is None else rest | {heir: rest.get(heir, 0) + self.split.get(key or "", 0)}

    def _undo(self, before: Split, release: Release) -> None:
        self._set(before)
        if self._id_of(release) not in before:
            self.vertex.call("Endpoint", "undeploy_model", endpoint=self.name, deployed_model_id=self._id_of(release))

    def _tidy(self, split: Split) -> None:
        """A model without traffic still costs its machines. Those that others deployed are theirs to remove."""
        for model in self.deployed:
            is_idle = model.id not in split and model.display_name.startswith(MARK)
            if is_idle and self.act(f"Undeploy {model.display_name}, which has no traffic."):
                self.vertex.call("Endpoint", "undeploy_model", endpoint=self.name, deployed_model_id=model.id)
