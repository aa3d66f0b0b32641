"""Train a linker, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.features.keys import Identity, Learned
from modelyard.components.features.rows import Split, read_summary, split_rows, write_rows
from modelyard.components.features.splits import times
from modelyard.components.learners.member import Deadline
from modelyard.components.linker import gru
from modelyard.components.linker.edited_rows import with_decisions, with_merges
from modelyard.components.linker.history import (
    HISTORY,
    OLD,
    PERIODS,
    as_records,
    listed_masters,
    load_history,
    read_history,
)
from modelyard.components.linker.index import Index
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import EXAMPLES, MASTERS, Masters, survivors
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.rules import conflicts, read_rules
from modelyard.components.linker.settling import has_master, settle
from modelyard.components.linker.titles import LONGEST
from modelyard.errors import quoted
from modelyard.job import Stage
from modelyard.model_format import write_files
from modelyard.tables import cells
from modelyard.tables.columns import labels, mapped
from modelyard.tables.handover import load_table
from modelyard.tables.table import Table
from modelyard.words import tell

__all__ = ["assemble", "plan", "prepare", "settle", "split", "train_part"]

SHOWN_EXAMPLES = 3
GRU_SHARE = 0.2
"""Of the budget, for each of the two GRUs."""
GRU_ROWS_A_SECOND, REPLAYED_A_SECOND = 4000, 60
MOST_REPLAYED = 10_000


class GruPart(BaseModel):
    last_period: int
    most_rows: int
    seed: int
    seconds: float | None


def split(job: LinkerJob, rows: Path, *, hold_out: bool) -> None:
    def split_of(data: Table) -> Split:
        merged = job.with_table("data", with_merges(job, data))
        if isinstance(job.holdout, str):
            merged = merged.with_table("holdout", with_merges(job, job.table("holdout")))
        return split_rows(merged, partial(has_master, job), hold_out=hold_out)

    divided = split_of(job.table("data"))
    if job.edits:
        # Held-out rows stay as the data has them: a decision on one is neither learned nor used as its truth.
        divided = divided._replace(training=split_of(with_decisions(job, job.table("data"), hold_out)).training)
    write_rows(job, divided, int((~has_master(job, job.table("data"))).sum()), rows, hold_out=hold_out)
    (rows / MASTERS).write_text(_masters(job, divided.training).model_dump_json(), encoding="utf-8")


def _masters(job: LinkerJob, training: Table) -> Masters:
    """Every master that past links, the `masters` table or a rule names. Names come only from that table."""
    rules, column = read_rules(job), training[job.target].unique()
    typed = dict(zip(labels(column), column.to_list(), strict=True))
    listed, names = listed_masters(job) if job.masters else (pl.Series([]), [])
    named = dict(zip(labels(listed), names, strict=True))
    named |= {edit.master: edit.name for edit in job.edits if edit.action == "create" and edit.master in typed}
    if unknown := [rule.row for rule in rules if rule.master not in typed and rule.master not in named]:
        tell(f"The rules in rows {quoted(unknown)} name masters that no training record has. Check their spelling.")
    keys = sorted(filter(None, {*typed, *named, *(rule.master for rule in rules)}))
    values = [typed.get(key, key) for key in keys]
    if column.dtype.is_numeric() and all(key.lstrip("-").isdecimal() for key in keys):
        values = [int(key) for key in keys]
    values = (
        values if isinstance(values[0], int) and len(set(map(type, values))) == 1 else [str(value) for value in values]
    )
    return Masters(
        keys=keys,
        typed=values,
        names=[named.get(key) or "" for key in keys],
        rules=rules,
        merged=survivors(job.edits),
        known_edits=[edit.id for edit in job.edits],
    )


def prepare(job: LinkerJob, rows: Path, features: Path) -> None:
    table, masters = load_table(rows, "training"), Masters.model_validate_json((rows / MASTERS).read_bytes())
    positions: dict[str | None, int] = {key: number for number, key in enumerate(masters.keys)}
    links = np.array(mapped(table[job.target], lambda cell: positions[cells.label(cell)]), np.int64)
    records, matches = read_history(job, table, links, masters.rules)
    for one, other, count in conflicts(masters.rules, matches):
        tell(
            f"The rules in rows {one} and {other} conflict. The model decides the records that both match ({count:,})."
        )
    named = [number for number, name in enumerate(masters.names) if name]
    history = pl.concat([as_records(job, [masters.names[number] for number in named], named), records])
    for number, title in records.group_by("master").agg(pl.col("title").mode().min()).iter_rows():
        masters.names[number] = masters.names[number] or title

    identity = Identity.of(job)
    files = Learned([(identity, identity.keys(table))], read_summary(rows).last_time).files()
    examples: list[list[str]] = [[] for _ in masters.keys]
    latest = pl.col("title").filter(pl.col("title") != "").reverse().unique(maintain_order=True).head(SHOWN_EXAMPLES)
    written = pl.DataFrame({"master": links, "title": table[job.text[0]].cast(pl.String).str.head(LONGEST)})
    for number, titles in (
        (written[np.argsort(times(job, table), kind="stable")] if job.time else written)
        .group_by("master")
        .agg(latest)
        .iter_rows()
    ):
        examples[number] = titles
    write_files(
        features,
        files
        | {MASTERS: masters.model_dump_json().encode(), EXAMPLES: json.dumps(examples, ensure_ascii=False).encode()},
    )
    history.write_parquet(features / HISTORY, compression="lz4")


def plan(job: LinkerJob, features: Path) -> dict[str, str]:
    """One GRU ships. The other stops before the replayed periods, so that the ranker sees it on records new to it."""
    masters = len(Masters.model_validate_json((features / MASTERS).read_bytes()).keys)
    seconds = job.time_budget and GRU_SHARE * job.time_budget
    most_rows = int(seconds * GRU_ROWS_A_SECOND * 0.7) if seconds else max(100_000, 8 * masters)
    lasts = {"earlier records": -1, "all records": PERIODS}
    return {
        name: GruPart(last_period=last, most_rows=most_rows, seed=job.seed, seconds=seconds).model_dump_json()
        for name, last in lasts.items()
    }


def train_part(settings: str, features: Path, pretrained: Path | None, part: Path) -> None:
    from modelyard.components.linker.gru_training import deduplicated, train_gru

    order, history = GruPart.model_validate_json(settings), load_history(features)
    deadline = Deadline.after(order.seconds)
    window = history.filter(pl.col("period").is_between(OLD + 1, order.last_period))
    records = deduplicated(window if len(window) else history.head(1))
    part.mkdir(parents=True, exist_ok=True)
    (part / "part.json").write_text(settings)
    for name, content in train_gru(records, order.most_rows, order.seed, deadline).items():
        (part / name).write_bytes(content)


def assemble(job: LinkerJob, features: Path, parts: list[Path]) -> LinkerModel:
    from modelyard.components.linker.ranker_training import replay, train_ranker

    seconds = job.time_budget and (1 - 2 * GRU_SHARE) * job.time_budget
    deadline, history = Deadline.after(seconds and 0.85 * seconds), load_history(features)
    ordered = sorted(parts, key=lambda part: GruPart.model_validate_json((part / "part.json").read_text()).last_period)
    earlier, shipped = ({name: (part / name).read_bytes() for name in gru.FILES} for part in ordered)
    files = {path.name: path.read_bytes() for path in sorted(features.iterdir()) if path.name != HISTORY}
    count = len(Masters.model_validate_json(files[MASTERS]).keys)
    most = min(MOST_REPLAYED, max(500, int(seconds * REPLAYED_A_SECOND))) if seconds else MOST_REPLAYED
    reader = gru.Gru(earlier)
    replays = [replay(history, period, reader, count, job.time is not None, most) for period in range(PERIODS)]
    if not any(replays):
        raise job.error("data", "No record resembles an earlier one, so there is nothing to learn.", "Check `text`.")
    ranker, promise = train_ranker([one for one in replays if one], job.precision, job.seed, deadline)
    tell(promise.said.en)
    files |= {"ranker.onnx": ranker, "promise.json": promise.model_dump_json().encode()}
    return LinkerModel(
        job.for_stage(Stage.TRAINING), files | shipped | {"index.npz": Index.of(history, count).to_bytes()}
    )
