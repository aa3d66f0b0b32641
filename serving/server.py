"""`modelyard serve`: the routes of a laptop, of Vertex and of KServe, over one model."""

import os
import time
from functools import partial
from typing import Any

import prometheus_client as prometheus
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from modelyard.errors import UserError
from modelyard.kinds import kind_named
from modelyard.serving import openapi, web
from modelyard.serving.access import Access
from modelyard.serving.follower import Follower, Served
from modelyard.serving.instances import instances_in, predictions
from modelyard.serving.workers import Workers
from modelyard.words import tell

LOOPBACK, PORT = "127.0.0.1", 8080
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10)


class Server:
    def __init__(self, follower: Follower, access: Access) -> None:
        self.follower, self.workers, self.intake = follower, Workers(), web.Intake()
        self.name, self.shop = follower.name or "model", None
        self.names = (self.name, os.environ.get("KSERVE_NAME"))  # A service's name is ASCII, and a model's need not be.
        if kind_named(follower.current.model.job.kind).indexes:
            from modelyard.serving.shop import Shop

            self.shop = Shop(follower, self.workers, self.intake, access)
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "modelyard_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "modelyard_request_seconds", "Time to answer.", ["route"], buckets=BUCKETS, registry=registry
        )
        self.rows = prometheus.Counter("modelyard_rows", "Rows predicted.", registry=registry)
        self.info = prometheus.Info("modelyard_model", "The model that is served.", registry=registry)
        waiting = prometheus.Gauge(
            "modelyard_requests_in_flight", "Requests being read or answered.", registry=registry
        )
        waiting.set_function(lambda: self.intake.requests)
        failures = prometheus.Gauge(
            "modelyard_reload_failures", "Failed attempts to follow the registry.", registry=registry
        )
        failures.set_function(lambda: follower.failures)

    def routes(self) -> list[BaseRoute]:
        predict = self.intake.json(self.predict)
        table: list[tuple[str, str | None, web.Endpoint]] = [
            ("POST", "/predict", predict),
            ("POST", os.environ.get("AIP_PREDICT_ROUTE"), predict),
            ("GET", os.environ.get("AIP_HEALTH_ROUTE"), self.health),
            ("GET", "/health", self.health),
            ("POST", "/v1/models/{name}:predict", predict),
            ("GET", "/v1/models/{name}", self.health),
            ("GET", "/v1/models", self.models),
            ("POST", "/search", self.intake.json(self.search)),
            ("GET", "/metrics", self.metrics),
            ("GET", "/openapi.json", self.schema),
            ("GET", "/docs", self.docs),
            *(self.shop.routes() if self.shop else [("GET", "/", self.home)]),
        ]
        return [
            Route(path, self._counted(path, endpoint), methods=[method]) for method, path, endpoint in table if path
        ]

    def _counted(self, path: str, endpoint: web.Endpoint) -> web.Endpoint:
        answer, seconds, successes = web.answering(endpoint), self.seconds.labels(path), self.requests.labels(path, 200)

        async def counted(request: Request) -> Response:
            start = time.perf_counter()
            # Taken once, so that a reply names the version that answered even if another has come since.
            served = request.scope["served"] = self.follower.current
            if self.follower.name and request.path_params.get("name", self.name) not in self.names:
                raise HTTPException(404, f"This server has only the model {self.name!r}.")
            response = await answer(request)
            response.raw_headers.append((b"x-model-version", served.version.encode()))
            (successes if response.status_code == 200 else self.requests.labels(path, response.status_code)).inc()
            seconds.observe(time.perf_counter() - start)
            return response

        return counted

    def _reply(self, served: Served, **content: Any) -> Response:
        return web.reply(content | {"model_name": self.name, "model_version": served.version})

    async def predict(self, request: Request, body: Any) -> Response:
        served: Served = request.scope["served"]
        rows, parameters = instances_in(body, served.model.most_served_rows), _parameters(body)
        if self.shop and self.shop.is_search(served, rows, parameters):
            found: list[dict[str, list[Any]]] = [{"results": []} for _ in rows]
            for result in await self.shop.search(served, rows, parameters):
                found[result.pop("query")]["results"].append(result)
            return self._reply(served, predictions=found)
        if not rows:
            return self._reply(served, predictions=[])
        if parameters.get("explain"):
            said = await self.workers.run(partial(predictions, served.model, rows, explain=True))
        else:
            said = await self.workers.predict(served.model, rows)
        self.rows.inc(len(rows))
        return self._reply(served, predictions=said)

    async def search(self, request: Request, body: Any) -> Response:
        served: Served = request.scope["served"]
        if not self.shop:
            raise HTTPException(404, f"Only a catalog can be searched, and this is a {served.model.job.kind} model.")
        key = "queries" if isinstance(body, dict) and "queries" in body else "instances"
        rows = instances_in(body, served.model.most_served_rows, key)
        return self._reply(served, results=await self.shop.search(served, rows, body | _parameters(body)))

    async def health(self, request: Request) -> Response:
        return self._reply(request.scope["served"], name=request.path_params.get("name", self.name), ready=True)

    async def models(self, request: Request) -> Response:
        return self._reply(request.scope["served"], models=[self.name])

    async def metrics(self, request: Request) -> Response:
        self.info.info({"name": self.name, "version": request.scope["served"].version})
        return Response(prometheus.generate_latest(self.registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    async def _document(self, request: Request) -> Any:
        return await self.workers.run(partial(openapi.document, self.name, request.scope["served"], bool(self.shop)))

    async def schema(self, request: Request) -> Response:
        return web.reply(await self._document(request))

    async def docs(self, request: Request) -> Response:
        language = web.language_of(request, request.scope["served"].model.job.language)
        return web.page("docs.html", language, title=self.name, api=await self._document(request))

    async def home(self, request: Request) -> Response:
        return RedirectResponse("docs")


def _parameters(body: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters := body.get("parameters") or {}, dict):
        raise UserError("parameters", "This is not an object.", 'Write it like {"k": 10}.')
    return parameters


def serve(model: str | None, host: str | None, port: int | None, name: str | None, version: str | None) -> None:
    on_vertex = os.environ.get("AIP_HTTP_PORT")
    if not (model := model or os.environ.get("AIP_STORAGE_URI", "").rstrip("/")):
        raise UserError("MODEL", "No model is named.", "Give its name or its folder.")
    port = int(on_vertex or PORT) if port is None else port
    with web.listening(host or ("0.0.0.0" if on_vertex else LOOPBACK), port) as listener:
        follower = Follower(model, name, version)
        server = Server(follower, Access.of(listener))
        follower.follow()
        tell(f"Serving {server.name} version {follower.current.version} at {web.address_of(listener)}")
        web.run(web.application(server.routes()), listener)
