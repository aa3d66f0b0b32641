"""Who may write, and who may see the review page."""

import hmac
import ipaddress
import os
import socket
from dataclasses import dataclass
from typing import Self

from starlette.exceptions import HTTPException
from starlette.requests import Request

TOKEN = "MODELYARD_TOKEN"
COOKIE = "modelyard_token"
LOCAL_NAMES = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Access:
    on_loopback: bool
    token: str | None

    @classmethod
    def of(cls, listener: socket.socket) -> Self:
        return cls(ipaddress.ip_address(listener.getsockname()[0]).is_loopback, os.environ.get(TOKEN) or None)

    def is_token(self, given: str) -> bool:
        return self.token is not None and hmac.compare_digest(given.encode(), self.token.encode())

    def check(self, request: Request) -> None:
        if self.token:
            given = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get(COOKIE, "")
            if not self.is_token(given):
                raise HTTPException(401, "This needs the server's token.", {"WWW-Authenticate": "Bearer"})
        elif not self.on_loopback:
            raise HTTPException(403, f"Off loopback this needs a token. Start the server with {TOKEN} set.")
        elif request.url.hostname not in LOCAL_NAMES:  # Another site can point its own name at 127.0.0.1.
            raise HTTPException(403, f"Under another host name this needs a token. Start the server with {TOKEN} set.")

    def check_write(self, request: Request) -> None:
        """A browser lets another site's page send JSON or DELETE only with a consent that this server never gives."""
        self.check(request)
        is_json = request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
        if request.method == "POST" and not is_json:
            raise HTTPException(415, "Send this with the header Content-Type: application/json.")
        origin = request.headers.get("origin")
        is_own_page = request.headers.get("sec-fetch-site") == "same-origin"
        if origin and not is_own_page and origin.partition("://")[2] != request.headers.get("host"):
            raise HTTPException(403, "Another site's page may not write here.")
