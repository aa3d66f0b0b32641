"""The one process that runs a local pipeline's steps in turn. A process each would spend most of a run on imports."""

import importlib
import json
import multiprocessing
import os
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from kfp.dsl.executor import Executor

from modelyard.pipelines import steps


class StepWorker:
    def __init__(self) -> None:
        """It forks, so make it before any thread is started."""
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        self._pool.submit(_import_ahead)

    def run(self, command: list[str]) -> bool:
        """Run the step that a task's container command names, and say whether it succeeded."""
        step, given = (command[command.index(option) + 1] for option in ("--function_to_execute", "--executor_input"))
        try:
            return self._pool.submit(_execute, step, given).result()
        except BrokenProcessPool:
            return False


def _import_ahead() -> None:
    importlib.import_module("modelyard.pipelines.fingerprint")


def _execute(step: str, given: str) -> bool:
    environment = dict(os.environ)
    try:
        Executor(json.loads(given), getattr(steps, step), artifact_previews=False).execute()
    except Exception:
        traceback.print_exc()
        return False
    finally:
        # Registering a version points MLflow's variables at the store, which later steps would take for the user's.
        os.environ.clear()
        os.environ.update(environment)
    return True
