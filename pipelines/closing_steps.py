"""What the steps after training do: register and gate, score the population, and deploy."""

import json
from pathlib import Path

from modelyard.errors import UserError
from modelyard.job_file import job_from_json
from modelyard.model import Evaluation
from modelyard.model_format import is_model_folder
from modelyard.pipelines import step_names
from modelyard.pipelines.status import announce, emit, shared, step
from modelyard.registry import deployment
from modelyard.registry.edit_log import EditLog
from modelyard.registry.gate.contenders import Candidate
from modelyard.registry.names import load_champion
from modelyard.registry.registering import register_and_gate
from modelyard.tables.parts import format_of
from modelyard.words import tell


def register(run: str, parts: list[str], model: Path, shipped: Path, rows: Path, evaluation: Path) -> str:
    announce(parts)
    with step(step_names.REGISTER):
        record = json.loads(run)
        job, found = job_from_json(record["job"]), Evaluation(*json.loads(evaluation.read_text()))
        shipped = shipped if is_model_folder(shipped) else model
        done = register_and_gate(Candidate(job, record["digests"], found, model, shipped, rows), record["started"])
        result = {
            "name": job.name,
            "version": done.version,
            "promoted": done.verdict.promoted,
            "verdict": done.verdict.outcome,
            "reason": done.verdict.reason,
            "warnings": done.warnings,
            "metrics": found.metrics,
            "run_id": done.run_id,
        }
        emit("registered", result=result, report=done.report, summary=done.summary, language=job.language)
        return json.dumps(result)


def score_population(run: str, population: str, scores: Path) -> None:
    with step(step_names.SCORE):
        champion = load_champion(name := job_from_json(json.loads(run)["job"]).name)
        if champion is None:
            emit("not scored", warning="The population was not scored, because there is no champion.")
            return
        path = scores / f"population{'.parquet' if format_of(population) == 'parquet' else '.csv'}"
        try:
            champion.with_edits(EditLog(name).read()).predict_file(population, path)
        except UserError as error:  # The version is registered by now, so the run must still give its result.
            emit("not scored", warning=f"The population was not scored by the champion. {error}")
            return
        emit("scored", path=shared(path))


def deploy(run: str, result: str) -> None:
    with step(step_names.DEPLOY):
        job, registered = job_from_json(json.loads(run)["job"]), json.loads(result)
        if not job.deploy or not registered["promoted"]:
            tell("Nothing was deployed, since this version was not promoted.")
            return
        done = deployment.deploy(f"{job.name}/{registered['version']}", job.deploy.on, job.cloud, job.deploy)
        emit("deployed", endpoint=done.endpoint)
