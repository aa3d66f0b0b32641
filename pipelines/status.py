"""Steps' own records of their progress. KFP reports neither cache hits, timings nor a failure's cause."""

import json
import logging
import os
import secrets
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modelyard import locations
from modelyard.errors import ServiceError, UserError, disk_failure
from modelyard.process import expect_short_life
from modelyard.words import logger

EVENTS = "MODELYARD_EVENTS"
"""The variable that names the file of records. The environment is no part of a cache key."""
EVENTS_OPTION = "--modelyard_events"
"""On a cluster, it comes before a gs:// folder and the run's id, under which each record is an object."""

if os.environ.get("_KFP_RUNTIME") == "true":  # This is a step's own process.
    expect_short_life()


def _cloud_folder() -> str | None:
    given = sys.argv[sys.argv.index(EVENTS_OPTION) + 1 :][:2] if EVENTS_OPTION in sys.argv else []
    return "/".join(given) or None


def emit(event: str, **fields: Any) -> None:
    record = json.dumps({"event": event, **fields})
    if path := os.environ.get(EVENTS):
        with Path(path).open("a", encoding="utf-8") as events:
            events.write(record + "\n")
    elif folder := _cloud_folder():
        with locations.written(f"{folder}/{time.time_ns()}-{secrets.token_hex(4)}.json") as draft:
            draft.write_text(record, encoding="utf-8")


def sign(receipt: str) -> None:
    """Tell whoever submitted this run where its records are."""
    if receipt and (folder := _cloud_folder()):
        with locations.written(receipt) as draft:
            draft.write_text(folder, encoding="utf-8")


def shared(path: Path) -> str:
    """Where whoever follows this run can fetch one of this step's files."""
    if os.environ.get(EVENTS) or not (folder := _cloud_folder()):
        return str(path)
    locations.upload(path, address := f"{folder}/{path.name}")
    return address


def announce(parts: list[str]) -> None:
    """Name the parts, so that the display can tell which of them came from the cache."""
    emit("planned", parts=[json.loads(part)["step"] for part in parts])


def fan_out(step_name: str, kind: str, planned: dict[str, str]) -> list[str]:
    """What each parallel task is given."""
    parts = [
        json.dumps({"step": f"{step_name}: {name}", "kind": kind, "settings": part}) for name, part in planned.items()
    ]
    announce(parts)
    return parts


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        emit("note", text=record.getMessage())


@contextmanager
def step(name: str) -> Iterator[None]:
    emit("started", step=name)
    notes, start = _Notes(), time.perf_counter()
    logger.addHandler(notes)
    try:
        yield
    except UserError as error:
        emit("refused", step=name, error=error.args)
        raise
    except Exception as error:
        outage = error if isinstance(error, ServiceError) else disk_failure(error)
        if outage:
            emit("outage", step=name, error=outage.args)
        else:
            emit("failed", step=name, cause=traceback.format_exception_only(error)[-1].strip())
        raise
    finally:
        logger.removeHandler(notes)
    emit("finished", step=name, seconds=round(time.perf_counter() - start, 2))
