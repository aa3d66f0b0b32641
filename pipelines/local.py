"""A pipeline on this machine."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from modelyard.pipelines.outcome import failure_of
from modelyard.pipelines.progress import Progress
from modelyard.pipelines.status import EVENTS
from modelyard.storage import home, written_whole

POLL_SECONDS = 0.03


class KfpProcess(NamedTuple):
    process: "subprocess.Popen[str]"
    scratch: Path

    def run(self, pipeline: str, arguments: dict[str, Any], progress: Progress) -> None:
        print(json.dumps({"pipeline": pipeline, "arguments": arguments}), file=self.process.stdin, flush=True)
        for event in self._events():
            progress.record(event)
        if not self.process.returncode:
            return
        log = home() / "logs" / f"{self.scratch.name}.log"
        if progress.first.keys().isdisjoint(["refused", "outage"]):
            with written_whole(log) as draft:
                shutil.copy(self.scratch / "kfp.log", draft)
        raise failure_of(progress, f"The full log is {log}")

    def _events(self) -> Iterator[dict[str, Any]]:
        pending, ended = b"", False
        with (self.scratch / "events").open("rb") as events:
            while not ended:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    ended = self.process.wait(POLL_SECONDS) is not None
                *lines, pending = (pending + events.read()).split(b"\n")
                yield from map(json.loads, lines)


@contextlib.contextmanager
def kfp_process() -> Iterator[KfpProcess]:
    """kfp.local in a process group of its own, none of which outlives this block."""
    with tempfile.TemporaryDirectory(prefix="modelyard-") as folder, (Path(folder) / "kfp.log").open("wb") as log:
        (events := Path(folder) / "events").touch()
        environment = os.environ | {
            EVENTS: str(events),
            "MODELYARD_HOME": str(home()),
            "TMPDIR": folder,
            "PYTHONSAFEPATH": "1",  # A file in the user's folder must not shadow a library.
            "PYTHONUTF8": "1",
        }
        command = [sys.executable, "-m", "modelyard.pipelines.kfp_process"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, text=True, start_new_session=True
        ) as process:
            try:
                yield KfpProcess(process, Path(folder))
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
