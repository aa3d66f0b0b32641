"""Who made each past link. A model learns from automatic links, but is never graded on them."""

import numpy as np

from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.titles import plain
from modelyard.tables.columns import distinct_texts, mapped, position_of
from modelyard.tables.table import Array, Table

SOURCES = {"rule": "rule", "auto": "auto", "person": "person", "ルール": "rule", "自動": "auto", "手動": "person"}
SOURCES |= dict.fromkeys(["suggest", "new", "unsure"], "person")  # The model left these to a person.
OWN, EDITED = "__own__", "__edited__"
"""Columns that mark the links which a champion may have made, and the rows that operators' edits changed or added."""


def marked(table: Table, mark: str) -> Array:
    return table[mark].fill_null(False).to_numpy() if mark in table.frame.columns else np.zeros(len(table), bool)


def sources(job: LinkerJob, table: Table) -> Array:
    """Who made each link: "rule", "auto" or "person"."""
    if job.source is None:
        return np.where(marked(table, OWN), "auto", "person").astype(object)
    column = table[job.source]
    for text in distinct_texts(column):
        if plain(text) not in ("", *SOURCES):
            fix = "Write rule, auto or person; an empty cell counts as auto."
            raise table.cell_error(job.source, position_of(column, text), f"{text[:60]!r} is not a source.", fix)
    return np.array(mapped(column, lambda cell: SOURCES.get(plain(str(cell)), "auto")), object)
