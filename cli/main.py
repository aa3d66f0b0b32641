"""The entry point, and the commands that train and predict."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import modelyard
from modelyard.cli import catalog_commands, cloud_commands, edit_commands, registry_commands  # noqa: F401 (Importing them adds their commands.)
from modelyard.cli.app import (
    NOT_PROMOTED,
    SERVICE_FAILED,
    STEP_BROKE,
    WRONG_INPUT,
    AsJson,
    CloudJob,
    InLanguage,
    ModelName,
    app,
    finish,
    refuse_overwriting,
)
from modelyard.cli.read_options import Encoding, HeaderRows
from modelyard.errors import ServiceError, StepError, UserError, disk_failure
from modelyard.pipelines.places import RunsOn
from modelyard.process import expect_short_life
from modelyard.words import printable, tell


def _show_version(asked: bool) -> None:
    if asked:
        print(f"modelyard {modelyard.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
def demo(
    kind: Annotated[str, typer.Argument(help="The kind of job.")] = "quantity",
    language: InLanguage = "en",
    as_json: AsJson = False,
) -> None:
    """Train and promote a model on example data that ships with the package."""
    from modelyard.cli.demo import run_demo

    run_demo(kind, language, as_json)


@app.command()
def init(
    data: Annotated[str, typer.Argument(help="A table: CSV, xlsx, JSON Lines or Parquet.")],
    target: Annotated[str | None, typer.Option(help="The column to predict. A catalog has none.")] = None,
    kind: Annotated[
        str | None, typer.Option(help="quantity, automl, linker or catalog. Told from the target if left out.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Where to write the job.")] = Path("job.yaml"),
    encoding: Encoding = None,
    header_rows: HeaderRows = None,
    missing: Annotated[list[str] | None, typer.Option(help="A mark for a missing value. Repeat it for more.")] = None,
) -> None:
    """Draft a commented job file from a table."""
    from modelyard.cli.drafting import write_draft
    from modelyard.settings import ReadSettings

    read = ReadSettings.of_options(encoding, header_rows).model_copy(update={"missing": missing or []})
    print(write_draft(data, target, kind, output, read), end="")
    tell(f"Wrote {output}. Check it, then: modelyard run {output}")


@app.command()
def run(
    job: Annotated[str, typer.Argument(help="The job file, local or gs://.")],
    on: Annotated[RunsOn, typer.Option(help="Where the pipeline runs.")] = "local",
    require_promotion: Annotated[bool, typer.Option("--require-promotion", help="Exit 3 unless promoted.")] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Submit a remote run, and do not follow it.")] = False,
    schedule: Annotated[str | None, typer.Option(metavar="CRON", help="Create or update a recurring run.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a job's pipeline: train, evaluate, register and gate."""
    from modelyard.cli.running import run_and_show
    from modelyard.registry.store import refuse_fresh_runner

    if require_promotion and (no_wait or schedule):
        raise UserError("--require-promotion", "There is no verdict without waiting.", "Leave one option out.")
    refuse_fresh_runner()
    result = run_and_show(job, {}, as_json, on=on, wait=not no_wait, schedule=schedule)
    if require_promotion and not getattr(result, "promoted", False):
        raise typer.Exit(NOT_PROMOTED)


@app.command()
def predict(
    model: ModelName,
    table: Annotated[str, typer.Argument(metavar="INPUT", help="A table, local or gs://.")],
    output: Annotated[str, typer.Option("--output", "-o", help="The .csv, .xlsx or .parquet file to write.")],
    explain: Annotated[bool, typer.Option("--explain", help="Add each row's top three reasons.")] = False,
    on: Annotated[RunsOn | None, typer.Option(help="Run the batch-prediction pipeline there.")] = None,
    shard_rows: Annotated[int, typer.Option(min=1, help="With --on, the rows of each parallel task.")] = 500_000,
    encoding: Encoding = None,
    header_rows: HeaderRows = None,
    job: CloudJob = None,
    as_json: AsJson = False,
) -> None:
    """Predict a file of any size, a batch at a time."""
    from modelyard.settings import ReadSettings

    refuse_overwriting(table, output)
    stated = ReadSettings.of_options(encoding, header_rows)
    if on:
        from modelyard.cli.running import Terminal
        from modelyard.job_file import read_sections
        from modelyard.pipelines.running import predict_in_shards

        arguments = {"model": model, "table": table, "output": output, "explain": explain, "shard_rows": shard_rows}
        arguments |= stated.model_dump(exclude_defaults=True)
        rows = predict_in_shards(arguments, on, read_sections(job)[0], Terminal())
    else:
        rows = modelyard.load(model).predict_file(table, output, explain, stated)
    finish(as_json, f"Wrote {rows:,} rows to {output}", rows=rows, output=output)


@app.command()
def serve(
    model: Annotated[str | None, typer.Argument(help="NAME, NAME@ALIAS, NAME/VERSION or a folder.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="The port to listen on. [default: 8080]")] = None,
    name: Annotated[str | None, typer.Option(help="A folder's model name, whose edits are followed.")] = None,
    version: Annotated[str | None, typer.Option(help="A folder's version, for replies to name.")] = None,
) -> None:
    """Answer HTTP requests with a model, following its promotions and rollbacks."""
    from modelyard.serving.server import serve

    serve(model, host, port, name, version)


@app.command()
def report(
    table: Annotated[str, typer.Argument(help="A table of actual and predicted values.")],
    actual: Annotated[str, typer.Option(help="The column of true quantities.")] = "actual",
    predicted: Annotated[
        str | None, typer.Option(help="The column of predictions, unless there are p_ge_ ones.")
    ] = None,
    thresholds: Annotated[str, typer.Option(help="Such as 1,2,5,10. Proposed if left out.")] = "",
    output: Annotated[str, typer.Option("--output", "-o", help="The HTML file to write.")] = "report.html",
    language: InLanguage = "en",
    encoding: Encoding = None,
    header_rows: HeaderRows = None,
    as_json: AsJson = False,
) -> None:
    """Make the quantity report from anyone's predictions."""
    from modelyard.settings import ReadSettings
    from modelyard.tables.options import ReadOptions
    from modelyard.tables.reading import read_table

    refuse_overwriting(table, output)
    stated = ReadSettings.of_options(encoding, header_rows)
    options = ReadOptions(stated.encoding, stated.header_rows, likely_encoding="cp932" if language == "ja" else None)
    cuts = thresholds.replace(",", " ").split()
    modelyard.report(read_table(table, options), actual, predicted, thresholds=cuts, output=output, language=language)
    finish(as_json, f"Report: {output}", report=output)


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535, help="The port to listen on, on loopback.")] = 5000) -> None:
    """Open MLflow's pages, to compare runs and versions."""
    from modelyard.registry.ui import serve_ui

    serve_ui(port)


def main() -> None:
    expect_short_life()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that clean-up runs.
    try:
        app()
    except Exception as error:
        known = disk_failure(error) or error
        for error_type, status in ((UserError, WRONG_INPUT), (ServiceError, SERVICE_FAILED), (StepError, STEP_BROKE)):
            if isinstance(known, error_type):
                print(f"Error: {printable(str(known))}", file=sys.stderr)
                sys.exit(status)
        raise
