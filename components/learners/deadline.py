"""The time by which a piece of training must end."""

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Deadline:
    at: float = math.inf

    @staticmethod
    def after(seconds: float | None) -> "Deadline":
        return Deadline() if seconds is None else Deadline(time.perf_counter() + seconds)

    @property
    def passed(self) -> bool:
        return time.perf_counter() >= self.at

    def share(self, share: float) -> "Deadline":
        """The deadline for a task that may take this share of the time that is left."""
        return Deadline.after(share * (self.at - time.perf_counter()))
