"""What the commands share. Each imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import modelyard
from modelyard.errors import UserError
from modelyard.words import Language, printable, tell

STEP_BROKE, WRONG_INPUT, NOT_PROMOTED, SERVICE_FAILED = 1, 2, 3, 4

app = typer.Typer(
    help=modelyard.__doc__,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
Name = Annotated[str, typer.Argument(help="The model's name.")]
ModelName = Annotated[str, typer.Argument(help="NAME (the champion), NAME@challenger, NAME/VERSION or a folder.")]
CloudJob = Annotated[str | None, typer.Option(help="A job file whose `cloud` section to use, beside the environment.")]
InLanguage = Annotated[Language, typer.Option(help="The report's language.")]


def refuse_overwriting(source: str, output: str) -> None:
    from modelyard.tables.parts import parts_of

    def is_output(part: str) -> bool:
        return part == output or (Path(part).exists() and Path(output).exists() and Path(part).samefile(output))

    if any(map(is_output, parts_of(source))):
        raise UserError(output, "This is the input file.", "Write to another path.")


def finish(as_json: bool, message: str, **result: object) -> None:
    tell(message)
    if as_json:
        print_json(result)


def print_json(document: object) -> None:
    import json

    print(json.dumps(document, default=str))


def show(rows: Sequence[dict[str, Any]], as_json: bool = False, title: str | None = None) -> None:
    """A table on standard output. Its cells are users' text, so none is read as markup or as a terminal's code."""
    if as_json:
        print_json(rows)
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def texts(cells: Iterable[object]) -> list[Text]:
        written = (f"{cell:,.3f}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in cells)
        return [Text(printable(text)) for text in written]

    table = Table(title=title, title_justify="left", box=None)
    for name in texts(rows[0] if rows else []):
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*texts(row.values()))
    console = Console()
    (console if console.is_terminal else Console(width=1000)).print(table)
