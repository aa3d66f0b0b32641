"""`modelyard demo`: a shipped example, from its table to some predictions."""

from pathlib import Path

import modelyard
from modelyard.cli.app import show
from modelyard.cli.running import run_and_show
from modelyard.kinds import kind_named
from modelyard.pipelines.outcome import RunResult
from modelyard.words import Language, tell

EXAMPLES = Path(modelyard.__file__).parent / "examples"
SHOWN_ROWS = 6


def run_demo(kind: str, language: Language, as_json: bool) -> None:
    job_file = EXAMPLES / kind_named(kind, "KIND").name / "job.yaml"
    result = run_and_show(job_file, {"language": language}, as_json)
    if isinstance(result, RunResult) and not as_json:
        _show_predictions(job_file, f"{result.name}/{result.version}")


def _show_predictions(job_file: Path, reference: str) -> None:
    from modelyard.job_file import load_job

    job, model = load_job(job_file), modelyard.load(reference)
    rows = job.table("data")
    fresh = rows.take(~model.has_learned(rows))  # After a time split, the refit has learned them all.
    rows, title = (fresh, "Some held-out rows") if len(fresh) else (rows, "Some of the table's rows")
    rows = rows.sample(SHOWN_ROWS)
    answers = model.predict(rows.frame).with_columns(rows[job.answer_column].alias("actual"))
    show(answers.drop("^(candidate|confidence)_[23]$").to_dicts(), title=f"\n{title}")
    tell(
        "\nNext: `modelyard ui` compares runs, and `modelyard init DATA --target COLUMN` drafts your own job."
        f"\nThis one is {job_file}"
    )
