"""The child process that runs kfp.local, which patches `print`, alters logging and ignores Ctrl-C.

It reads one request from standard input, and ends with all its steps if that pipe closes.
"""

import json
import os
import signal
import sys
import threading

from kfp import local
from kfp.local import cache
from kfp.local.status import Status
from kfp.local.subprocess_task_handler import SubprocessTaskHandler

from modelyard.pipelines.dag import pipeline_named
from modelyard.pipelines.step_cache import CheckedCache, forget_unused, runs_folder
from modelyard.pipelines.step_worker import StepWorker
from modelyard.pipelines.tasks import Runtime
from modelyard.process import expect_short_life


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
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(runs_folder()), enable_caching=True)
    # One part at a time, because each already uses every core.
    pipeline_named(request["pipeline"], Runtime(parallelism=1))(**request["arguments"])
    forget_unused()


if __name__ == "__main__":
    main()
