"""Vertex AI Pipelines and Kubeflow, behind one interface."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from google.api_core.exceptions import RetryError

from modelyard.errors import UserError, service_failure
from modelyard.registry.vertex import ENDPOINT, Vertex, patient
from modelyard.settings import CloudSettings

CONSOLE = "https://console.cloud.google.com/vertex-ai"
KUBEFLOW_TOKEN = "MODELYARD_KUBEFLOW_TOKEN"


class Order(NamedTuple):
    title: str
    """Fit to be a resource's id."""
    pipeline: Any
    arguments: dict[str, Any]


class Handle(NamedTuple):
    resource: str
    console: str


class Ending(NamedTuple):
    succeeded: bool
    said: str


class Platform(Protocol):
    gpu_type: str

    @property
    def address(self) -> str:
        """Of its API, if that is not Google's."""

    def submit(self, order: Order) -> Handle: ...

    def schedule(self, order: Order, cron: str) -> Handle:
        """Create the schedule of that title, or replace it. A firing waits for the one before to end."""

    def ending(self, run: Handle) -> Ending | None:
        """None while it runs."""


class VertexPipelines:
    gpu_type = "NVIDIA_TESLA_T4"
    ENDS = ("SUCCEEDED", "FAILED", "CANCELLED")

    def __init__(self, cloud: CloudSettings) -> None:
        cloud.require("project", "region", "bucket", "image")
        self.cloud, self.vertex = cloud, Vertex(cloud)

    @property
    def address(self) -> str:
        return os.environ.get(ENDPOINT, "")

    def _job(self, order: Order) -> Any:
        from google.cloud.aiplatform_v1 import PipelineJob
        from google.protobuf import json_format

        described = {
            "displayName": order.title,
            "pipelineSpec": json_format.MessageToDict(order.pipeline.pipeline_spec),
            "runtimeConfig": {"gcsOutputDirectory": self.cloud.place("pipelines"), "parameterValues": order.arguments},
            "serviceAccount": self.cloud.service_account or "",
        }
        return PipelineJob.from_json(json.dumps(described))

    def submit(self, order: Order) -> Handle:
        with self.vertex.explained():
            self.vertex.create(
                "Pipeline", "create_pipeline_job", pipeline_job=self._job(order), pipeline_job_id=order.title
            )
        link = f"{CONSOLE}/locations/{self.cloud.region}/pipelines/runs/{order.title}?project={self.cloud.project}"
        return Handle(f"{self.vertex.parent}/pipelineJobs/{order.title}", link)

    def schedule(self, order: Order, cron: str) -> Handle:
        vertex = self.vertex
        changed = {
            "cron": cron,
            "create_pipeline_job_request": {"parent": vertex.parent, "pipeline_job": self._job(order)},
        }
        with vertex.explained():
            listed = vertex.call(
                "Schedule", "list_schedules", parent=vertex.parent, filter=f'display_name="{order.title}"'
            )
            if name := next((found.name for found in listed if found.state.name != "COMPLETED"), None):
                vertex.call(
                    "Schedule",
                    "update_schedule",
                    schedule={"name": name, **changed},
                    update_mask={"paths": list(changed)},
                )
            else:
                limits = {"max_concurrent_run_count": 1, "max_concurrent_active_run_count": 1}
                created = {"display_name": order.title, **limits, **changed}
                name = vertex.call("Schedule", "create_schedule", parent=vertex.parent, schedule=created).name
        path = f"pipelines/locations/{self.cloud.region}/schedules/{name.rpartition('/')[2]}"
        return Handle(name, f"{CONSOLE}/{path}?project={self.cloud.project}")

    def ending(self, run: Handle) -> Ending | None:
        with self.vertex.explained():
            job = self.vertex.call("Pipeline", "get_pipeline_job", name=run.resource)
        state = job.state.name.removeprefix("PIPELINE_STATE_")
        return Ending(state == "SUCCEEDED", f"{state} {job.error.message}".strip()) if state in self.ENDS else None


class Kubeflow:
    gpu_type = "nvidia.com/gpu"
    ENDS = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
    EXPERIMENT = "modelyard"

    def __init__(self, cloud: CloudSettings) -> None:
        cloud.require("kubeflow_host", "bucket", "image")
        self.cloud, self.address, self._client = cloud, (cloud.kubeflow_host or "").rstrip("/"), None

    def _call(self, method: str, **arguments: Any) -> Any:
        import kfp
        from kfp_server_api import ApiException
        from urllib3.exceptions import HTTPError

        def attempt() -> Any:
            # The token may be a file, such as one that Kubernetes renews.
            token = os.environ.get(KUBEFLOW_TOKEN, "")
            token = Path(token).read_text().strip() if token.startswith("/") else token
            self._client = self._client or kfp.Client(
                self.address, namespace=self.cloud.namespace or "kubeflow", existing_token=token
            )
            return getattr(self._client, method)(**arguments)

        try:
            with contextlib.redirect_stdout(sys.stderr):  # The client prints links.
                try:
                    return patient()(attempt)()
                except ApiException as error:
                    if error.status != 401:
                        raise
                    self._client = None  # A new one signs in again.
                    return patient()(attempt)()
        except (ApiException, HTTPError, OSError, RetryError) as error:
            cause = f"Kubeflow failed ({' '.join(str(getattr(error, 'body', None) or error).split())[:300]})."
            # A token's file that cannot be read is as good as no token.
            status = 401 if isinstance(error, FileNotFoundError | PermissionError) else getattr(error, "status", None)
            fix = f"Check `kubeflow_host`, `namespace` and {KUBEFLOW_TOKEN}."
            raise service_failure(status, self.address, cause, fix) from error

    @contextlib.contextmanager
    def _request(self, order: Order) -> Iterator[dict[str, Any]]:
        from kfp import compiler

        with tempfile.TemporaryDirectory() as scratch:
            compiler.Compiler().compile(order.pipeline, path := f"{scratch}/pipeline.yaml")
            experiment = self._call("create_experiment", name=self.EXPERIMENT, namespace=self.cloud.namespace)
            yield {
                "experiment_id": experiment.experiment_id,
                "job_name": order.title,
                "pipeline_package_path": path,
                "params": order.arguments,
                "pipeline_root": self.cloud.place("pipelines"),
                "service_account": self.cloud.kubernetes_account,
            }

    def submit(self, order: Order) -> Handle:
        with self._request(order) as request:
            run = self._call("run_pipeline", **request).run_id
        return Handle(run, f"{self.address}/#/runs/details/{run}")

    def schedule(self, order: Order, cron: str) -> Handle:
        """Kubeflow cannot change a recurring run, and its cron starts with the seconds."""
        if "TZ=" in cron:
            raise UserError("--schedule", "Kubeflow's schedules have no time zone.", "Write the time in the cluster's.")
        with self._request(order) as request:
            named = json.dumps(
                {"predicates": [{"key": "display_name", "operation": "EQUALS", "stringValue": order.title}]}
            )
            before = self._call(
                "list_recurring_runs", experiment_id=request["experiment_id"], filter=named
            ).recurring_runs
            options = {"cron_expression": f"0 {cron}", "max_concurrency": 1, "no_catchup": True}
            made = self._call("create_recurring_run", **request, **options).recurring_run_id
        for old in before or []:
            self._call("delete_recurring_run", recurring_run_id=old.recurring_run_id)
        return Handle(made, f"{self.address}/#/recurringrun/details/{made}")

    def ending(self, run: Handle) -> Ending | None:
        found = self._call("get_run", run_id=run.resource)
        said = f"{found.state} {found.error.message if found.error else ''}".strip()
        return Ending(found.state == "SUCCEEDED", said) if found.state in self.ENDS else None


PLATFORMS: dict[str, type[VertexPipelines] | type[Kubeflow]] = {"vertex": VertexPipelines, "kubeflow": Kubeflow}
