"""Gather a linker's masters, and a few titles of each for operators to know it by."""

import numpy as np
import polars as pl

from modelyard.components.features.splits import times
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import Masters, survivors
from modelyard.components.linker.rules import read_rules
from modelyard.components.linker.titles import LONGEST
from modelyard.errors import quoted
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table
from modelyard.words import tell

SHOWN_EXAMPLES = 3


def listed_masters(job: LinkerJob) -> tuple[pl.Series, list[str | None]]:
    """The `masters` table's ids and names."""
    table = job.table("masters")
    key = table.find(job.target) or table.find("master") or table.find("id") or table.frame.columns[0]
    others = (header for header in table.frame.columns if header != key)
    name = table.find("name") or table.find(job.text[0]) or next(others, "name")
    return table[key], labels(table[name])


def gather_masters(job: LinkerJob, training: Table) -> Masters:
    """Every master that past links, the `masters` table or a rule names. Names come only from that table."""
    merged, column = survivors(job.edits), training[job.target].unique()
    rules = [rule.model_copy(update={"master": merged.get(rule.master, rule.master)}) for rule in read_rules(job)]
    typed = dict(zip(labels(column), column.to_list(), strict=True))
    listed, names = listed_masters(job) if job.masters else (pl.Series([]), [])
    named = dict(zip(labels(listed), names, strict=True))
    named |= {edit.master: edit.name for edit in job.edits if edit.action == "create" and edit.master in typed}
    if unknown := [rule.row for rule in rules if rule.master not in typed and rule.master not in named]:
        tell(f"The rules in rows {quoted(unknown)} name masters that no training record has. Check their spelling.")
    keys = sorted(filter(None, {*typed, *named, *merged.values(), *(rule.master for rule in rules)}))
    values = [typed.get(key, key) for key in keys]
    if column.dtype.is_numeric() and all(key.lstrip("-").isdecimal() for key in keys):
        values = [int(key) for key in keys]
    if not isinstance(values[0], int) or len(set(map(type, values))) > 1:
        values = [str(value) for value in values]
    return Masters(
        keys=keys,
        typed=values,
        names=[named.get(key) or "" for key in keys],
        rules=rules,
        merged=merged,
        known_edits=[edit.id for edit in job.edits],
    )


def latest_titles(job: LinkerJob, table: Table, links: Array, master_count: int) -> list[list[str]]:
    """For each master, as they were written."""
    written = pl.DataFrame({"master": links, "title": table[job.text[0]].cast(pl.String).str.head(LONGEST)})
    oldest_first = written[np.argsort(times(job, table), kind="stable")] if job.time else written
    latest = pl.col("title").filter(pl.col("title") != "").reverse().unique(maintain_order=True).head(SHOWN_EXAMPLES)
    titles = dict(oldest_first.group_by("master").agg(latest).iter_rows())
    return [titles.get(master, []) for master in range(master_count)]
