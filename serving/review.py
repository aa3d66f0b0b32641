"""`modelyard review`: the page on which operators decide a linker's records."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, cast

from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from modelyard.components.linker.model import LinkerModel
from modelyard.edits import Edit
from modelyard.errors import UserError
from modelyard.serving import web
from modelyard.serving.access import COOKIE, Access
from modelyard.serving.desk import AUDIT_EVERY, Desk, Unedited
from modelyard.serving.follower import Follower, Served
from modelyard.settings import ReadSettings
from modelyard.tables import cells
from modelyard.tables.reading import read_table
from modelyard.tables.table import Table
from modelyard.words import Language, tell


class Asked(BaseModel):
    """The body of each of the page's requests."""

    action: Literal["link", "create", "merge", "rule", "undo"] = "link"
    file: str | None = None
    """What the page was loaded for, since it knows records only by their rows in that."""
    rows: list[int] = []
    query: str = Field("", max_length=200)
    master: str | None = Field(None, max_length=200)
    name: str = Field("", max_length=500)
    into: str | None = None
    conditions: dict[str, str] = {}
    edits: list[str] = []


class Review:
    def __init__(self, follower: Follower, table: Table, access: Access, language: Language | None) -> None:
        self.follower, self.table, self.access, self.language = follower, table, access, language
        self._turn, self._desk = threading.RLock(), Desk(follower.current, self._unedited(follower.current))

    def _unedited(self, served: Served) -> Unedited:
        return Unedited(cast(LinkerModel, served.unedited), self.table)

    def desk(self) -> Desk:
        """As of the latest version and edits, whoever made them."""
        with self._turn:
            served, before = self.follower.current, self._desk
            if served is not before.served:
                is_same_version = served.unedited is before.unedited.model
                self._desk = Desk(served, before.unedited if is_same_version else self._unedited(served))
            return self._desk

    def routes(self) -> list[BaseRoute]:
        calls: dict[str, Callable[[Asked], Any]] = {
            "queue": lambda asked: self.desk().queue(set(asked.rows)),
            "masters": lambda asked: self.desk().find_masters(asked.query),
            "records": lambda asked: self.desk().find_records(asked.query),
            "effect": lambda asked: self.desk().effect_of(self._rule(asked)),
            "edit": self.edit,
        }
        intake = web.Intake()
        posts = [
            Route(f"/api/{name}", web.answering(intake.json(self._api(call))), methods=["POST"])
            for name, call in calls.items()
        ]
        return [Route("/", web.answering(self.page)), *posts]

    def _api(self, call: Callable[[Asked], Any]) -> Callable[[Request, Any], Any]:
        async def handle(request: Request, body: Any) -> Response:
            self.access.check_write(request)
            try:
                asked = Asked.model_validate(body)
            except ValidationError as error:
                problem = error.errors()[0]
                raise UserError(
                    ".".join(map(str, problem["loc"])) or "the body", f"{problem['msg']}.", "Correct it."
                ) from None
            if asked.file not in (None, self._desk.unedited.digest):
                raise UserError("the page", "The server now has another file.", "Load the page again.")
            return web.reply(await run_in_threadpool(call, asked))

        return handle

    async def page(self, request: Request) -> Response:
        if self.access.is_token(token := request.query_params.get("token", "")):
            # Moved into a cookie, so that it does not stay in the address bar.
            (response := RedirectResponse(".", 303)).set_cookie(COOKIE, token, httponly=True, samesite="lax")
            return response
        self.access.check(request)
        job = cast(LinkerModel, self.follower.current.model).job
        language = web.language_of(request, self.language or job.language)
        settings = {
            "title": job.text[0],
            "categories": job.categories,
            "auditEvery": AUDIT_EVERY,
            "file": self._desk.unedited.digest,
        }
        return web.page("review.html", language, title=self.follower.name, settings=settings)

    def edit(self, asked: Asked) -> dict[str, Any]:
        with self._turn:
            edits = self._edits(asked)
            written = self.follower.write(edits)
        return {"edits": [edit.id for edit in written], "master": edits[0].master if edits else None}

    def _edits(self, asked: Asked) -> list[Edit]:
        desk = self.desk()
        if not all(0 <= row < len(self.table) for row in asked.rows):
            raise UserError("rows", "The file has no such row.", "Load the page again.")
        match asked.action:
            case "undo":
                return [Edit(action="undo", undoes=edit) for edit in asked.edits]
            case "rule":
                desk.effect_of(rule := self._rule(asked))
                return [rule]
            case "merge":
                return [Edit(action="merge", master=self._known(asked.master), into=self._known(asked.into))]
            case "create":
                key = cells.label(asked.master) or desk.model.masters.new_key()
                desk.model.check_new_master(key, "the new master")
                return [Edit(action="create", master=key, name=asked.name.strip()), *desk.decisions(asked.rows, key)]
        return desk.decisions(asked.rows, asked.master and self._known(asked.master))

    def _known(self, key: str | None) -> str:
        if key is None or self.desk().model.positions([key])[0] < 0:
            raise UserError("master", f"There is no master {key!r}.", "Search for it, or create it.")
        return key

    def _rule(self, asked: Asked) -> Edit:
        conditions = {name: text for name, text in asked.conditions.items() if text.strip()}
        if not conditions.keys() <= {"title", *self.desk().model.job.categories}:
            raise UserError(
                "conditions", "A rule made here can look at the title and the categories.", "Remove the rest."
            )
        return Edit(action="rule", master=self._known(asked.master), record=conditions)


def review(
    model: str, records: str, host: str, port: int, language: Language | None, stated: ReadSettings | None = None
) -> None:
    with web.listening(host, port) as listener:
        follower, access = Follower(model), Access.of(listener)
        if not isinstance(follower.current.model, LinkerModel):
            raise UserError(model, f"This is a {follower.current.model.job.kind} model.", "Name a linker.")
        if follower.log is None:
            raise UserError(model, "Decisions are kept with the registry, not with a folder.", "Give the model's name.")
        linker = follower.current.model
        table = linker.job.prepared(read_table(records, linker.read_options(stated)))
        made_token = None if access.on_loopback or access.token else secrets.token_urlsafe(24)
        pages = Review(follower, table, replace(access, token=access.token or made_token), language)
        follower.follow()
        query = f"?token={made_token}" if made_token else "?token=YOUR_TOKEN" if access.token else ""
        tell(f"Reviewing {len(table):,} records at {web.address_of(listener)}/{query}")
        web.run(web.application(pages.routes()), listener)
