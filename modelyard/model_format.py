"""A saved model is one folder: a manifest, and the files that the manifest lists with their digests."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import modelyard
from modelyard import locations
from modelyard.errors import UserError
from modelyard.storage import digest, written_whole

FORMAT = 3
MANIFEST = "manifest.json"

Files = dict[str, bytes]


def is_model_folder(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def write_model(folder: Path, job: dict[str, Any], files: Files) -> None:
    if folder.exists() and not _holds_only_a_model(folder):
        raise UserError(str(folder), "Saving here would replace other files.", "Choose a new or empty folder.")
    manifest = {
        "format": FORMAT,
        "modelyard": modelyard.__version__,
        "job": job,
        "files": {name: digest(content) for name, content in files.items()},
    }
    with written_whole(folder.resolve()) as draft:
        write_files(draft, files)
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1, ensure_ascii=False), encoding="utf-8")


def _holds_only_a_model(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    own = {MANIFEST, *read_manifest(str(folder / MANIFEST))["files"]} if is_model_folder(folder) else set()
    return all(entry.name in own for entry in folder.iterdir())


def read_manifest(path: str) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(locations.read_bytes(path)))
        written_format, writer = int(manifest["format"]), manifest["modelyard"]
    except (OSError, ValueError, KeyError, TypeError):
        raise UserError(path, "This is not a saved model's manifest.", "Give a model's own folder.") from None
    if written_format > FORMAT:
        cause = f"modelyard {writer} saved this model in format {written_format}; this release reads up to {FORMAT}."
        raise UserError(locations.folder_of(path), cause, "Upgrade modelyard.")
    return manifest


def read_model(folder: str) -> tuple[dict[str, Any], Files]:
    """The model's manifest and its files, each checked against it."""
    manifest = read_manifest(f"{folder}/{MANIFEST}")
    files = {}
    for name, expected in manifest["files"].items():
        path = f"{folder}/{Path(name).name}"
        files[name] = locations.read_bytes(path) if locations.exists(path) else b""
        if digest(files[name]) != expected:
            raise UserError(path, "This part of the model is missing or damaged.", "Copy or train it again.")
    return manifest, files


def packed(arrays: Mapping[str, Any]) -> bytes:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    return content.getvalue()


def unpacked(content: bytes) -> dict[str, Any]:
    return dict(np.load(io.BytesIO(content)))


def write_files(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


def read_files(folder: Path, pattern: str = "*") -> Files:
    return {path.name: path.read_bytes() for path in sorted(folder.glob(pattern))}
