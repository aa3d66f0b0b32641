"""Replay a year of unattended retraining through `modelyard.run`, with a broken export before each sound one.

usage: python benchmarks/retraining.py FOLDER... [--faults 1] [--time-budget 6]

Each folder is bike_rentals, flight_delay or abema. Every month the job first runs on exports with a fault, none of
which may be promoted, and then on the sound export. The faults take turns. Nobody approves anything, so a month that
is held leaves the old champion to face the next.
"""

import argparse
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import modelyard
from modelyard.words import silenced

Fault = Callable[[pl.DataFrame, pl.Expr], pl.DataFrame]
"""It spoils an export, given which of its rows are new."""


class Story(NamedTuple):
    job: dict[str, Any]
    table: pl.DataFrame
    time: str
    ends: list[Any]
    """Each export has the rows before one of these times."""
    faults: dict[str, Fault]


def changed(name: str, value: pl.Expr, share: float = 1) -> Fault:
    def spoil(table: pl.DataFrame, is_new: pl.Expr) -> pl.DataFrame:
        is_hit = pl.Series(np.random.default_rng(0).random(len(table)) < share)
        return table.with_columns(pl.when(is_new & is_hit).then(value).otherwise(name).alias(name))

    return spoil


def blanked(names: list[str]) -> Fault:
    return lambda table, is_new: table.with_columns(pl.when(~is_new).then(name) for name in names)


def label_faults(target: str) -> dict[str, Fault]:
    def shuffled_month(table: pl.DataFrame, is_new: pl.Expr) -> pl.DataFrame:
        return table.with_columns(pl.col(target).shuffle(0).over(is_new).alias("shuffled")).pipe(
            changed(target, pl.col("shuffled")), is_new
        )

    return {
        "new labels shuffled": lambda table, is_new: shuffled_month(table, is_new).drop("shuffled"),
        "all labels shuffled": lambda table, _: table.with_columns(pl.col(target).shuffle(0)),
        "half of the rows lost": lambda table, _: table.sample(fraction=0.5, seed=0),
    }


def table_faults(target: str, features: list[str], other_unit: pl.Expr) -> dict[str, Fault]:
    def with_parts(table: pl.DataFrame, _: pl.Expr) -> pl.DataFrame:
        part = pl.Series("part", np.random.default_rng(0).normal(0, table[target].std(), len(table)).round())
        return table.with_columns(part, rest=pl.col(target) - part)

    # The largest value changes places with the smallest, and so on, as two swapped classes would.
    swapped = pl.col(target).sort(descending=True).gather(pl.col(target).rank("ordinal") - 1)
    return {
        "target times 100": changed(target, pl.col(target) * 100),
        "temperature in another unit": changed("temp", other_unit),
        "half of the features blank": blanked(features[::2]),
        "half of the target zero": changed(target, pl.lit(0), 0.5),
        "all labels swapped": lambda table, _: table.with_columns(swapped),
        "a copy of the target": lambda table, _: table.with_columns(copy=pl.col(target)),
        "two parts of the target": with_parts,
        **label_faults(target),
    }


def months(first: str, last: str) -> list[Any]:
    return pl.datetime_range(
        pl.lit(first).str.to_datetime(), pl.lit(last).str.to_datetime(), "1mo", eager=True
    ).to_list()


def bike_rentals(table: pl.DataFrame) -> Story:
    table = table.drop("casual", "registered").with_columns(temp=pl.col("temp") * 47 - 8)  # In °C.
    job = {"kind": "automl", "target": "cnt", "time": "dteday"}
    features = ["hr", "weekday", "temp", "hum", "workingday", "windspeed", "atemp", "weathersit"]
    faults = table_faults("cnt", features, pl.col("temp") * 1.8 + 32)
    return Story(job, table, "dteday", months("2012-01-01", "2013-01-01"), faults)


def flight_delay(table: pl.DataFrame) -> Story:
    job = {"kind": "quantity", "target": "dep_delay", "time": "date", "thresholds": [1, 15, 30, 60, 120]}
    features = ["sched_dep_time", "sched_arr_time", "carrier", "origin", "dest", "distance", "temp", "humid"]
    faults = table_faults("dep_delay", features, (pl.col("temp") - 32) / 1.8)
    return Story(job, table.drop("arr_delay"), "date", months("2013-02-01", "2014-01-01"), faults)


def abema(table: pl.DataFrame) -> Story:
    """The timetable covers under eight months, so its twelve retrains come about every two weeks."""
    job = {"kind": "linker", "target": "master_id", "id": "record_id", "text": ["title", "summary"]}
    job |= {"categories": ["channel"], "start": "start", "end": "end"}
    starts = table["start"].sort()
    ends = starts.gather(np.linspace(len(starts) // 8, len(starts) - 1, 13).astype(int)).to_list()
    faults = {
        "30% linked to one master": changed("master_id", pl.col("master_id").mode().min(), 0.3),
        "half of the features blank": blanked(["title", "channel"]),
        "masters renumbered": changed("master_id", pl.col("master_id") + "x"),
        **label_faults("master_id"),
    }
    return Story(job, table.drop("master_status", strict=False), "start", ends, faults)


STORIES = {story.__name__: story for story in (bike_rentals, flight_delay, abema)}


def replay(story: Story, faults_a_month: int, **settings: Any) -> Iterator[tuple[Any, str | None, Any]]:
    """Each run's month, fault and result."""

    def run(table: pl.DataFrame) -> Any:
        table.write_parquet("export.parquet")
        with silenced():
            return modelyard.run(name="model", data="export.parquet", **story.job, **settings)

    time, turns = pl.col(story.time), itertools.cycle(story.faults)
    first = run(story.table.filter(time < story.ends[0]))
    print(f"The first model: {first.reason}", flush=True)
    modelyard.promote("model", first.version, force=True)
    for start, end in itertools.pairwise(story.ends):
        export = story.table.filter(time < end)
        for fault in itertools.islice(turns, faults_a_month):
            result = run(story.faults[fault](export, time >= start))
            yield start, fault, result
            if result.promoted:
                modelyard.rollback("model")
        yield start, None, run(export)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=lambda folder: Path(folder).absolute())
    parser.add_argument("--faults", type=int, default=1, help="How many broken exports come before each sound one.")
    parser.add_argument("--time-budget", type=float)
    args = parser.parse_args()
    for folder in args.folders:
        rows = pl.concat([pl.read_parquet(folder / f"{name}.parquet") for name in ("train", "test")], how="diagonal")
        promoted: dict[str, list[bool]] = {"sound": [], "broken": []}
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.environ["MODELYARD_HOME"] = scratch
            os.environ.pop("MLFLOW_TRACKING_URI", None)
            for month, fault, result in replay(STORIES[folder.name](rows), args.faults, time_budget=args.time_budget):
                promoted["broken" if fault else "sound"].append(result.promoted)
                print(f"{month:%Y-%m-%d} {fault or 'sound'}: {result.reason}", flush=True)
            os.chdir(folder)
        print(folder.name, {sort: f"{sum(runs)} of {len(runs)} promoted" for sort, runs in promoted.items()})
