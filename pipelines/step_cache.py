"""The local cache of steps' outputs."""

import contextlib
import json
import os
import shutil
import time
from pathlib import Path
from typing import Any

from kfp.local import cache

from modelyard.locations import files_under
from modelyard.storage import digest, file_digest, home

KEPT_DAYS = 30


def runs_folder() -> Path:
    return home() / "cache"


def forget_unused() -> None:
    """Remove the folders of runs that no run has drawn on for a month."""
    for folder in runs_folder().glob("modelyard-*"):
        with contextlib.suppress(FileNotFoundError):  # Another run may be removing it too.
            if time.time() - folder.stat().st_mtime > KEPT_DAYS * 86400:
                shutil.rmtree(folder, ignore_errors=True)


class CheckedCache(cache.LocalCache):  # type: ignore[misc]
    """KFP's own cache checks that an artifact exists, not that it is whole."""

    SEAL = "modelyard seal"

    def get(self, key: str) -> dict[str, Any] | None:
        try:
            outputs = dict(super().get(key) or {})
            if outputs.pop(self.SEAL, None) != _digest(outputs):
                return None
            for uri in (value.uri for value in outputs.values() if hasattr(value, "uri")):
                os.utime(runs_folder() / Path(uri).relative_to(runs_folder()).parts[0])
            return outputs
        except (OSError, ValueError, TypeError, AttributeError):
            return None

    def put(self, key: str, outputs: dict[str, Any]) -> None:
        super().put(key, outputs | {self.SEAL: _digest(outputs)})


def _digest(outputs: dict[str, Any]) -> str:
    def contents(value: Any) -> Any:
        if not hasattr(value, "uri"):
            return value
        return [
            (file, file_digest(Path(file))) for file in files_under(value.uri) or [value.uri] if Path(file).is_file()
        ]

    return digest(json.dumps({name: contents(value) for name, value in outputs.items()}, sort_keys=True))
