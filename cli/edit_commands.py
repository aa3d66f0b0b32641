"""The commands with which people change a model between retrains."""

from typing import Annotated

import typer

import modelyard
from modelyard.cli.app import AsJson, ModelName, Name, app, finish, refuse_overwriting, show
from modelyard.cli.read_options import Encoding, HeaderRows
from modelyard.errors import UserError
from modelyard.words import Language, tell

SHOWN_LINKS = 30
Output = Annotated[str, typer.Option("--output", "-o", help="The table to write.")]

items = typer.Typer(help="Add products to a catalog, or remove them.", no_args_is_help=True, rich_markup_mode=None)
edits = typer.Typer(help="Move operators' edits in and out as a table.", no_args_is_help=True, rich_markup_mode=None)
rules = typer.Typer(help="Work on a linker's rules.", no_args_is_help=True, rich_markup_mode=None)
for group_name, group in (("items", items), ("edits", edits), ("rules", rules)):
    app.add_typer(group, name=group_name)


@app.command()
def review(
    model: ModelName,
    records: Annotated[str, typer.Argument(metavar="INPUT", help="The table of records to link.")],
    host: Annotated[str, typer.Option(help="The address to listen on. Off loopback, a token is needed.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8081,
    language: Annotated[Language | None, typer.Option(help="The page's language, if not the browser's.")] = None,
    encoding: Encoding = None,
    header_rows: HeaderRows = None,
) -> None:
    """Open the page on which operators decide the records that a linker leaves."""
    from modelyard.serving.review import review
    from modelyard.settings import ReadSettings

    review(model, records, host, port, language, ReadSettings.of_options(encoding, header_rows))


@items.command()
def add(
    name: Name,
    table: Annotated[str, typer.Argument(help="A table of ids and photos.")],
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Add products, or replace those with the same ids."""
    count = modelyard.add_items(name, table, encoding=encoding)
    finish(as_json, f"Added {count:,} products to {name}.", products=count)


@items.command()
def remove(
    name: Name, ids: Annotated[list[str], typer.Argument(help="The products' ids.")], as_json: AsJson = False
) -> None:
    """Take products out of the search."""
    count = modelyard.remove_items(name, ids)
    finish(as_json, f"Removed {count:,} products from {name}.", products=count)


@edits.command("export")
def export_(name: Name, output: Output, as_json: AsJson = False) -> None:
    """Write a model's whole log of edits."""
    from modelyard.tables.writing import write_table

    count = write_table([modelyard.export_edits(name)], output)
    finish(as_json, f"Wrote {count:,} edits to {output}", edits=count, output=output)


@edits.command("import")
def import_(
    name: Name,
    table: Annotated[str, typer.Argument(help="An export, or records with their masters.")],
    encoding: Encoding = None,
    as_json: AsJson = False,
) -> None:
    """Add a table of edits to a model's log."""
    count = modelyard.import_edits(name, table, encoding=encoding)
    finish(as_json, f"Added {count:,} edits to {name}.", edits=count)


@edits.command()
def undo(
    name: Name,
    ids: Annotated[list[str], typer.Argument(help="Each one's edit_id in an export.")],
    as_json: AsJson = False,
) -> None:
    """Take edits out of force, such as a rule or a merge."""
    count = modelyard.undo_edits(name, ids)
    finish(as_json, f"Undid {count:,} edits of {name}.", edits=count)


@rules.command()
def check(
    job: Annotated[str, typer.Argument(help="The linker's job file, whose data holds the past links.")],
    proposed: Annotated[str | None, typer.Option("--rules", help="A rules file to try in place of the job's.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="A table to write every altered link to.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show which past links the job's rules would alter, against those of the champion."""
    from modelyard.components.linker.job import LinkerJob
    from modelyard.components.linker.rule_check import check_rules
    from modelyard.job_file import load_job
    from modelyard.registry.edit_log import with_logged_edits
    from modelyard.registry.names import load_champion
    from modelyard.tables.writing import write_table

    given = load_job(job, {"rules": proposed} if proposed else {}, "--rules")
    if not isinstance(given, LinkerJob):
        raise UserError(job, f"This is a {given.kind} job.", "Only linkers have rules.")
    for source in given.inputs().values() if output else []:
        refuse_overwriting(source, output or "")
    altered = check_rules(with_logged_edits(given), load_champion(given.name))
    tell(f"The rules would alter {len(altered):,} of {len(given.table('data')):,} past links.")
    if output:
        write_table([altered], output)
    if as_json or len(altered):
        show((altered if as_json else altered.head(SHOWN_LINKS)).to_dicts(), as_json)
    if len(altered) > SHOWN_LINKS and not (output or as_json):
        tell("Those are the first. -o writes them all to a file.")
