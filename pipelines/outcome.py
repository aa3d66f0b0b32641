"""What a run's records come to, wherever it ran."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelyard import locations
from modelyard.errors import ServiceError, StepError, UserError
from modelyard.pipelines.progress import Progress, Step
from modelyard.registry.markdown import literal
from modelyard.storage import outputs_of, written_whole


@dataclass(frozen=True)
class RunResult:
    name: str
    version: int
    promoted: bool
    """Whether this version is champion now that the run has ended."""
    verdict: str
    """One of "promoted", "refused", "cannot tell" or "awaiting approval"."""
    reason: str
    warnings: list[str]
    metrics: dict[str, float]
    report: str
    summary: str
    """The path of the verdict and the metrics as Markdown, for a pull request."""
    steps: list[Step]
    run_id: str
    scores: str | None
    """The file of the champion's answers for the `population`, if the job has one."""
    endpoint: str | None
    """Where this version was deployed, if the job asks for that."""


@dataclass(frozen=True)
class Submitted:
    """A run that is not waited for, or a schedule."""

    name: str
    resource: str
    console: str


def failure_of(progress: Progress, where: str) -> Exception:
    """`where` is a sentence that points to the full log."""
    done = ""
    if "registered" in progress.first:  # A later step failed, but the registry has changed all the same.
        result = result_of(progress)
        done = f"\nBefore that, version {result.version} was registered. {result.reason}\nReport: {result.report}"
    for event, error_type in (("refused", UserError), ("outage", ServiceError)):
        if event in progress.first:
            place, cause, fix = progress.first[event]["error"]
            return error_type(place, cause, fix + done)
    where += done
    if failure := progress.first.get("failed"):
        return StepError(f"The step '{failure['step']}' failed: {failure['cause']}\n{where}")
    if progress.running:
        return StepError(f"The step '{progress.running}' was killed, perhaps for lack of memory.\n{where}")
    return StepError(f"The pipeline stopped between steps.\n{where}")


def result_of(progress: Progress) -> RunResult:
    registered, scores = progress.first["registered"], None
    result, summary = dict(registered["result"]), registered["summary"]
    folder, version = outputs_of(result["name"]), result["version"]
    if scored := progress.first.get("scored"):
        scores = str(folder / Path(scored["path"]).name)
        with written_whole(Path(scores)) as draft:
            shutil.move(locations.local_copy(scored["path"]), draft)
    _set_old_scores_aside(folder, scores)
    if unscored := progress.first.get("not scored"):
        result["warnings"] = [*result["warnings"], unscored["warning"]]
        summary += f"\n**Warning:** {literal(unscored['warning'])}\n"
    paths = {
        "report": folder / f"report-v{version}-{registered['language']}.html",
        "summary": folder / f"summary-v{version}.md",
    }
    for key, text in (("report", registered["report"]), ("summary", summary)):
        with written_whole(paths[key]) as draft:
            draft.write_text(text, encoding="utf-8")
    endpoint = progress.first.get("deployed", {}).get("endpoint")
    written: dict[str, Any] = {key: str(path) for key, path in paths.items()}
    return RunResult(**result, **written, steps=progress.steps, scores=scores, endpoint=endpoint)


def _set_old_scores_aside(folder: Path, scores: str | None) -> None:
    """Whoever picks up the population's file must not take an earlier run's for this one's."""
    for path in folder.glob("population.*"):
        if str(path) != scores:
            path.replace(path.with_name(f"stale-{path.name}"))
