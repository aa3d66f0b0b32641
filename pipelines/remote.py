"""A pipeline on Vertex AI or Kubeflow: check, upload, submit, and follow the records that its steps leave."""

import json
import os
import re
import secrets
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelyard import locations
from modelyard.errors import UserError
from modelyard.job import Job
from modelyard.kinds import kind_named
from modelyard.pipelines import step_names
from modelyard.pipelines.dag import pipeline_named
from modelyard.pipelines.fingerprint import settled
from modelyard.pipelines.outcome import RunResult, Submitted, failure_of, result_of
from modelyard.pipelines.platforms import PLATFORMS, Handle, Order, Platform
from modelyard.pipelines.progress import Display, Progress
from modelyard.pipelines.tasks import Runtime, runtime_of
from modelyard.pipelines.uploads import Uploader
from modelyard.registry import cloud_run, names, store
from modelyard.registry.journal import who
from modelyard.registry.vertex import slug
from modelyard.settings import CloudSettings, ReadSettings
from modelyard.tables.reading import read_batches
from modelyard.tables.writing import check_writable
from modelyard.words import silenced, tell

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.5, 10
CRON = re.compile(r"((CRON_)?TZ=\S+ +)?([\w*/,?-]+ +){4}[\w*/,?-]+")


def _platform(on: str, cloud: CloudSettings) -> tuple[Platform, Runtime]:
    platform = PLATFORMS[on](cloud)
    if store.is_local(seen_from=platform.address):
        cause = "A remote run cannot reach this registry, so its model would be lost with its machines."
        raise UserError(store.place(), cause, "Set MLFLOW_TRACKING_URI to an MLflow server that the steps can reach.")
    if cloud.service_account:
        os.environ.setdefault(cloud_run.ACCOUNT, cloud.service_account)
    return platform, replace(runtime_of(cloud, platform.gpu_type), user=who())


def run_remotely(job: Job, on: str, display: Display, wait: bool, cron: str | None) -> RunResult | Submitted:
    cloud = job.cloud.with_environment()
    platform, runtime = _platform(on, cloud)
    if cron and not CRON.fullmatch(cron := cron.strip()):
        raise UserError("--schedule", f"{cron!r} is not a schedule.", "Give cron's five fields, such as '0 3 1 * *'.")
    if cron and not locations.is_cloud(job.data):
        raise job.error("data", "A schedule would train on today's copy for ever.", "Keep the data at a gs:// address.")
    with silenced():
        checked = settled(job)
    arguments = {"job": Uploader(cloud).job(job.replacing(cloud=cloud), checked)}
    pipeline = pipeline_named(job.kind, runtime)
    if cron:
        return Submitted(job.name, *platform.schedule(Order(f"modelyard-{slug(job.name)}", pipeline, arguments), cron))
    run, receipt = _submit(platform, cloud, job.name, pipeline, arguments)
    if not wait:
        return Submitted(job.name, *run)
    _follow(platform, run, receipt, progress := Progress.of_job(checked, display))
    return result_of(progress)


def predict_remotely(arguments: dict[str, Any], on: str, cloud: CloudSettings, progress: Progress) -> None:
    cloud = cloud.with_environment()
    (platform, runtime), upload = _platform(on, cloud), Uploader(cloud)
    if not locations.is_cloud(output := arguments["output"]):
        raise UserError(output, "A remote run cannot write to this machine.", "Give a gs:// address.")
    check_writable(output)
    model, table = names.load(arguments["model"]), arguments["table"]
    stated = ReadSettings.of_options(arguments.get("encoding"), arguments.get("header_rows"))
    next(read_batches(table, model.read_options(stated)))
    with tempfile.TemporaryDirectory() as scratch:
        if (kind := kind_named(model.job.kind)).indexes:
            changed = kind.indexer.portable(model.job.replacing(data=table, holdout=0.2), upload, Path(scratch))
            table = changed.get("data", table)
        arguments |= {
            "model": upload(arguments["model"]) if names.is_saved(arguments["model"]) else arguments["model"],
            "table": upload(table, is_table=True),
        }
    pipeline = pipeline_named(step_names.BATCH_PIPELINE, runtime)
    _follow(platform, *_submit(platform, cloud, "predict", pipeline, arguments), progress)


def _submit(
    platform: Platform, cloud: CloudSettings, name: str, pipeline: Any, arguments: dict[str, Any]
) -> tuple[Handle, str]:
    title = f"{slug(name)}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
    receipt = cloud.place(f"receipts/{title}")
    run = platform.submit(Order(title, pipeline, arguments | {"receipt": receipt}))
    tell(f"Submitted. It goes on even if this command ends: {run.console}")
    return run, receipt


def _follow(platform: Platform, run: Handle, receipt: str, progress: Progress) -> None:
    """The first step writes into the receipt where this run's records are."""
    folder, seen, pause, ending = None, set[str](), FIRST_POLL_SECONDS, None
    while ending is None:
        time.sleep(pause)
        ending, pause = platform.ending(run), min(LONGEST_POLL_SECONDS, 1.1 * pause)
        folder = folder or (locations.read_bytes(receipt).decode() if locations.exists(receipt) else None)
        for record in locations.files_under(folder) if folder else []:
            if record.endswith(".json") and record not in seen:
                seen.add(record)
                progress.record(json.loads(locations.read_bytes(record)))
    if not ending.succeeded:
        raise failure_of(progress, f"The run's state is {ending.said}. Its logs are at {run.console}")
