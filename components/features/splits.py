"""Which rows are held out, and the folds among the rest."""

from datetime import UTC, datetime

import numpy as np

from modelyard.components.features.hashing import mixed
from modelyard.components.features.job import TableJob
from modelyard.tables.columns import DATES, PARSERS, numbers
from modelyard.tables.table import Array, Table

FEWEST_FRESH_ROWS = 20


def drawn(units: Array, share: float) -> Array:
    """A fixed `share` of all possible units. It depends on nothing else, so a held-out row stays held out."""
    return np.asarray(mixed(units, salt=1) / 2.0**64 < share)


def times(job: TableJob, table: Table) -> Array:
    """A row without a time, where the job allows one, counts as one of the oldest."""
    assert job.time
    moments = numbers(table, job.time, job.types[job.time])
    undated = np.isnan(moments)
    return moments if undated.all() else np.where(undated, moments[~undated].min(), moments)


def cut_of(job: TableJob) -> float:
    """`holdout_from` on the scale of `times`."""
    assert job.time and job.holdout_from
    is_date = job.types[job.time] in DATES
    try:
        cut = PARSERS["date" if is_date else "number"](job.holdout_from)
    except ValueError:
        cut = None
    if cut is None:
        example = "2024-04-01" if is_date else "2024"
        raise job.error("holdout_from", f"{job.holdout_from!r} is not a time.", f"Write it like {example}.")
    return cut


def choose_cut(job: TableJob, moments: Array, champion_cut: str | None, champion_end: float | None) -> str:
    """Where the held-out period starts: at the latest share of rows, but after all that the champion learned."""
    assert job.time and isinstance(job.holdout, float)
    if np.ptp(moments) == 0:
        raise job.error("time", f"Every row has the same {job.time!r}.", "Name another column, or leave `time` out.")
    cut = max(np.quantile(moments, 1 - job.holdout, method="higher"), moments[moments > moments.min()].min())
    if champion_end is not None:
        if champion_cut and champion_end == moments.max():
            return champion_cut  # Nothing is new, and the same cut lets the cache and the registry see that.
        fresh = moments[moments > champion_end]
        if len(fresh) >= FEWEST_FRESH_ROWS:
            cut = max(cut, fresh.min())
    if job.types[job.time] in DATES:
        return datetime.fromtimestamp(np.floor(cut), UTC).strftime("%Y-%m-%d %H:%M:%S")
    return repr(float(cut))


def sides(job: TableJob, table: Table, units: Array) -> tuple[Array, Array]:
    """Masks of the rows to train on and to hold out. With both `time` and `group`, some rows are in neither."""
    assert isinstance(job.holdout, float)
    if not job.time:
        held_out = drawn(units, job.holdout)
        return ~held_out, held_out
    moments, cut = times(job, table), cut_of(job)
    early, late = moments < cut, moments >= cut
    if not job.group:
        return early, late
    # A group that spans the cut gives either its early rows to training or its late rows to the test.
    spans = np.isin(units, np.intersect1d(units[early], units[late]))
    tested = drawn(units, job.holdout)
    return early & ~(spans & tested), late & (~spans | tested)


def assign_folds(job: TableJob, table: Table, units: Array, count: int) -> Array:
    """Each training row's fold. Folds keep units whole; with `time` alone they are periods, the latest first."""
    if job.time and not job.group:
        latest_first = np.argsort(-times(job, table), kind="stable")
        return np.argsort(latest_first) * count // len(units)
    _, unit_rank = np.unique(mixed(units, salt=2 + job.seed), return_inverse=True)
    return np.asarray(unit_rank % count)
