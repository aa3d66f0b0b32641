"""Which past links would a change of rules alter?"""

import numpy as np
import polars as pl

from modelyard.components.linker.edited_links import edited_rules, overruling
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import survivors
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.records import read_records
from modelyard.components.linker.rules import Rule, match, read_rules
from modelyard.components.linker.settling import settle
from modelyard.model import Model
from modelyard.tables.columns import labels
from modelyard.tables.table import Array
from modelyard.words import silenced


def altered_links(
    records: pl.DataFrame,
    links: Array,
    before: list[Rule],
    after: list[Rule],
    merged: dict[str, str],
    records_before: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """`links` are the records' masters, or None. The columns are position, change, linked, rule_says and rule.

    A link is "relinked" if the rules would now name another master, and "left to the model" if they would name none.
    `records_before` are the same records as the rules `before` expect them, if they differ.
    """

    def now(keys: Array) -> Array:
        return np.array([merged.get(key, key) for key in keys], object)

    matches = match([rule for rule in after if rule.row > 0], records)
    for edited, matched in overruling([rule for rule in after if rule.row < 0], records):
        matches.masters[matched], matches.rows_by_rule[edited.row] = edited.master, matched
    old_matches = match(before, records if records_before is None else records_before)
    links, old, new = now(links), now(old_matches.masters), now(matches.masters)
    relinked = new.astype(bool) & (new != links) & (new != old) & links.astype(bool)
    rows = np.flatnonzero(relinked | (old.astype(bool) & ~new.astype(bool)))
    rule = np.full(len(records), None, object)
    for number, matched in matches.rows_by_rule.items():
        rule[matched] = f"row {number}" if number > 0 else f"edit {-number}"
    change = np.select(
        [relinked, matches.conflicted], ["relinked", "left to the model: rules conflict"], "left to the model"
    )
    columns = {"change": change, "linked": links, "rule_says": new, "rule": rule}
    return pl.DataFrame(
        [
            pl.Series("position", rows),
            *(pl.Series(name, values[rows].tolist(), pl.String) for name, values in columns.items()),
        ]
    )


def check_rules(job: LinkerJob, champion: Model | None) -> pl.DataFrame:
    """The job's rules and those made on the review page, against the rules that the champion was trained with."""
    champion = champion if isinstance(champion, LinkerModel) else None
    with silenced():
        job = settle(job, champion)
    table, before = job.table("data"), champion.masters.rules if champion else []
    after, links = read_rules(job) + edited_rules(job, job.edits), np.array(labels(table[job.target]), object)
    records = records_before = read_records(job, table)
    if champion and before and champion.job.loose_categories != job.loose_categories:
        # Its rules hold hashes of the categories as it spelled them.
        records_before = read_records(job.replacing(loose_categories=champion.job.loose_categories), table)
    altered = altered_links(records, links, before, after, survivors(job.edits), records_before)
    rows = table.take(altered["position"].to_numpy())
    known = [rows[name] for name in (job.id, job.text[0]) if name and name not in altered.columns]
    return pl.DataFrame([pl.Series("row", rows.row_numbers), *known, *altered.drop("position")])
