"""Which rows are held out, and the folds among the rest."""

from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

import numpy as np

from modelyard.components.features.hashing import mixed
from modelyard.components.features.job import TableJob
from modelyard.job import Job
from modelyard.tables.columns import DATES, PARSERS, numbers
from modelyard.tables.table import Array, Table

MIN_FRESH_ROWS = 20
"""The gate compares two models on no fewer rows that are new to both."""
NEW_PERIOD_SHARE = 0.5
"""At most this share of the rows that are new since the champion is held out, so that the candidate learns the rest."""

J = TypeVar("J", bound=Job)


class PreviousSplit(NamedTuple):
    """The champion's job, and the time of the last row that the champion learned from."""

    job: Job
    last_time: float | None


def drawn(units: Array, share: float) -> Array:
    """A fixed `share` of all possible units. It depends on nothing else, so a held-out row stays held out."""
    return np.asarray(mixed(units, salt=1) / 2.0**64 < share)


def times(job: TableJob, table: Table) -> Array:
    """A row without a time, where the job allows one, counts as one of the oldest."""
    assert job.time
    moments = numbers(table, job.time, job.types[job.time])
    undated = np.isnan(moments)
    return moments if undated.all() else np.where(undated, moments[~undated].min(), moments)


def latest_time(moments: Array) -> float:
    """The last time, apart from a few mistyped ones far in the future, after which no row would ever be new."""
    middle, late = np.quantile(moments, [0.5, 0.95])
    is_far = moments > late + (late - middle) / 2
    return float(moments[~is_far].max() if is_far.sum() < MIN_FRESH_ROWS else moments.max())


def holdout_start(job: Job, is_date: bool) -> float:
    """`holdout_from` on the scale of `times`."""
    assert job.holdout_from
    try:
        start = PARSERS["date" if is_date else "number"](job.holdout_from)
    except ValueError:
        start = None
    if start is None:
        example = "2024-04-01" if is_date else "2024"
        raise job.error("holdout_from", f"{job.holdout_from!r} is not a time.", f"Write it like {example}.")
    return start


def with_holdout_period(job: J, moments: Array, is_date: bool, previous: PreviousSplit | None) -> J:
    """The job with the start of its held-out period: at the latest rows, and inside what is new since the champion."""
    if job.holdout_from:
        holdout_start(job, is_date)
    if job.holdout_from or isinstance(job.holdout, str):
        return job
    if np.ptp(moments) == 0:
        raise job.error("time", f"Every row has the same {job.time!r}.", "Name another column, or leave `time` out.")
    start = max(np.quantile(moments, 1 - job.holdout, method="higher"), moments[moments > moments.min()].min())
    share = job.holdout_share
    if previous and previous.job.time == job.time and previous.last_time is not None:
        new = np.sort(moments[moments > previous.last_time])
        if len(new) >= MIN_FRESH_ROWS:
            held_out = max(MIN_FRESH_ROWS, int(NEW_PERIOD_SHARE * len(new)))
            start = max(start, new[-held_out])
            if start == new[0] and len(new) >= 4 * MIN_FRESH_ROWS:
                # Most new rows have one time, as a monthly snapshot does, so they are divided at random.
                share = share or NEW_PERIOD_SHARE
        elif previous.job.holdout_from and moments.max() >= previous.last_time:
            # The champion's own split lets the cache see an unchanged job, and the gate compare any other.
            return job.replacing(
                holdout_from=previous.job.holdout_from, holdout_share=share or previous.job.holdout_share
            )
    if is_date:
        written = datetime.fromtimestamp(np.floor(start), UTC).strftime("%Y-%m-%d %H:%M:%S")
    else:
        written = repr(float(start))
    return job.replacing(holdout_from=written, holdout_share=share)


def in_holdout_period(job: Job, moments: Array, is_date: bool, units: Array) -> Array:
    return np.asarray((moments >= holdout_start(job, is_date)) & drawn(mixed(units), job.holdout_share or 1))


def sides(job: TableJob, table: Table, units: Array) -> tuple[Array, Array]:
    """Masks of the rows to train on and to hold out. With both `time` and `group`, some rows are in neither."""
    assert isinstance(job.holdout, float)
    if not job.time:
        held_out = drawn(units, job.holdout)
        return ~held_out, held_out
    late = in_holdout_period(job, times(job, table), job.types[job.time] in DATES, units)
    early = ~late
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
