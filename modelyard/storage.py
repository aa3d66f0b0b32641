"""Where state lives, how files are written whole, and digests of what went into a run."""

import hashlib
import importlib.resources
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import modelyard
from modelyard.errors import UserError, disk_failure

FLOORS = ("components", "registry", "pipelines", "serving", "cli")
NOT_IN_TRAINING = ("modelyard/serving/", "modelyard/cli/")


def home() -> Path:
    return Path(os.environ.get("MODELYARD_HOME") or ".modelyard").expanduser().absolute()


@contextmanager
def written_whole(target: Path) -> Iterator[Path]:
    """A path to write a file or folder at. It takes `target`'s place only when the block succeeds."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=target.parent, prefix=".writing-"))
    except OSError as error:
        cause = f"Cannot write here ({error.strerror})."
        raise disk_failure(error) or UserError(str(target), cause, "Choose another place.") from None
    try:
        draft = scratch / f"new{''.join(target.suffixes)}"
        yield draft
        if target.is_dir():
            if not draft.is_dir():
                raise UserError(str(target), "This is a folder.", "Give the path of a file.")
            target.rename(scratch / "replaced")
        draft.replace(target)
    except Exception as error:
        if failure := disk_failure(error):
            raise failure from error
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def outputs_of(name: str) -> Path:
    return home() / "outputs" / name


def digest(content: bytes | str) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_files() -> dict[str, Path]:
    """The package's files by their installed names. A checkout keeps the floors in separate folders."""
    roots = {"modelyard": Path(modelyard.__file__).parent}
    roots |= {f"modelyard/{floor}": Path(str(importlib.resources.files(f"modelyard.{floor}"))) for floor in FLOORS}
    return {
        f"{name}/{path.relative_to(root).as_posix()}": path
        for name, root in roots.items()
        for path in root.rglob("*")
        if path.suffix in {".py", ".html", ".css", ".js", ".onnx"}
    }


def code_digest() -> str:
    """Of the code that training runs. The server and the command line have no say in a model."""
    files = {name: path for name, path in code_files().items() if not name.startswith(NOT_IN_TRAINING)}
    return digest("".join(name + file_digest(path) for name, path in sorted(files.items())))
