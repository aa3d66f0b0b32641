"""A catalog's own routes: searching, the search page, and adding and removing products."""

from typing import Any, cast

import polars as pl
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from modelyard.components.multimodal.index import attribute_column
from modelyard.components.multimodal.model import CatalogModel
from modelyard.components.multimodal.queries import QUERY_COLUMNS
from modelyard.edits import Action
from modelyard.errors import UserError
from modelyard.serving import web
from modelyard.serving.access import Access
from modelyard.serving.follower import Follower, Served
from modelyard.serving.instances import Instances, instances_in, table_of
from modelyard.serving.workers import Workers
from modelyard.tables.table import Table, find_header

MOST_RESULTS, FIRST_SHOWN, MOST_FILTER_VALUES = 1000, 24, 500


def _catalog(served: Served) -> CatalogModel:
    return cast(CatalogModel, served.model)


class Shop:
    def __init__(self, follower: Follower, workers: Workers, intake: web.Intake, access: Access) -> None:
        self.follower, self.workers, self.intake, self.access = follower, workers, intake, access

    def routes(self) -> list[tuple[str, str, web.Endpoint]]:
        return [
            ("GET", "/", self.page),
            ("GET", "/photos/{photo}", self.photo),
            ("POST", "/items", self.intake.json(self.add)),
            ("DELETE", "/items/{id:path}", self.remove),
        ]

    def is_search(self, served: Served, rows: Instances, parameters: dict[str, Any]) -> bool:
        """Vertex has only the predict route. There, what is no photo to describe can only be a query."""
        if "search" in parameters or not rows:
            return bool(parameters.get("search"))
        is_query = any(find_header(name, rows[0]) for name in QUERY_COLUMNS)
        return is_query and ("k" in parameters or not find_header(served.model.columns[0], rows[0]))

    async def search(self, served: Served, rows: Instances, options: dict[str, Any]) -> Instances:
        k, where = options.get("k", 10), options.get("where") or {}
        if not isinstance(k, int | float) or k != int(k) or not 1 <= k <= MOST_RESULTS:  # Vertex sends 10 as 10.0.
            raise UserError("k", "This is no number of results.", f"Ask for 1 to {MOST_RESULTS:,}.")
        if not isinstance(where, dict):
            raise UserError("where", "This is not an object.", 'Write it like {"colour": "Red"}.')

        def found() -> Instances:
            table = table_of(rows, [], QUERY_COLUMNS)
            results = _catalog(served).results(table, int(k), where, bool(options.get("details")))
            # A browser would round a long numeric id, so the page is given it as text too.
            return (
                results.with_columns(key=pl.col("id").cast(pl.String)) if options.get("details") else results
            ).to_dicts()

        return cast(Instances, await self.workers.run(found, is_small=len(rows) == 1))

    async def page(self, request: Request) -> Response:
        model = _catalog(request.scope["served"])
        items, attributes = model.index.items, model.job.attributes
        counted = {name: items[attribute_column(name)].drop_nulls().value_counts(sort=True) for name in attributes}
        filters = {name: sorted(counts.to_series().head(MOST_FILTER_VALUES)) for name, counts in counted.items()}
        spread = items.gather_every(max(1, len(items) // FIRST_SHOWN))
        first = spread.unique("key", maintain_order=True).head(FIRST_SHOWN)
        shown = first.select("photo", "caption", "text", "key").to_dicts()
        language = web.language_of(request, model.job.language)
        return web.page("search.html", language, title=self.follower.name or "modelyard", filters=filters, first=shown)

    async def photo(self, request: Request) -> Response:
        items = _catalog(request.scope["served"]).index.items
        if (row := items["photo"].index_of(request.path_params["photo"])) is None:
            raise HTTPException(404, "The index has no such photo.")
        return Response(items["thumbnail"][row], media_type="image/jpeg", headers={"Cache-Control": "max-age=86400"})

    async def add(self, request: Request, body: Any) -> Response:
        self.access.check_write(request)
        job = _catalog(request.scope["served"]).job
        rows = instances_in(body, request.scope["served"].model.most_served_rows)
        return await self._edit(table_of(rows, [job.id or "id", job.image or ""], [*job.text, *job.attributes]), "add")

    async def remove(self, request: Request) -> Response:
        self.access.check_write(request)
        name = request.scope["served"].model.job.id or "id"
        return await self._edit(Table.of(pl.DataFrame({name: [request.path_params["id"]]}), "the address"), "remove")

    async def _edit(self, table: Table, action: Action) -> Response:
        follower = self.follower
        if follower.log is None:
            raise HTTPException(409, "Edits are kept with the registry. Serve the model by its name.")

        def write() -> int:
            follower.refresh_edits()
            written = follower.write(follower.current.model.edits_from(table, action))
            return len({edit.item for edit in written})

        return web.reply({"products": await run_in_threadpool(write)})
