"""Show a run to a person: its steps as they finish, then the outcome."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from modelyard.pipelines.outcome import RunResult, Submitted
from modelyard.pipelines.progress import Display, Step
from modelyard.pipelines.running import run_job
from modelyard.words import printable

NAME_WIDTH = 32


class Terminal(Display):
    def __init__(self) -> None:
        # Users' column names pass through here, so nothing is read as markup.
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.status = self.console.status("starting")

    def started(self, name: str) -> None:
        self.status.update(Text(name))

    def finished(self, step: Step) -> None:
        took = ("cached", "dim") if step.cached else f"{step.seconds:4.1f} s"
        self.console.print(Text.assemble(("✓ ", "green"), step.name.ljust(NAME_WIDTH), took))

    def note(self, text: str) -> None:
        self.console.print(f"  {printable(text)}", style="dim")


def run_and_show(job: str | Path, overrides: dict[str, Any], as_json: bool, **options: Any) -> RunResult | Submitted:
    terminal = Terminal()
    with terminal.status:
        result = run_job(job, overrides, terminal, **options)
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
    if isinstance(result, Submitted):
        if options["schedule"]:
            terminal.console.print(f"{result.name} is scheduled: {result.console}")
        return result
    role, colour = ("champion", "green") if result.promoted else ("challenger", "yellow")
    headline = (f"\n{result.name} version {result.version} is {role}. ", f"bold {colour}")
    terminal.console.print(Text.assemble(headline, printable(result.reason)))
    for warning in result.warnings:
        terminal.console.print(Text.assemble(("Warning: ", "yellow"), printable(warning)))
    terminal.console.print(f"Report: {result.report}")
    if result.scores:
        terminal.console.print(f"The champion's answers for the population: {result.scores}")
    if result.endpoint:
        terminal.console.print(f"Deployed to {result.endpoint}")
    return result
