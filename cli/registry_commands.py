"""The commands that show and change which version is champion."""

from dataclasses import asdict
from typing import Annotated

import typer

import modelyard
from modelyard.cli.app import AsJson, Name, app, finish, show
from modelyard.words import tell

Reason = Annotated[str, typer.Option(help="Why, for the history.")]


@app.command()
def models(as_json: AsJson = False) -> None:
    """List the registered models, with their champions."""
    show(found := modelyard.models(), as_json)
    if not found:
        tell("No model is registered here yet.")


@app.command()
def history(name: Name, as_json: AsJson = False) -> None:
    """Show who changed a model's champion, when and why."""
    show(entries := modelyard.history(name), as_json)
    if not entries:
        tell(f"{name} has never had a champion.")


@app.command()
def promote(
    name: Name,
    version: Annotated[str, typer.Argument(help="The version's number.")],
    force: Annotated[bool, typer.Option("--force", help="Overrule the gate.")] = False,
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Make a version champion."""
    entry = modelyard.promote(name, version, force, reason)
    finish(as_json, f"{name} version {entry.version} is champion.", name=name, **asdict(entry))


@app.command()
def rollback(name: Name, reason: Reason = "", as_json: AsJson = False) -> None:
    """Go back to the champion before this one."""
    entry = modelyard.rollback(name, reason)
    message = f"{name} version {entry.version} is champion again. Only `promote` brings version {entry.previous} back."
    finish(as_json, message, name=name, **asdict(entry))
