"""The commands of catalog models."""

from typing import TYPE_CHECKING, Annotated

import typer

import modelyard
from modelyard.cli.app import AsJson, ModelName, app, finish, print_json, refuse_overwriting, show
from modelyard.cli.read_options import Encoding
from modelyard.errors import UserError
from modelyard.words import tell

if TYPE_CHECKING:
    from modelyard.components.multimodal.model import CatalogModel

HowMany = Annotated[int, typer.Option("-k", min=1, help="How many products to list.")]


def load_catalog(reference: str) -> "CatalogModel":
    from modelyard.components.multimodal.model import CatalogModel

    if not isinstance(model := modelyard.load(reference), CatalogModel):
        raise UserError(reference, f"This is a {model.job.kind} model.", "Name a catalog model.")
    return model


@app.command()
def search(
    model: ModelName,
    text: Annotated[str | None, typer.Argument(help="What to search for.")] = None,
    image: Annotated[str | None, typer.Option(help="A photo to start from.")] = None,
    item: Annotated[str | None, typer.Option(help="The id of an indexed product to start from.")] = None,
    add: Annotated[list[str] | None, typer.Option(help="Words to add, such as ivory.")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="Words to remove, such as navy.")] = None,
    where: Annotated[list[str] | None, typer.Option(help="ATTRIBUTE=VALUE. Repeat it for more.")] = None,
    queries: Annotated[str | None, typer.Option(help="A table of queries, in place of one.")] = None,
    encoding: Encoding = None,
    k: HowMany = 10,
    output: Annotated[str | None, typer.Option("--output", "-o", help="A file to write the results to.")] = None,
    as_json: AsJson = False,
) -> None:
    """Search a catalog with words, a photo, or a photo and a change."""
    import polars as pl

    from modelyard.components.multimodal.index import attribute_column
    from modelyard.settings import ReadSettings
    from modelyard.tables.reading import read_table
    from modelyard.tables.table import Table
    from modelyard.tables.writing import write_table

    if queries and output:
        refuse_overwriting(queries, output)
    filters: dict[str, list[str]] = {}
    for name, equals, value in (condition.partition("=") for condition in where or []):
        if not equals:
            raise UserError("--where", f"{name!r} names no value.", "Write it like colour=Red.")
        filters.setdefault(name, []).append(value)
    one = {
        "text": text,
        "image": image,
        "item": item,
        "add": ",".join(add or []),
        "remove": ",".join(remove or []),
    }
    catalog = load_catalog(model)
    options = catalog.job.read_options([], ReadSettings.of_options(encoding, None))
    table = read_table(queries, options) if queries else Table.of(pl.DataFrame([one]), "the query")
    found = catalog.results(table, k, filters, details=True).drop("photo", *([] if queries else ["query"]))
    found = found.select(column for column in found if len(found) == 0 or column.null_count() < len(found))
    if output:
        finish(as_json, f"Wrote {write_table([found], output):,} rows to {output}", rows=len(found), output=output)
    else:
        show(
            found.rename(lambda name: name if as_json else name.removeprefix(attribute_column(""))).to_dicts(), as_json
        )


@app.command()
def top(model: ModelName, k: HowMany = 10, as_json: AsJson = False) -> None:
    """List a catalog's photos that are most likely to be clicked, with their captions."""
    catalog = load_catalog(model)
    best = catalog.most_clicked(k).to_dicts()
    assert catalog.clicks
    tell(catalog.clicks.said.en)
    if as_json:
        print_json({"signal": catalog.clicks.has_signal, "base_rate": catalog.clicks.base_rate, "photos": best})
    elif best:
        show([row | {"click_rate": f"{row['click_rate']:.2%}"} for row in best])
