"""Steps' own records of their progress. KFP reports neither cache hits, timings nor a failure's cause."""

import json
import logging
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from modelyard.errors import UserError
from modelyard.process import expect_short_life
from modelyard.words import logger

EVENTS = "MODELYARD_EVENTS"
"""The variable that names the file of records. The environment is no part of a cache key."""

if os.environ.get("_KFP_RUNTIME") == "true":  # This is a step's own process.
    expect_short_life()


def emit(event: str, **fields: Any) -> None:
    if path := os.environ.get(EVENTS):
        with Path(path).open("a", encoding="utf-8") as events:
            events.write(json.dumps({"event": event, **fields}) + "\n")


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
        emit("failed", step=name, cause=traceback.format_exception_only(error)[-1].strip())
        raise
    finally:
        logger.removeHandler(notes)
    emit("finished", step=name, seconds=round(time.perf_counter() - start, 2))
