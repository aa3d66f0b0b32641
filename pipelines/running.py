"""`run` and batch prediction, on this machine or in the cloud."""

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from modelyard.errors import UserError, suggestion
from modelyard.pipelines import step_names
from modelyard.pipelines.local import kfp_process
from modelyard.pipelines.outcome import RunResult, Submitted, result_of
from modelyard.pipelines.places import RunsOn
from modelyard.pipelines.progress import Display, Progress
from modelyard.registry.store import refuse_fresh_runner

if TYPE_CHECKING:
    from modelyard.job import Job
    from modelyard.settings import CloudSettings

JobFile = str | os.PathLike[str] | None


def run(
    job: JobFile = None, /, *, on: RunsOn = "local", wait: bool = True, schedule: str | None = None, **settings: Any
) -> RunResult | Submitted:
    """Train, evaluate, register and gate through the KFP pipeline. Keywords override the job file.

    With `wait=False` or a `schedule`, a remote run gives only where it was submitted.
    """
    refuse_fresh_runner()
    return run_job(job, settings, Display(), on, wait, schedule)


def run_job(
    job_file: JobFile,
    overrides: Mapping[str, Any],
    display: Display,
    on: RunsOn = "local",
    wait: bool = True,
    schedule: str | None = None,
) -> RunResult | Submitted:
    if on != "local":
        from modelyard.pipelines.remote import run_remotely

        if on not in get_args(RunsOn):
            raise UserError("on", f"Nothing runs on {on!r}.", suggestion(on, get_args(RunsOn)))
        return run_remotely(_read(job_file, overrides), on, display, wait, schedule)
    if schedule or not wait:
        raise UserError("run", "A local run can be neither scheduled nor left running.", "Add --on vertex or kubeflow.")
    with kfp_process() as process:
        job = _read(job_file, overrides)  # Only now, so that its imports and the child's overlap.
        arguments = {"job": os.fspath(job_file or ""), "overrides": json.dumps(dict(overrides), default=_plain)}
        process.run(job.kind, arguments, progress := Progress.of_job(job, display))
        return result_of(progress)


def _read(job_file: JobFile, overrides: Mapping[str, Any]) -> "Job":
    from modelyard.job_file import load_job

    job = load_job(job_file, overrides)
    for key in filter(job.holds, job.inputs()):
        raise job.error(key, "A pipeline reads files, not frames.", "Save the frame and give its path, or use `fit`.")
    return job


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value) if isinstance(value, os.PathLike) else list(value)


def predict_in_shards(arguments: dict[str, Any], on: RunsOn, cloud: "CloudSettings", display: Display) -> int:
    """Run the batch-prediction pipeline, and count the rows that it wrote."""
    progress = Progress([step_names.CUT, step_names.PREDICT, step_names.JOIN], [step_names.PREDICT], display)
    if on == "local":
        with kfp_process() as process:
            process.run(step_names.BATCH_PIPELINE, arguments, progress)
    else:
        from modelyard.pipelines.remote import predict_remotely

        predict_remotely(arguments, on, cloud, progress)
    return int(progress.first["predicted"]["rows"])
