"""The past links that a linker learns from, in order and in periods."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from modelyard.components.features.encoder import DAY
from modelyard.components.features.hashing import mixed
from modelyard.components.features.splits import times
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.records import is_among_latest, read_records
from modelyard.components.linker.rules import Matches, Rule, match
from modelyard.components.linker.sources import sources
from modelyard.tables.columns import DATES
from modelyard.tables.handover import UNIT
from modelyard.tables.table import Array, Table

HISTORY = "history.parquet"
PERIODS, PERIOD_SHARE = 5, 0.15
PAST, OLD, LISTED = -1, -2, -3
"""Before the periods come the rest of the training window, what is older still, and the `masters` table's names."""
MOST_ROWS = 500_000
KEPT_A_MASTER = 2
MONTH = 30.44 * DAY


class History(NamedTuple):
    records: pl.DataFrame
    """With `master` (a position), `period`, `sampled` (one of a fair sample), `judges` (may test the promise) and
    `is_checked` (a person or a rule made the link)."""
    matches: Matches


def read_history(job: LinkerJob, table: Table, masters: Array, rules: list[Rule]) -> History:
    units = mixed(table[UNIT].to_numpy(), salt=job.seed)
    moments = times(job, table) if job.time else units.astype(np.float64)
    has_dates = job.time and job.types[job.time] in DATES
    in_window = moments >= moments.max() - job.history * MONTH if has_dates else np.ones(len(table), bool)
    if in_window.mean() < 0.005:
        cause = "This time is so much later than the rest that `history` leaves almost nothing to train on."
        raise table.cell_error(job.time or "", int(moments.argmax()), cause, "Correct it, or raise `history`.")
    edges = np.quantile(moments[in_window], 1 - PERIOD_SHARE * np.arange(PERIODS, 0, -1), method="higher")
    periods = np.where(in_window, np.searchsorted(edges, moments, side="right") + PAST, OLD)

    # Of a huge table, a fair sample is enough, with each master's latest records so that all stay candidates.
    order = np.argsort(moments, kind="stable")
    checked = sources(job, table) != "auto"
    # Checked records are sampled apart, since they may be few and only they can support the promise.
    alike = np.where(checked, (in_window & checked).sum(), (in_window & ~checked).sum())
    sampled = in_window & (mixed(np.arange(len(table))) / 2.0**64 * alike < MOST_ROWS)
    about = pl.DataFrame({"master": masters, "period": periods, "sampled": sampled})[order]
    kept = about.select(is_among_latest(KEPT_A_MASTER, "period") | pl.col("sampled")).to_series().to_numpy()
    table = table.take(order[kept])
    records = read_records(job, table)
    matches = match(rules, records)
    judges = checked[order[kept]] & ~matches.masters.astype(bool) & (records["title"] != "").to_numpy()
    return History(
        pl.concat([records, about.filter(kept)], how="horizontal").with_columns(
            judges=judges, is_checked=checked[order[kept]]
        ),
        matches,
    )


def load_history(features: Path) -> pl.DataFrame:
    return pl.read_parquet(features / HISTORY, glob=False)


def as_records(job: LinkerJob, names: list[str], masters: list[int]) -> pl.DataFrame:
    """Masters' names as old records, so that a master without any is still a candidate."""
    frame = pl.DataFrame({job.text[0]: pl.Series(names, dtype=pl.String)})
    table = Table.of(frame.with_columns(**{name: pl.lit(None) for name in job.features[1:]}))
    about: dict[str, Any] = {
        "master": pl.Series(masters, dtype=pl.Int64),
        "period": pl.lit(LISTED, pl.Int64),
        "sampled": False,
        "judges": False,
        "is_checked": False,
    }
    return read_records(job, table).with_columns(**about)
