"""Sentences for people, kept in both report languages, and the one channel that tells them."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

Language = Literal["en", "ja"]


class Words(NamedTuple):
    en: str
    ja: str

    def spoken(self, language: Language) -> str:
        return self.ja if language == "ja" else self.en


def printable(text: str) -> str:
    """Users' names and cells must not reach a terminal as its control codes."""
    return re.sub("[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)


class _StandardError(logging.Handler):
    """Looks `sys.stderr` up at each line, because notebooks and progress displays replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


logger = logging.getLogger("modelyard")
logger.addHandler(_StandardError())
logger.setLevel(logging.INFO)
logger.propagate = False


def tell(sentence: str) -> None:
    """Let the user know what was inferred or left out."""
    logger.info("%s", sentence)


@contextmanager
def silenced() -> Iterator[None]:
    """For work that repeats what the user has already been told."""
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = False
