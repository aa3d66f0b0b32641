"""The child process that runs kfp.local, which patches `print`, alters logging and ignores Ctrl-C.

It reads one request from standard input, and ends with all its steps if that pipe closes.
"""

import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from kfp import local
from kfp.local import cache
from kfp.local.status import Status
from kfp.local.subprocess_task_handler import SubprocessTaskHandler

from modelyard.locations import files_under
from modelyard.pipelines.dag import pipeline_named
from modelyard.pipelines.step_worker import StepWorker
from modelyard.pipelines.tasks import Runtime
from modelyard.process import expect_short_life
from modelyard.storage import digest, file_digest, home


class CheckedCache(cache.LocalCache):  # type: ignore[misc]
    """KFP's own cache checks that an artifact exists, not that it is whole."""

    SEAL = "modelyard seal"

    def get(self, key: str) -> dict[str, Any] | None:
        try:
            outputs = dict(super().get(key) or {})
            return outputs if outputs.pop(self.SEAL, None) == _digest(outputs) else None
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


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    expect_short_life()
    worker = StepWorker()
    request = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    SubprocessTaskHandler.run = lambda task: Status.SUCCESS if worker.run(task.full_command) else Status.FAILURE
    cache.LocalCache = CheckedCache
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(home() / "cache"), enable_caching=True)
    # One part at a time, because each already uses every core.
    pipeline_named(request["pipeline"], Runtime(parallelism=1))(**request["arguments"])


if __name__ == "__main__":
    main()
