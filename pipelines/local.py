"""`run`: a job's pipeline on this machine."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from modelyard.errors import StepError, UserError
from modelyard.pipelines.progress import Display, Progress, Step
from modelyard.pipelines.status import EVENTS
from modelyard.registry.store import refuse_fresh_runner
from modelyard.storage import home, written_whole

POLL_SECONDS = 0.03


@dataclass(frozen=True)
class RunResult:
    name: str
    version: int
    promoted: bool
    """Whether this version is champion now that the run has ended."""
    verdict: str
    """One of "promoted", "refused", "cannot tell" or "awaiting approval"."""
    reason: str
    metrics: dict[str, float]
    report: str
    summary: str
    """The path of the verdict and the metrics as Markdown, for a pull request."""
    steps: list[Step]
    run_id: str
    scores: str | None
    """The file of the champion's answers for the `population`, if the job has one."""


def run(job: str | os.PathLike[str] | None = None, /, **settings: Any) -> RunResult:
    """Train, evaluate, register and gate through the KFP pipeline. Keywords override the job file."""
    refuse_fresh_runner()
    return run_locally(job, settings)


def run_locally(
    job_file: str | os.PathLike[str] | None, overrides: Mapping[str, Any], display: Display | None = None
) -> RunResult:
    with tempfile.TemporaryDirectory(prefix="modelyard-") as scratch, _kfp_process(Path(scratch)) as process:
        # Imported only now, so that its imports and the child's overlap.
        from modelyard.job_file import load_job

        job = load_job(job_file, overrides)
        for key in filter(job.holds, job.inputs()):
            raise job.error(
                key, "A pipeline reads files, not frames.", "Save the frame and give its path, or use `fit`."
            )
        arguments = {"job": os.fspath(job_file or ""), "overrides": json.dumps(dict(overrides), default=_plain)}
        assert process.stdin
        print(json.dumps({"kind": job.kind, **arguments}), file=process.stdin, flush=True)
        progress = Progress(job, display or Display())
        with (Path(scratch) / "events").open("rb") as events:
            for event in _follow(events, process):
                progress.record(event)
        if process.returncode:
            raise _failure(progress, Path(scratch))
        return _result(progress, job.language)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value) if isinstance(value, os.PathLike) else list(value)


@contextlib.contextmanager
def _kfp_process(scratch: Path) -> Iterator["subprocess.Popen[str]"]:
    """kfp.local in a process group of its own, none of which outlives this block."""
    (scratch / "events").touch()
    environment = os.environ | {
        EVENTS: str(scratch / "events"),
        "MODELYARD_HOME": str(home()),
        "TMPDIR": str(scratch),
        "PYTHONSAFEPATH": "1",  # A file in the user's folder must not shadow a library.
        "PYTHONUTF8": "1",
    }
    command = [sys.executable, "-m", "modelyard.pipelines.kfp_process"]
    with (
        (scratch / "kfp.log").open("wb") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, text=True, start_new_session=True
        ) as process,
    ):
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def _follow(events: IO[bytes], process: "subprocess.Popen[str]") -> Iterator[dict[str, Any]]:
    pending, ended = b"", False
    while not ended:
        with contextlib.suppress(subprocess.TimeoutExpired):
            ended = process.wait(POLL_SECONDS) is not None
        *lines, pending = (pending + events.read()).split(b"\n")
        yield from map(json.loads, lines)


def _failure(progress: Progress, scratch: Path) -> Exception:
    if refusal := progress.first.get("refused"):
        return UserError(*refusal["error"])
    log = home() / "logs" / f"{scratch.name}.log"
    with written_whole(log) as draft:
        shutil.copy(scratch / "kfp.log", draft)
    if failure := progress.first.get("failed"):
        return StepError(f"The step '{failure['step']}' failed: {failure['cause']}\nThe full log is {log}")
    if progress.running:
        return StepError(
            f"The step '{progress.running}' was killed, perhaps for lack of memory.\nThe full log is {log}"
        )
    return StepError(f"The pipeline stopped between steps.\nThe full log is {log}")


def _result(progress: Progress, language: str) -> RunResult:
    registered, scores = progress.first["registered"], None
    folder = home() / "outputs" / registered["result"]["name"]
    report = folder / f"report-v{registered['result']['version']}-{language}.html"
    paths = {"report": report, "summary": folder / f"summary-v{registered['result']['version']}.md"}
    for key, path in paths.items():
        with written_whole(path) as draft:
            draft.write_text(registered[key], encoding="utf-8")
    if scored := progress.first.get("scored"):
        scores = folder / Path(scored["path"]).name
        with written_whole(scores) as draft:
            shutil.move(scored["path"], draft)
    return RunResult(
        **registered["result"],
        report=str(report),
        summary=str(paths["summary"]),
        steps=progress.steps,
        scores=scores and str(scores),
    )
