"""Train a linker, one step at a time. `modelyard.kinds.Trainer` describes the steps."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from modelyard.components.features.keys import Learned
from modelyard.components.features.rows import Split, read_summary, split_rows, write_rows
from modelyard.components.learners.deadline import Deadline
from modelyard.components.linker.edited_rows import with_decisions, with_merges
from modelyard.components.linker.gru import Gru
from modelyard.components.linker.history import HISTORY, PERIODS, as_records, load_history, read_history
from modelyard.components.linker.index import Index
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.master_list import gather_masters, latest_titles
from modelyard.components.linker.masters import EXAMPLES, MASTERS, Masters
from modelyard.components.linker.model import INDEX, PROMISE, RANKER, LinkerModel
from modelyard.components.linker.own_links import KNOWN_LINKS, known_links
from modelyard.components.linker.parts import EARLIER_SHARE, SHIPPED_SHARE, load_grus, plan, train_part
from modelyard.components.linker.rules import conflicts
from modelyard.components.linker.settling import has_master, settle
from modelyard.job import Stage
from modelyard.model_format import read_files, write_files
from modelyard.tables import cells
from modelyard.tables.columns import mapped
from modelyard.tables.handover import load_table
from modelyard.tables.table import Table
from modelyard.words import tell

__all__ = ["assemble", "plan", "prepare", "settle", "split", "train_part"]

REPLAYED_A_SECOND, MOST_REPLAYED = 60, 10_000
"""Records of each period."""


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
    (rows / MASTERS).write_text(gather_masters(job, divided.training).model_dump_json(), encoding="utf-8")
    write_files(rows, known_links(job, divided.held_out))


def prepare(job: LinkerJob, rows: Path, features: Path) -> None:
    table, masters = load_table(rows, "training"), Masters.model_validate_json((rows / MASTERS).read_bytes())
    positions = masters.positions()
    links = np.array(mapped(table[job.target], lambda cell: positions[cells.label(cell)]), np.int64)
    records, matches = read_history(job, table, links, masters.rules)
    for one, other, count in conflicts(masters.rules, matches):
        tell(
            f"The rules in rows {one} and {other} conflict. The model decides the records that both match ({count:,})."
        )
    named = {key: name for key, name in zip(masters.keys, masters.names, strict=True) if name}
    survivors = [positions[masters.merged.get(key, key)] for key in named]
    history = pl.concat([as_records(job, list(named.values()), survivors), records])
    for number, title in records.group_by("master").agg(pl.col("title").mode().min()).iter_rows():
        masters.names[number] = masters.names[number] or title

    examples = json.dumps(latest_titles(job, table, links, len(masters.keys)), ensure_ascii=False)
    learned = Learned.of(job, table, read_summary(rows).last_time)
    write_files(features, learned.files() | {MASTERS: masters.model_dump_json().encode(), EXAMPLES: examples.encode()})
    write_files(features, read_files(rows, KNOWN_LINKS))
    history.write_parquet(features / HISTORY, compression="lz4")


def assemble(job: LinkerJob, features: Path, parts: list[Path]) -> LinkerModel:
    from modelyard.components.linker.ranker_training import replay, train_ranker

    seconds = job.time_budget and (1 - EARLIER_SHARE - SHIPPED_SHARE) * job.time_budget
    deadline, history = Deadline.after(seconds and 0.85 * seconds), load_history(features)
    earlier, shipped = load_grus(parts)
    files = read_files(features, "*.json") | read_files(features, "*.npz")
    count = len(Masters.model_validate_json(files[MASTERS]).keys)
    most = min(MOST_REPLAYED, max(500, int(seconds * REPLAYED_A_SECOND))) if seconds else MOST_REPLAYED
    reader = Gru(earlier)
    replays = [replay(history, period, reader, count, job.time is not None, most) for period in range(PERIODS)]
    if not any(replays):
        raise job.error("data", "No record resembles an earlier one, so there is nothing to learn.", "Check `text`.")
    ranker, promise = train_ranker([one for one in replays if one], job, deadline)
    tell(promise.said.en)
    files |= {RANKER: ranker, PROMISE: promise.model_dump_json().encode()}
    files[INDEX] = Index.of(history, count).to_bytes()
    return LinkerModel(job.for_stage(Stage.TRAINING), files | shipped)
