"""The commands that take pipelines and models off this machine."""

from dataclasses import asdict
from typing import Annotated, Literal

import typer

from modelyard.cli.app import AsJson, CloudJob, app, finish
from modelyard.errors import UserError


@app.command("compile")
def compile_(
    output: Annotated[str, typer.Option("--output", "-o", help="The folder to write into, local or gs://.")],
    image: Annotated[str | None, typer.Option(help="The container image that runs the steps.")] = None,
    catalog_image: Annotated[str | None, typer.Option(help="The image for catalogs, if it is another.")] = None,
    job: CloudJob = None,
    as_json: AsJson = False,
) -> None:
    """Write each Kubeflow pipeline as YAML."""
    from modelyard.job_file import read_sections
    from modelyard.pipelines.dag import compile_pipelines

    cloud = read_sections(job)[0].with_environment()
    paths = compile_pipelines(output, cloud.model_copy(update={"image": image or cloud.image}), catalog_image)
    finish(as_json, f"Wrote {', '.join(paths)}", pipelines=paths)


@app.command()
def deploy(
    model: Annotated[str, typer.Argument(help="The model's name. Its champion is deployed.")],
    on: Annotated[Literal["vertex", "kserve"], typer.Option(help="Where to deploy.")],
    endpoint: Annotated[str | None, typer.Option(help="The endpoint's id. [default: from the name]")] = None,
    traffic: Annotated[
        int | None, typer.Option(min=1, max=100, help="Its percent of the traffic. [default: 100]")
    ] = None,
    machine_type: Annotated[str | None, typer.Option(help="On Vertex. [default: n1-standard-2]")] = None,
    job: CloudJob = None,
    output: Annotated[str | None, typer.Option("--output", "-o", help="For KServe, the YAML file to write.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print what would be done, and do none of it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Put a champion behind a Vertex endpoint, or write its KServe InferenceService."""
    from pydantic import ValidationError

    from modelyard.job_file import read_sections
    from modelyard.locations import written
    from modelyard.registry.deployment import deploy

    cloud, settings = read_sections(job)
    given = {
        key: value
        for key, value in {"endpoint": endpoint, "traffic": traffic, "machine_type": machine_type}.items()
        if value
    }
    try:
        settings = settings.model_validate(settings.model_dump() | given)
    except ValidationError:
        raise UserError(
            "--endpoint", f"{endpoint!r} is not an id.", "Use lower-case letters, digits and '-'."
        ) from None
    done = deploy(model, on, cloud, settings, dry_run)
    if done.manifest and output and not dry_run:
        with written(output) as draft:
            draft.write_text(done.manifest, encoding="utf-8")
    elif done.manifest and not as_json:
        print(done.manifest, end="")
    said = f"{done.name} version {done.version} is at {done.endpoint}." + (
        "" if done.changes else " Nothing had to change."
    )
    said = "Apply the InferenceService with `kubectl apply`." if done.manifest else said
    finish(as_json, "This was a dry run: nothing was changed." if dry_run else said, **asdict(done))
