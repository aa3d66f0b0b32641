"""What both servers share: reading bodies, replying, turning errors into statuses, and listening."""

import contextlib
import os
import signal
import socket
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import orjson
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from modelyard.errors import ServiceError, UserError, disk_failure
from modelyard.process import expect_long_life
from modelyard.serving.instances import TooLarge
from modelyard.serving.workers import Overloaded
from modelyard.words import Language, tell

Endpoint = Callable[[Request], Awaitable[Response]]

MOST_BYTES = 10 * 2**20
MOST_WAITING_REQUESTS, MOST_WAITING_BYTES = 512, 64 * 2**20
SECONDS_TO_FINISH = 60
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(content, default=str), status, headers, "application/json")


def page(template: str, language: Language, **content: Any) -> Response:
    from modelyard.components.evaluation.page import render

    return HTMLResponse(render("modelyard.serving", language, template, **content), headers=PAGE_HEADERS)


def language_of(request: Request, default: Language) -> Language:
    """What the address asks for, else Japanese if the job or the browser does."""
    asked = request.query_params.get("lang") or (
        default if default == "ja" else request.headers.get("accept-language", "")
    )
    return "ja" if asked.startswith("ja") else "en"


class Intake:
    """Counts the requests and bytes that the server holds, and turns away what would be too much."""

    def __init__(self) -> None:
        self.requests = self.bytes = 0

    def json(self, handle: Callable[[Request, Any], Awaitable[Response]]) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            chunks, size = [], 0
            self.requests += 1
            try:
                async for chunk in request.stream():
                    chunks.append(chunk)
                    size, self.bytes = size + len(chunk), self.bytes + len(chunk)
                    if size > MOST_BYTES:
                        raise TooLarge("the body", f"It is over {MOST_BYTES >> 20} MB.", "Send fewer rows at a time.")
                    if self.requests > MOST_WAITING_REQUESTS or self.bytes > MOST_WAITING_BYTES:
                        raise Overloaded
                return await handle(request, _parsed(b"".join(chunks)))
            finally:
                self.requests, self.bytes = self.requests - 1, self.bytes - size

        return endpoint


def _parsed(body: bytes) -> Any:
    try:
        return orjson.loads(body.decode("utf-8-sig", "surrogateescape"))  # orjson refuses the escaped bytes.
    except orjson.JSONDecodeError as error:
        place = f"the body, line {error.lineno}, character {error.colno}"
        raise UserError(place, f"This is not JSON in UTF-8 ({error.msg}).", "Write a missing value as null.") from None


def answering(endpoint: Endpoint) -> Endpoint:
    """Every failure becomes a JSON reply."""

    async def guarded(request: Request) -> Response:
        try:
            return await endpoint(request)
        except UserError as error:
            return reply({"error": str(error)}, 413 if isinstance(error, TooLarge) else 400)
        except Overloaded:
            return reply({"error": "The server is overloaded. Try again shortly."}, 503, {"Retry-After": "1"})
        except HTTPException as error:
            return _refusal(request, error)
        except ClientDisconnect:
            return reply({"error": "The request was cut short."}, 400)
        except Exception as error:
            if outage := error if isinstance(error, ServiceError) else disk_failure(error):
                return reply({"error": str(outage)}, 503, {"Retry-After": "5"})
            # Without the message, which may quote the request.
            tell(f"A request failed with {type(error).__name__}:\n{''.join(traceback.format_tb(error.__traceback__))}")
            return reply({"error": "The server failed on this request. Its log says where."}, 500)

    return guarded


def _refusal(request: Request, error: Any) -> Response:
    return reply({"error": error.detail}, error.status_code, error.headers)


def application(routes: list[BaseRoute]) -> Starlette:
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return Starlette(routes=[*routes, static], exception_handlers={HTTPException: _refusal})


def listening(host: str, port: int) -> socket.socket:
    """Opened before the model loads, since Vertex gives a container only seconds to open its port."""
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        cause = f"{os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror}."
        raise UserError(f"{host}, port {port}", cause, "Choose another with --host or --port.") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def run(app: Starlette, listener: socket.socket) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests in flight are finished."""
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=620,  # Longer than Google's load balancers keep theirs, or they would reuse closed ones.
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
    )
    expect_long_life()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # uvicorn raises it again once it has finished.
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
