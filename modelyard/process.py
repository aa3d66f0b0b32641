"""What this process has to work with."""

import atexit
import gc
import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, cast


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager[object]:
    """NumPy's threads spin for a while after each product, which halves the speed of whatever runs beside or next."""
    return cast(AbstractContextManager[object], _blas().limit(limits=1))


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(internal_api="openblas")


def expect_short_life() -> None:
    """For commands and steps: collecting garbage during big imports and at exit takes a third of their time."""
    gc.set_threshold(200_000, 50, 50)
    atexit.register(gc.freeze)


def expect_long_life() -> None:
    """For servers, where a failed request's rows lie in a cycle with its traceback until garbage is collected."""
    gc.set_threshold(2000, 10, 10)
