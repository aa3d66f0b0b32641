"""The parts of a linker that train side by side: its two GRUs."""

from pathlib import Path

import polars as pl
from pydantic import BaseModel

from modelyard.components.learners.deadline import Deadline
from modelyard.components.linker.history import OLD, PAST, PERIODS, load_history
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import MASTERS, Masters
from modelyard.model_format import Files, read_files, write_files

EARLIER_SHARE, SHIPPED_SHARE = 0.1, 0.3
"""Of the budget, for the two GRUs."""
GRU_ROWS = 50_000
"""Without a budget. Twice as many make the GRU alone better, but not the links."""
GRU_ROWS_A_SECOND = 2800


class GruPart(BaseModel):
    last_period: int
    most_rows: int
    seed: int
    seconds: float | None


def plan(job: LinkerJob, features: Path) -> dict[str, str]:
    """One GRU ships. The other stops before the replayed periods, so that the ranker sees it on records new to it."""
    masters = len(Masters.model_validate_json((features / MASTERS).read_bytes()).keys)
    parts = {}
    for name, last_period, share in (("earlier records", PAST, EARLIER_SHARE), ("all records", PERIODS, SHIPPED_SHARE)):
        seconds = job.time_budget and share * job.time_budget
        rows = seconds * GRU_ROWS_A_SECOND if seconds else max(GRU_ROWS, 4 * masters) * share / SHIPPED_SHARE
        parts[name] = GruPart(last_period=last_period, most_rows=int(rows), seed=job.seed, seconds=seconds)
    return {name: part.model_dump_json() for name, part in parts.items()}


def train_part(settings: str, features: Path, pretrained: Path | None, part: Path) -> None:
    from modelyard.components.linker.gru_training import deduplicated, train_gru

    order, history = GruPart.model_validate_json(settings), load_history(features)
    deadline = Deadline.after(order.seconds)
    window = history.filter(pl.col("period").is_between(OLD + 1, order.last_period))
    records = deduplicated(window if len(window) else history.head(1))
    write_files(part, train_gru(records, order.most_rows, order.seed, deadline) | {"part.json": settings.encode()})


def load_grus(parts: list[Path]) -> list[Files]:
    """The earlier one first."""
    ordered = sorted(parts, key=lambda part: GruPart.model_validate_json((part / "part.json").read_text()).last_period)
    return [read_files(part, "gru.*") for part in ordered]
