"""Rules: conditions on the title, categories, weekday and time of day, each naming a master."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.records import category_hash, weekday_and_hour
from modelyard.components.linker.titles import plain, read_title
from modelyard.errors import UserError, suggestion
from modelyard.tables import times
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table

WEEKDAYS = ("mon|月", "tue|火", "wed|水", "thu|木", "fri|金", "sat|土", "sun|日")
NOTES = ("note", "memo", "comment", "メモ", "備考")


class Rule(BaseModel):
    row: int
    master: str
    title: str = ""
    episode: int = 0
    categories: dict[str, int] = {}
    weekdays: list[int] = []
    hours: tuple[float, float] = (0, 24)
    """The end may pass 24; those hours belong to the weekday before, as in a timetable."""

    def fits(self, records: dict[str, Array], rows: Array) -> Array:
        """Of `rows`, whose titles already match, those that meet the other conditions."""
        for column, value in self.categories.items():
            rows = rows[records[column][rows] == value]
        if self.episode:
            rows = rows[records["episode"][rows] == self.episode]
        if self.weekdays or self.hours != (0, 24):
            first, last = self.hours
            weekday, hour = weekday_and_hour(records["start"][rows] - 3600 * first)
            rows = rows[(hour < last - first) & np.isin(weekday, self.weekdays or range(7))]
        return rows


class Matches(NamedTuple):
    masters: Array
    """For each record, the master that rules name, or None: if none does, or if they disagree."""
    rows_by_rule: dict[int, Array]
    conflicted: Array


def match(rules: list[Rule], records: pl.DataFrame) -> Matches:
    masters, conflicted = np.full(len(records), None, object), np.zeros(len(records), bool)
    if not rules:
        return Matches(masters, {}, conflicted)
    # Titles end with a space here, so that a rule for s1 does not catch s15.
    needles = {rule.title: rule.title + " " * bool(re.search(r"(?<![a-z0-9])s\d+$", rule.title)) for rule in rules}
    wanted = [needle for needle in needles.values() if needle] or ["\0"]
    found = records.select(needle=(pl.col("title") + " ").str.extract_many(wanted, overlapping=True).list.unique())
    grouped = found.with_row_index("row").explode("needle").drop_nulls().group_by("needle").agg("row")
    by_needle = {needle: np.array(rows) for needle, rows in grouped.iter_rows()} | {"": np.arange(len(records))}
    columns = {name: records[name].to_numpy() for name in records.columns if name not in ("title", "summary")}
    rows_by_rule = {}
    for rule in rules:
        if needles[rule.title] in by_needle:
            rows = rows_by_rule[rule.row] = rule.fits(columns, by_needle[needles[rule.title]])
            conflicted[rows] |= masters[rows].astype(bool) & (masters[rows] != rule.master)
            masters[rows] = rule.master
    masters[conflicted] = None
    return Matches(masters, rows_by_rule, conflicted)


def conflicts(rules: list[Rule], matches: Matches) -> list[tuple[int, int, int]]:
    """The rows of two rules that name different masters, and how many records both match. Twins count even with 0."""
    masters = {rule.row: rule.master for rule in rules}
    twins: dict[str, list[int]] = defaultdict(list)
    for rule in rules:
        twins[rule.model_dump_json(exclude={"row", "master"})].append(rule.row)
    by_record: dict[int, list[int]] = defaultdict(list)
    for row, records in matches.rows_by_rule.items():
        for record in records[matches.conflicted[records]].tolist():
            by_record[record].append(row)
    shared = Counter({pair: 0 for rows in twins.values() for pair in combinations(rows, 2)})
    shared.update(pair for rows in by_record.values() for pair in combinations(rows, 2))
    return sorted((one, other, count) for (one, other), count in shared.items() if masters[one] != masters[other])


def read_rules(job: LinkerJob) -> list[Rule]:
    return rules_in(job, job.table("rules")) if job.rules else []


def conditions(job: LinkerJob) -> list[str]:
    return ["title", *job.categories, *(["weekday", "from", "to"] if job.start else [])]


def rules_in(job: LinkerJob, table: Table) -> list[Rule]:
    master = table.find(job.target) or "master"
    table.require([master])
    known = [master, *conditions(job)]
    for name in set(table.frame.columns) - {table.find(name) for name in (*known, *NOTES)}:
        raise UserError(table.source, f"A rule has no condition called {name!r}.", suggestion(name, known))
    columns = {name: labels(table[name]) for name in known if table.find(name)}

    def filled(position: int) -> dict[str, str]:
        return {name: text for name, cells in columns.items() if (text := cells[position]) and text != "-"}

    return [_rule(job, table, position, filled(position), master) for position in range(len(table))]


def _rule(job: LinkerJob, table: Table, position: int, cells: dict[str, str], master: str) -> Rule:
    def hours(name: str, default: float) -> float:
        if name not in cells:
            return default
        with suppress(ValueError):
            hour = times.time_of_day(cells[name].casefold()) / 3600
            if re.search("[:時]", cells[name]) and hour < times.MAX_HOUR + 1:
                return hour
        raise table.cell_error(name, position, f"{cells[name]!r} is not a time.", "Write it like 21:00 or 25:30.")

    if master not in cells or len(cells) < 2:
        raise table.cell_error(master, position, "A rule needs a master and a condition.", "Fill in or remove the row.")
    weekdays = _weekdays(cells.get("weekday", ""))
    if weekdays is None:
        cause = f"{cells['weekday']!r} is not a weekday."
        raise table.cell_error("weekday", position, cause, "Write it like mon, 月, sat sun or mon-fri.")
    title, first, last = read_title(cells.get("title", "")), hours("from", 0), hours("to", 24)
    if "title" in cells and not title.text and not title.episode:
        raise table.cell_error("title", position, "This title would match every record.", "Write some of its words.")
    return Rule(
        row=table.row_numbers[position],
        master=cells[master],
        title=title.text,
        episode=title.episode,
        categories={
            f"category_{n}": category_hash(job, name, cells[name])
            for n, name in enumerate(job.categories)
            if name in cells
        },
        weekdays=weekdays,
        hours=(first, last if last > first else last + 24),
    )


def _weekdays(text: str) -> list[int] | None:
    text = re.sub("曜日?", "", plain(text))
    for number, names in enumerate(WEEKDAYS):
        text = re.sub(f"({names})[a-z]*", "ABCDEFG"[number], text)
    if re.search(r"[^A-G ,、・/~-]", text):
        return None
    week = "ABCDEFG" * 2
    text = re.sub(
        r"([A-G]) ?[~-] ?([A-G])", lambda span: week[(n := week.index(span[1])) : week.index(span[2], n) + 1], text
    )
    return [number for number in range(7) if week[number] in text]
