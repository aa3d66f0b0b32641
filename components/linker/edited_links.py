"""Replay operators' edits over a linker's own answers."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from modelyard.components.linker.decisions import Decisions
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import Masters, survivors
from modelyard.components.linker.rules import Matches, Rule, conditions, match, rules_in
from modelyard.components.linker.search import Search
from modelyard.components.linker.terms import title_terms
from modelyard.components.linker.titles import read_title
from modelyard.edits import Edit
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table, find_header

ALIKE, SAME = 0.6, 0.99
"""Cosines between titles."""


class Linked(NamedTuple):
    """Masters are positions, and -1 where there is none."""

    records: pl.DataFrame
    matches: Matches
    candidates: Array
    confidences: Array
    gru_master: Array
    gru_chance: Array
    decision: Array
    master: Array


@lru_cache(maxsize=2**16)
def _plain_title(title: str | None) -> str:
    return read_title(title or "").text


def edited_rules(job: LinkerJob, edits: Sequence[Edit]) -> list[Rule]:
    """Numbered from -1 down. A rule on a column that this version lacks waits for one that has it."""
    known, rules = conditions(job), list[Rule]()
    for edit in edits:
        if edit.action == "rule" and all(find_header(name, known) for name in edit.record):
            [rule] = rules_in(job, Table.of(pl.DataFrame([edit.record | {"master": edit.master}]), "the rule"))
            rules.append(rule.model_copy(update={"row": -len(rules) - 1}))
    return rules


def overruling(rules: list[Rule], records: pl.DataFrame) -> Iterator[tuple[Rule, Array]]:
    """Each edited rule with its records, in the order in which they overrule the job's rules and each other."""
    matched = match(rules, records).rows_by_rule
    return ((rule, matched[rule.row]) for rule in rules if rule.row in matched)


class Replay:
    def __init__(
        self, job: LinkerJob, masters: Masters, edits: Sequence[Edit], has_learned: Callable[[Table], Array]
    ) -> None:
        self.job, self.has_learned, self.known_edits = job, has_learned, set(masters.known_edits)
        self.decisions, self.rules = Decisions(job, edits), edited_rules(job, edits)
        self.positions = masters.positions()
        self.survivor = np.append(np.arange(len(masters.keys)), -1)
        for gone, kept in survivors(edits).items():
            self.survivor[self.positions[gone]] = self.positions[kept]
        self.decided = self.survivor[[*(self.positions.get(edit.master, -1) for edit in self.decisions.edits), -1]]

    @cached_property
    def _alike(self) -> Search | None:
        """The latest decision on each title that this version has not learned for itself."""
        table = self.decisions.table
        titles = pl.Series("title", list(map(_plain_title, labels(table[self.job.text[0]]))), pl.String)
        learned = self.has_learned(table) & [edit.id in self.known_edits for edit in self.decisions.edits]
        latest = pl.DataFrame({"title": titles, "master": self.decided[:-1]}).filter(~learned, pl.col("title") != "")
        latest = latest.unique("title", keep="last", maintain_order=True)
        return Search.of(title_terms(latest["title"].to_list()), latest["master"].to_numpy()) if len(latest) else None

    def over(self, table: Table, linked: Linked) -> Linked:
        master, decision = self.survivor[linked.master], linked.decision.copy()
        candidates, confidences = _distinct(self.survivor[linked.candidates], linked.confidences)
        if self.decisions.edits and self._alike and len(table):
            self._offer_alike(linked.records, candidates, confidences, decision, master)
        for rule, rows in overruling(self.rules, linked.records):
            master[rows], decision[rows] = self.survivor[self.positions[rule.master]], "rule"
        decided = self.decisions.on(table)
        rows = np.flatnonzero(decided >= 0)
        master[rows], decision[rows] = self.decided[decided[rows]], "person"
        rows = rows[master[rows] >= 0]
        candidates[rows], confidences[rows] = _with(
            candidates[rows], confidences[rows], master[rows], np.ones(len(rows))
        )
        return linked._replace(candidates=candidates, confidences=confidences, decision=decision, master=master)

    def _offer_alike(
        self, records: pl.DataFrame, candidates: Array, confidences: Array, decision: Array, master: Array
    ) -> None:
        assert self._alike
        found = title_terms(records["title"].to_list())
        rows, offered, cosines = self._alike.nearest(found, self._alike.places(found.terms), len(records), 1)
        # An automatic link is withheld only where a person gave its very title to another master, or to none.
        is_open = ((master[rows] < 0) & (offered >= 0) & (cosines >= ALIKE)) | (
            (decision[rows] == "auto") & (master[rows] != offered) & (cosines >= SAME)
        )
        rows, offered, cosines = rows[is_open], offered[is_open], cosines[is_open]
        chances = np.where(cosines >= SAME, (1 + self.job.suggest) / 2, cosines / 2) * (offered >= 0)
        candidates[rows], confidences[rows] = _with(candidates[rows], confidences[rows], offered, chances)
        master[rows] = -1
        decision[rows] = np.where(confidences[rows, 0] >= self.job.suggest, "suggest", "unsure").tolist()


def _distinct(candidates: Array, confidences: Array) -> tuple[Array, Array]:
    """Each master once, with the sum of its confidences, the likeliest first."""
    same = candidates[:, :, None] == candidates[:, None, :]
    is_first = (same.argmax(axis=2) == np.arange(candidates.shape[1])) & (candidates >= 0)
    totals = np.where(is_first, (same * confidences[:, None, :]).sum(axis=2), -1)
    order = np.argsort(-totals, axis=1, kind="stable")
    masters = np.where(is_first, candidates, -1)
    return np.take_along_axis(masters, order, 1), np.take_along_axis(totals.clip(0, 1), order, 1)


def _with(candidates: Array, confidences: Array, offered: Array, chances: Array) -> tuple[Array, Array]:
    """The offered masters take that share of the confidence, and are sure of a place among those shown."""
    shown = candidates.shape[1]
    is_dropped = (np.arange(shown) == shown - 1) & (candidates != offered[:, None]).all(axis=1, keepdims=True)
    is_dropped &= offered[:, None] >= 0
    kept, rest = np.where(is_dropped, -1, candidates), confidences * (1 - chances[:, None])
    masters, totals = _distinct(np.column_stack([offered, kept]), np.column_stack([chances, rest]))
    return masters[:, :shown], totals[:, :shown]
