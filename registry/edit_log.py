"""A model name's log of edits.

The model's journal lists pages, and each page is a journal of up to 200 entries, so a reader fetches a full page once.
An entry holds the edits of one write or, if they are long, the name of an artifact that was uploaded before it.
"""

import json
import tempfile
import threading
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from modelyard.edits import EDIT_LIST, Edit, as_json, in_force
from modelyard.errors import UserError
from modelyard.job import Job
from modelyard.model import Model
from modelyard.registry import store
from modelyard.registry.journal import Journal, now, who
from modelyard.storage import digest

if TYPE_CHECKING:
    from mlflow import MlflowClient

J = TypeVar("J", bound=Job)

PAGES, ENTRIES = "edit_pages", "edits"
PAGE_ENTRIES, LONGEST_ENTRY_BYTES = 200, 4000


class EditLog:
    def __init__(self, name: str) -> None:
        self.name = name
        self._pages: dict[str, list[list[Edit]]] = {}
        self._reading = threading.Lock()

    def read(self) -> list[Edit]:
        """Every edit, oldest first."""
        with store.connected() as client:
            return self._read(client)

    def _read(self, client: "MlflowClient") -> list[Edit]:
        journal = Journal.found(client, self.name)
        with self._reading:
            runs = journal.lists().get(PAGES, []) if journal else []
            pages = {run: self._pages.get(run, []) for run in runs}
            for run, known in pages.items():
                if len(known) < PAGE_ENTRIES:
                    page = Journal(client, run)
                    known += [self._opened(page, entry) for entry in page.lists().get(ENTRIES, [])[len(known) :]]
            self._pages = pages
            return list({edit.id: edit for page in pages.values() for entry in page for edit in entry}.values())

    def _opened(self, page: Journal, entry: Any) -> list[Edit]:
        if not isinstance(entry, str):
            return EDIT_LIST.validate_python(entry)
        with tempfile.TemporaryDirectory() as scratch:
            content = Path(page.client.download_artifacts(page.run, entry, scratch)).read_bytes()
        if digest(content) not in entry:
            raise UserError(f"{self.name}, {entry}", "This part of the edit log is damaged.", "Restore the artifacts.")
        return EDIT_LIST.validate_json(content)

    def append(self, edits: Sequence[Edit], checked_on: Model | None = None) -> list[Edit]:
        """Write all of them or none, and give them back as written. One whose id the log has is not written again."""
        with store.connected() as client:
            known = {edit.id for edit in self._read(client)}
            edits = [_stamped(edit) for edit in edits if edit.id not in known]
            if checked_on:  # One that cannot be replayed would keep every version from loading.
                checked_on.with_edits(edits).check_edits()
            while edits and not self._write(client, as_json(edits)):
                self._read(client)
        return list(edits)

    def _write(self, client: "MlflowClient", content: bytes) -> bool:
        with self._reading:
            pages = [(run, len(entries)) for run, entries in self._pages.items()]
        if not pages or pages[-1][1] >= PAGE_ENTRIES:
            page = Journal.new(client, f"{self.name} edits {len(pages) + 1}")
            Journal.of(client, self.name).write(PAGES, len(pages), page.run)
            return False
        page, entry = Journal(client, pages[-1][0]), json.loads(content)
        if len(content) > LONGEST_ENTRY_BYTES:
            client.log_text(page.run, content.decode(), entry := f"edits/{digest(content)}.json")
        return page.write(ENTRIES, pages[-1][1], entry)


def _stamped(edit: Edit) -> Edit:
    """An imported edit keeps what it has."""
    stamp = {"id": edit.id or uuid.uuid4().hex, "when": edit.when or now(), "who": edit.who or who()}
    return edit.model_copy(update=stamp)


def with_logged_edits(job: J) -> J:
    return job.with_edits(in_force(EditLog(job.name).read()) if store.exists() else [])
