"""Without a `source` column, find the links in the data that a champion may have made itself.

Users add a linker's output to its data. Graded on that, it would seem never to err, and its threshold would sink.
"""

import numpy as np
import polars as pl

from modelyard.components.features.keys import Identity, cell_hashes
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.sources import OWN, SOURCES, marked
from modelyard.components.linker.titles import plain
from modelyard.errors import UserError
from modelyard.model_format import Files, packed, unpacked
from modelyard.tables.columns import labels, mapped
from modelyard.tables.table import Array, Table

KNOWN_LINKS, DECISION = "known_links.npz", "decision"
CORRECTED_SHARE = 0.5
"""People have checked the links if they corrected at least this share of the errors that are to be expected."""


def with_own_links(job: LinkerJob, champion: LinkerModel | None) -> LinkerJob:
    if job.source:
        return job
    table = job.table("data")
    own = _by_decision(table)
    if own is None and champion:
        try:
            own = _by_agreement(champion, table)
        except UserError:  # A champion that cannot read these records did not link them, and the gate says why.
            return job
    if own is None or not own.any():
        return job
    return job.with_table("data", table.with_columns(pl.Series(OWN, own)))


def _by_decision(table: Table) -> Array | None:
    """A table that was made from predictions may still have their `decision`."""
    if not table.find(DECISION):
        return None
    decisions = np.array(mapped(table[DECISION], lambda cell: plain(str(cell or ""))), object)
    is_output = "auto" in decisions and set(decisions) <= {"", *SOURCES}
    return np.asarray(decisions == "auto") if is_output else None


def _by_agreement(champion: LinkerModel, table: Table) -> Array:
    job, keys = champion.job, _link_keys(champion.job, table)
    known = unpacked(champion.files[KNOWN_LINKS]) if KNOWN_LINKS in champion.files else {"own": [], "held_out": []}
    own, truth = np.isin(keys, known["own"]), np.array(labels(table[job.target]), object)
    new = np.flatnonzero(~own & ~np.isin(keys, known["held_out"]) & ~champion.has_learned(table) & truth.astype(bool))
    linked = champion.link(table.take(new))
    automatic = new[linked.decision == "auto"]
    agrees = champion.keys_at(linked.master[linked.decision == "auto"]) == truth[automatic]
    error_rate = max(champion.promise.wrong / max(champion.promise.linked, 1), (1 - job.precision) / 4)
    if (~agrees).sum() < CORRECTED_SHARE * error_rate * len(automatic):
        own[automatic[agrees]] = True
    return np.asarray(own)


def _link_keys(job: LinkerJob, table: Table) -> Array:
    """A link that is corrected later gets another key, and so counts as a person's."""
    return np.asarray(Identity.of(job).keys(table) + cell_hashes(table, job.target, "id"))


def known_links(job: LinkerJob, held_out: Table) -> Files:
    """What the next retrain must know of the links that it does not see for the first time."""
    if job.source:
        return {}
    data = job.table("data")
    own = _link_keys(job, data)[marked(data, OWN)] if OWN in data.frame.columns else np.zeros(0, np.uint64)
    return {KNOWN_LINKS: packed({"own": np.sort(own), "held_out": np.sort(_link_keys(job, held_out))})}
