"""Files named by a local path or by a gs:// address, read and written the same way."""

import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from modelyard.errors import UserError, service_failure
from modelyard.storage import digest, file_digest, home, written_whole

CLOUD = "gs://"


def is_cloud(location: object) -> bool:
    return isinstance(location, str) and location.startswith(CLOUD)


def joined(folder: str, path: str) -> str:
    """`path` as seen from `folder`, unless it is absolute. It may be written as on Windows."""
    path = path.replace("\\", "/")
    if is_cloud(path):
        return path
    if is_cloud(folder) and not path.startswith("/"):
        return CLOUD + posixpath.normpath(posixpath.join(folder.removeprefix(CLOUD), path))
    return os.path.normpath((Path(folder) / os.path.expanduser(path)).absolute())  # noqa: PTH111 (Path's raises.)


def folder_of(location: str) -> str:
    return posixpath.dirname(location) or "."


@cache
def _client() -> Any:
    from google.cloud import storage

    return storage.Client(project=None)  # Objects belong to a bucket, so no project has to be found.


@contextmanager
def _blob(address: str) -> Iterator[Any]:
    """The client retries each call on 429 and 5xx. A missing object raises what a missing file does."""
    from google.api_core import exceptions
    from google.auth.exceptions import GoogleAuthError
    from requests import RequestException

    bucket, _, name = address.removeprefix(CLOUD).partition("/")
    try:
        yield _client().bucket(bucket).blob(name)
    except exceptions.NotFound:
        raise FileNotFoundError(2, "No such object or bucket", address) from None
    except (exceptions.GoogleAPIError, GoogleAuthError, RequestException) as error:
        cause = f"Cloud Storage failed ({str(error).splitlines()[0][:200]})."
        fix = "Check your access to the bucket; `gcloud auth application-default login` signs in."
        raise service_failure(google_status(error), address, cause, fix) from error


def google_status(error: Exception) -> object:
    """The HTTP status that an error of Google's clients stands for. It is None if nothing answered."""
    from google.auth.exceptions import GoogleAuthError, TransportError

    if isinstance(error, GoogleAuthError):
        return None if isinstance(error, TransportError) or error.retryable else HTTPStatus.UNAUTHORIZED
    return getattr(error, "code", None)


def read_bytes(location: str) -> bytes:
    if not is_cloud(location):
        return Path(location).read_bytes()
    with _blob(location) as blob:
        return bytes(blob.download_as_bytes())


def content_digest(location: str) -> str:
    """Cloud Storage keeps a checksum of each object, so nothing is downloaded."""
    if not is_cloud(location):
        return file_digest(Path(location))
    with _blob(location) as blob:
        blob.reload()
        return digest(f"{blob.size} {blob.crc32c} {blob.md5_hash}")


def exists(location: str) -> bool:
    if not is_cloud(location):
        return os.path.isfile(location)  # noqa: PTH113 (Path's raises on a name that is too long.)
    with _blob(location) as blob:
        return bool(blob.name and blob.exists())


def files_under(folder: str) -> list[str]:
    if not is_cloud(folder):
        found = (path for path in Path(folder).rglob("*") if path.is_file())
        return sorted(str(path) for path in found if "/." not in f"/{path.relative_to(folder).as_posix()}")
    with _blob(folder.rstrip("/") + "/") as blob:
        names = (found.name for found in blob.bucket.list_blobs(prefix=blob.name))
        return sorted(f"{CLOUD}{blob.bucket.name}/{name}" for name in names if not name.endswith("/"))


def local_copy(location: str) -> Path:
    """The file itself, or a download that is kept for as long as the object stays the same."""
    if not is_cloud(location):
        return Path(location)
    with _blob(location) as blob:
        blob.reload()  # This pins the generation, so the download is of what was digested.
        copy = home() / "cache/downloads" / digest(f"{location} {blob.crc32c} {blob.size}")[:32] / Path(blob.name).name
        if not copy.is_file():
            with written_whole(copy) as draft:
                blob.download_to_filename(str(draft))
    return copy


@cache
def local_folder(location: str) -> Path:
    """The folder itself, or a download of the files directly in it."""
    if not is_cloud(location):
        return Path(location)
    copies = [local_copy(file) for file in files_under(location) if folder_of(file) == location.rstrip("/")]
    folder = home() / "cache/downloads" / digest(str(copies))[:32]
    if not folder.is_dir():
        with written_whole(folder) as draft:
            draft.mkdir()
            for copy in copies:
                (draft / copy.name).hardlink_to(copy)
    return folder


@contextmanager
def written(location: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write a file at. It reaches `location` whole, and only when the block succeeds."""
    location = os.fspath(location)
    if not is_cloud(location):
        with written_whole(Path(location)) as draft:
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix="modelyard-") as scratch:
        yield (draft := Path(scratch) / posixpath.basename(location))
        upload(draft, location)


def upload(path: Path, address: str) -> None:
    try:
        with _blob(address) as blob:
            blob.upload_from_filename(str(path))
    except FileNotFoundError:
        raise UserError(address, "There is no such bucket.", "Create it first; modelyard never does.") from None
