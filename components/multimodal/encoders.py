"""Find the frozen network that a job's `encoder` names, without loading it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from modelyard.components.multimodal.job import DEFAULT_ENCODER, LINEAR, CatalogJob
from modelyard.errors import ServiceError, UserError, disk_failure
from modelyard.locations import is_cloud, local_folder
from modelyard.storage import digest, file_digest

VGG16 = "timm/vgg16.tv_in1k"
CONFIG = "config.json"
NEEDED_FILES = ["*.json", "*.safetensors", "*.txt"]


def is_folder(job: CatalogJob) -> bool:
    return Path(job.encoder).is_absolute() or is_cloud(job.encoder)


def _hub_name(job: CatalogJob) -> str:
    return VGG16 if job.encoder == LINEAR else job.encoder


@contextmanager
def _hub(job: CatalogJob) -> Iterator[None]:
    from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

    disable_progress_bars()
    try:
        yield
    except (OSError, ValueError) as error:
        if outage := disk_failure(error) or _hub_outage(error):
            raise outage from error
        cause = f"{job.encoder!r} is no folder, and the model hub does not give it ({type(error).__name__})."
        fix = f"Check the network, or name a folder, `linear` or a model such as {DEFAULT_ENCODER}."
        raise job.error("encoder", cause, fix) from None


def _hub_outage(error: Exception) -> ServiceError | None:
    from huggingface_hub.errors import LocalEntryNotFoundError

    # The hub's client raises LocalEntryNotFoundError when it gets no answer and has no copy of its own.
    status = getattr(getattr(error, "response", None), "status_code", 0)
    if isinstance(error, LocalEntryNotFoundError) or status >= 500 or status == 429:
        return ServiceError("the model hub", f"It cannot be reached ({type(error).__name__}).", "Try again later.")
    return None


def _config(job: CatalogJob) -> Path:
    from huggingface_hub import hf_hub_download

    if is_folder(job):
        if not (path := local_folder(job.encoder) / CONFIG).is_file():
            cause = f"The encoder's folder {job.encoder} is missing, or has no {CONFIG}."
            raise job.error("encoder", cause, "Put there what transformers' `save_pretrained` wrote.")
        return path
    with _hub(job):
        return Path(hf_hub_download(_hub_name(job), CONFIG, revision=job.revision))


def current_revision(job: CatalogJob) -> str:
    folder = _config(job).parent
    if not is_folder(job):
        return folder.name  # The hub's cache names a snapshot after its commit.
    files = sorted(path for pattern in NEEDED_FILES for path in folder.glob(pattern))
    return digest("".join(path.name + file_digest(path) for path in files))[:40]


def reads_text(job: CatalogJob) -> bool:
    """Whether the network has a text side. Without one, word vectors stand in."""
    return "text_config" in json.loads(_config(job).read_bytes())


def folder_of(job: CatalogJob) -> Path:
    """The very weights that the job was settled with, downloaded if need be."""
    from huggingface_hub import snapshot_download

    if not is_folder(job):
        with _hub(job):
            return Path(snapshot_download(_hub_name(job), revision=job.revision, allow_patterns=NEEDED_FILES))
    if current_revision(job) != job.revision:
        raise UserError(job.encoder, "This encoder has changed since training.", "Restore it, or train again.")
    return local_folder(job.encoder)
