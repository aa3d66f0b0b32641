"""What this process has to work with."""

import atexit
import gc
import os


def cores() -> int:
    """The processors that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def expect_short_life() -> None:
    """For commands and steps: collecting garbage during big imports and at exit takes a third of their time."""
    gc.set_threshold(200_000, 50, 50)
    atexit.register(gc.freeze)
