"""Turn the functions in `steps.py` into KFP components and tasks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kfp import dsl

import modelyard
from modelyard.pipelines.status import EVENTS_OPTION
from modelyard.registry import store
from modelyard.settings import CloudSettings, Resources, StepKey

DEFAULT_IMAGE = f"modelyard-train:{modelyard.__version__}"
STEP_KEYS: dict[str, StepKey] = {
    "split": "split",
    "embed": "embed",
    "pretrain": "pretrain",
    "assemble": "assemble",
    "evaluate": "evaluate",
    "refit": "refit",
    "register": "register",
    "build_features": "features",
    "train_part": "train",
    "list_items": "index",
    "build_index": "index",
    "score_population": "predict",
    "predict_shard": "predict",
}


def component(step: Callable[..., Any], image: str = DEFAULT_IMAGE) -> Any:
    """One of `modelyard.pipelines.steps` as a component that installs nothing, and shows no rows in a console."""
    return dsl.component(step, base_image=image, install_kfp_package=False, artifact_previews=False)


@dataclass(frozen=True)
class Runtime:
    """How a pipeline's tasks are to run."""

    image: str = DEFAULT_IMAGE
    parallelism: int = 0
    """How many parts of a fan-out run at once; 0 leaves that to the cluster."""
    resources: dict[StepKey, Resources] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    events: str = ""
    """The gs:// folder under which each run's steps leave their records."""
    gpu_type: str = "NVIDIA_TESLA_T4"
    user: str = ""
    """Who the history names. Only uncached tasks are told, since a variable is part of the cache key."""

    def task(self, name: str, step: Callable[..., Any], cached: bool = True, **inputs: Any) -> Any:
        task = component(step, self.image)(**inputs).set_display_name(name).set_caching_options(cached)
        user = {"MODELYARD_USER": self.user} if self.user and not cached else {}
        for variable, value in (self.variables | user).items():
            task.set_env_variable(variable, value)
        if self.events:
            # The back end fills the run's id in after it has worked out the cache key.
            task.container_spec.args += [EVENTS_OPTION, self.events, dsl.PIPELINE_JOB_ID_PLACEHOLDER]
        asked: dict[str, Any] = {}
        for key in ("default", STEP_KEYS.get(step.__name__, "default")):
            asked |= self.resources.get(key, Resources()).model_dump(exclude_none=True)
        if "cpu" in asked:
            task.set_cpu_request(asked["cpu"]).set_cpu_limit(asked["cpu"])
        if "memory" in asked:
            task.set_memory_request(asked["memory"]).set_memory_limit(asked["memory"])
        if asked.get("gpu"):
            task.set_accelerator_type(asked.get("gpu_type", self.gpu_type)).set_accelerator_limit(asked["gpu"])
        return task


def runtime_of(cloud: CloudSettings, gpu_type: str = Runtime.gpu_type) -> Runtime:
    """For a cluster. Settings that are missing are left out, so that a pipeline compiles without any."""
    variables = {} if store.is_local(seen_from=store.shared_uri() or "") else store.variables()
    if cloud.bucket:
        variables |= {"MODELYARD_BUCKET": cloud.bucket, "MODELYARD_EMBEDDINGS": cloud.place("embeddings")}
    events = cloud.place("events") if cloud.bucket else ""
    return Runtime(cloud.image or DEFAULT_IMAGE, 0, cloud.resources, variables, events, gpu_type)
