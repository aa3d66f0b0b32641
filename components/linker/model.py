"""A trained linker."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from modelyard.components.evaluation.comparison import compare
from modelyard.components.features.blanks import refusing_blank
from modelyard.components.features.keys import Learned, cell_hashes
from modelyard.components.learners.graph_runner import Graph
from modelyard.components.linker.candidates import find_candidates
from modelyard.components.linker.decisions import cells_of
from modelyard.components.linker.edited_links import Linked, Replay
from modelyard.components.linker.gru import Gru
from modelyard.components.linker.index import Index, traits
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.masters import EXAMPLES, MASTERS, Masters
from modelyard.components.linker.promise import Promise
from modelyard.components.linker.ranking import SHOWN, rank
from modelyard.components.linker.records import read_records
from modelyard.components.linker.rules import match
from modelyard.components.linker.sources import sources
from modelyard.edits import EDITS, Action, Edit, as_json, edits_in, in_force
from modelyard.errors import UserError, quoted
from modelyard.model import Answers, Loss, Model
from modelyard.model_format import Files
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table
from modelyard.words import Words, tell

INDEX, RANKER, PROMISE = "index.npz", "ranker.onnx", "promise.json"
CHUNK_ROWS = 20_000
WRONG_LINK_COST = 10
"""Against exact-title look-up, a wrong link counts as this many records left to operators."""


class LinkerModel(Model):
    job: LinkerJob
    takes_edits = True
    naive_name = "exact-title look-up"

    def __init__(self, job: LinkerJob, files: Files) -> None:
        super().__init__(job, files)
        self.edits = edits_in(files)
        self.masters = Masters.model_validate_json(files[MASTERS]).with_those_of(self.edits)
        self.promise = Promise.model_validate_json(files[PROMISE])
        self._positions, self.relied_on = self.masters.positions(), {job.text[0]: "text"}

    @cached_property
    def _parts(self) -> tuple[Index, Gru, Graph]:
        return Index.from_bytes(self.files[INDEX]), Gru(self.files), Graph(self.files[RANKER])

    @property
    def index(self) -> Index:
        return self._parts[0]

    @cached_property
    def learned(self) -> Learned:
        return Learned.from_files(self.files)

    @cached_property
    def _typed(self) -> Array:
        return np.array([*self.masters.typed, None], object)

    @cached_property
    def _keys(self) -> Array:
        return np.array([*self.masters.keys, None], object)

    @property
    def columns(self) -> list[str]:
        return self.job.features

    def positions(self, keys: Iterable[str | None]) -> Array:
        return np.array([self._positions.get(key, -1) for key in keys], np.int64)

    @property
    def optional_columns(self) -> list[str]:
        return [self.job.id] if self.job.id and self.edits else []

    @cached_property
    def examples(self) -> list[list[str]]:
        """A few past titles of each master."""
        return list(json.loads(self.files[EXAMPLES]))

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.job, self.masters, self.edits, self.learned.covers)

    def with_edits(self, edits: Sequence[Edit]) -> Self:
        if not edits and not self.edits:
            return self
        edited = type(self)(self.job, self.files | {EDITS: as_json(in_force(edits))})
        edited._parts, edited.learned, edited.examples = self._parts, self.learned, self.examples
        return edited

    def edits_from(self, table: Table, action: Action | None) -> list[Edit]:
        if action:
            return super().edits_from(table, action)
        column = self.job.target if table.find(self.job.target) else "master"
        masters = zip(labels(table[column]), cells_of(self.job, table), strict=True)
        edits = [Edit(action="link", master=master, record=record) for master, record in masters if master]
        unknown = sorted({edit.master or "" for edit in edits} - self._positions.keys())
        for key in unknown:
            self.check_new_master(key, table.source)
        if unknown:
            tell(f"These masters are new, so check their spelling: {quoted(unknown)}.")
        read_records(self.job, table)
        return edits

    def check_new_master(self, key: str, place: str) -> None:
        if key in self._positions:
            raise UserError(place, f"There already is a master {key!r}.", "Link to it, or choose another id.")
        if self.masters.are_numbers and not re.fullmatch(r"-?[1-9][0-9]{0,17}|0", key):
            raise UserError(place, f"Masters' ids are whole numbers, and {key!r} is none.", "Give a number.")

    def check_edits(self) -> None:
        self.link(self.replay.decisions.table.sample(1))

    def link(self, table: Table) -> Linked:
        linked = self.unedited_link(table)
        return self.replay.over(table, linked) if self.edits else linked

    def unedited_link(self, table: Table) -> Linked:
        records, (index, gru, ranker) = read_records(self.job, table), self._parts
        pieces = [(np.empty((0, SHOWN), int), np.empty((0, SHOWN)), np.empty(0), np.empty(0, int), np.empty(0))]
        for chunk in records.iter_slices(CHUNK_ROWS):
            found, opinion = find_candidates(chunk, index, gru)
            pieces.append((*rank(ranker, found, len(chunk)), opinion.best, opinion.chance))
        candidates, confidences, none, gru_master, gru_chance = map(np.concatenate, zip(*pieces, strict=True))
        matches = match(self.masters.rules, records)
        ruled, titled = self.positions(matches.masters), (records["title"] != "").to_numpy()
        # The promise was measured on titled records, so one without a title is at most a suggestion.
        sure = titled & (confidences[:, 0] >= (self.promise.cut_off or np.inf))
        reasons = [ruled >= 0, sure, confidences[:, 0] >= self.job.suggest, titled & (none >= self.job.suggest)]
        decision = np.select(reasons, ["rule", "auto", "suggest", "new"], "unsure").astype(object)
        master = np.select(reasons[:2], [ruled, candidates[:, 0]], -1)
        return Linked(records, matches, candidates, confidences, gru_master, gru_chance, decision, master)

    def answer(self, batches: Iterable[Table], explain: bool) -> Iterator[tuple[Table, Answers]]:
        if explain:
            raise UserError("explain", "A linker gives candidates rather than reasons.", "Leave it out.")
        for table in refusing_blank(batches, self.relied_on):
            linked = self.link(table)
            answers = {"master": self._typed[linked.master], "decision": linked.decision}
            answers |= {f"candidate_{n + 1}": self._typed[linked.candidates[:, n]] for n in range(SHOWN)}
            yield table, answers | {f"confidence_{n + 1}": linked.confidences[:, n] for n in range(SHOWN)}

    def object_type(self, column: str) -> type:
        return str if column == "decision" else type(self.masters.typed[0])

    def by_exact_title(self, records: pl.DataFrame, candidates: Array) -> Array:
        """Of each record's candidates, the one that has had its very title most often."""
        tally, titles = self.index.traits, traits(records)["exact"]
        counts = tally.counts[tally.find(candidates, titles[:, None])]
        return np.where(counts.any(axis=1), candidates[np.arange(len(titles)), counts.argmax(axis=1)], -1)

    def loss(self, table: Table, of: Self | None = None) -> Loss:
        """Operators' work. Unlike the share linked, it is fair to a look-up that keeps no promise of precision."""
        return self._loss(table, (of or self).linked_keys(table), WRONG_LINK_COST)

    def naive_loss(self, table: Table) -> Loss:
        linked = self.link(table)
        return self._loss(table, self._keys[self.by_exact_title(linked.records, linked.candidates)], WRONG_LINK_COST)

    def versus(self, champion: Self, table: Table) -> dict[str, tuple[Loss, Loss]]:
        ours, theirs = (self._loss(table, model.linked_keys(table), 1) for model in (self, champion))
        return {"share not rightly auto-linked": (ours, theirs)}

    @property
    def counts_errors(self) -> bool:
        return False

    def tolerance_scale(self, champion_loss: float) -> float:
        """The share that is linked. A hundredth of the few that are left would refuse a retrain over three records."""
        return max(champion_loss, 1 - champion_loss)

    def objection(self, table: Table) -> Words | None:
        said, (counted, truth) = self.linked_keys(table), self._judged(table)
        rows, wrong = np.flatnonzero(counted & said.astype(bool)), said != truth
        if not len(rows):
            return None
        errors = compare(lambda some: wrong[some].mean(), lambda _: 1 - self.job.precision, self.clumps(table), rows)
        if not errors.clearly_worse:
            return None
        found, promised = f"{1 - errors.loss:.1%}", f"{self.job.precision:.1%}"
        return Words(
            f"its precision is {found} on {len(rows):,} automatic links, significantly under the promised {promised}",
            f"自動で紐付けた {len(rows):,} 件の適合率は {found} で、保証する {promised} を有意に下回っています",
        )

    def clumps(self, table: Table) -> Array:
        """A programme's records are right or wrong together."""
        return super().clumps(table) if self.job.group else cell_hashes(table, self.job.target, "id")

    def linked_keys(self, table: Table) -> Array:
        return np.array([self.masters.merged.get(key, key) for key in self._keys[self.link(table).master]], object)

    def _judged(self, table: Table) -> tuple[Array, Array]:
        """Which records count, being checked ones that this model's rules miss, and each one's true master."""
        ruled = match(self.masters.rules, read_records(self.job, table)).masters.astype(bool)
        return ~ruled & (sources(self.job, table) != "auto"), np.array(labels(table[self.job.target]), object)

    def _loss(self, table: Table, said: Array, wrong_link_cost: float) -> Loss:
        counted, truth = self._judged(table)
        said = np.array([self.masters.merged.get(key, key) for key in said], object)
        costs = np.select([said == truth, said.astype(bool)], [0, wrong_link_cost], 1) * counted
        return lambda rows: float(costs[rows].sum() / max(1, counted[rows].sum()))

    @property
    def loss_name(self) -> str:
        return "work a record"

    def has_learned(self, table: Table) -> Array:
        return self.learned.covers(table)


MODEL = LinkerModel
