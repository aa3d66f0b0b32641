"""A trained linker."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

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
from modelyard.components.linker.promise import MIN_WRONG_LINKS, Promise, misses_target, precision_floor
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
"""A wrong link counts as this many records left to operators."""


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

    def checked(self, batches: Iterable[Table]) -> Iterator[Table]:
        return refusing_blank(batches, self.relied_on)

    def answer(self, batches: Iterable[Table], explain: bool) -> Iterator[tuple[Table, Answers]]:
        if explain:
            raise UserError("explain", "A linker gives candidates rather than reasons.", "Leave it out.")
        for table in self.checked(batches):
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
        return self._loss(table, (of or self).linked_keys(table))

    def naive_loss(self, table: Table) -> Loss:
        linked = self.link(table)
        return self._loss(table, self._keys[self.by_exact_title(linked.records, linked.candidates)])

    @property
    def counts_errors(self) -> bool:
        return False

    def tolerance_scale(self, champion_loss: float) -> float:
        """The share that is linked. A hundredth of the few that are left would refuse a retrain over three records."""
        return min(max(champion_loss, 1 - champion_loss), 1)

    def objection(self, table: Table) -> Words | None:
        said, (is_open, is_checked, truth) = self.linked_keys(table), self._judged(table)
        is_linked, is_wrong, target = is_open & said.astype(bool), said != truth, self.job.precision
        judged = is_linked & is_checked
        if misses_target(is_wrong[is_linked], is_checked[is_linked], self.clumps(table)[is_linked], target):
            found = f"{1 - is_wrong[judged].mean():.1%}"
            return Words(
                f"its precision is {found} on {judged.sum():,} automatic links, "
                f"clearly under the target of {target:.1%}",
                f"自動で紐付けた {judged.sum():,} 件の適合率は {found} で、"
                f"目標の {target:.1%} を明らかに下回っています",
            )
        # Where two versions link a record differently, one of them is wrong, whoever checks it.
        differs = is_wrong[is_linked & ~is_checked]
        if differs.sum() >= MIN_WRONG_LINKS and 1 - differs.mean() < precision_floor(target):
            return Words(
                f"it gives other masters to {differs.sum():,} of {len(differs):,} records "
                "that were linked automatically",
                f"自動で紐付け済みの {len(differs):,} 件のうち {differs.sum():,} 件を別のマスタに紐付けます",
            )
        return None

    def clumps(self, table: Table) -> Array:
        """A programme's records are right or wrong together."""
        return super().clumps(table) if self.job.group else cell_hashes(table, self.job.target, "id")

    def keys_at(self, positions: Array) -> Array:
        return np.array([self.masters.merged.get(key, key) for key in self._keys[positions]], object)

    def linked_keys(self, table: Table) -> Array:
        return self.keys_at(self.link(table).master)

    def _judged(self, table: Table) -> tuple[Array, Array, Array]:
        """Which records this model's rules miss, which links were checked, and each record's master in the table."""
        ruled = match(self.masters.rules, read_records(self.job, table)).masters.astype(bool)
        return ~ruled, sources(self.job, table) != "auto", np.array(labels(table[self.job.target]), object)

    def _loss(self, table: Table, said: Array) -> Loss:
        """An unlinked record is work whoever linked it in the table, but only a checked link can be wrong."""
        is_open, is_checked, truth = self._judged(table)
        said = np.array([self.masters.merged.get(key, key) for key in said], object)
        costs = np.select([~said.astype(bool), is_checked & (said != truth)], [1, WRONG_LINK_COST], 0) * is_open
        return lambda rows: float(costs[rows].sum() / max(1, is_open[rows].sum()))

    @property
    def loss_name(self) -> str:
        return "work a record"

    def has_learned(self, table: Table) -> Array:
        return self.learned.covers(table)


MODEL = LinkerModel
