"""The two sides of the gate: a run's candidate, and the champion."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from modelyard.components.evaluation.data_checks.checks import NewData, profile_of
from modelyard.components.evaluation.data_checks.profile import Profile
from modelyard.components.evaluation.data_checks.row_hashes import RowHashes, RowMatch
from modelyard.components.evaluation.gate_policy import GatePolicy
from modelyard.components.evaluation.leaks import LEAKS, Leak
from modelyard.components.features.rows import read_summary
from modelyard.errors import UserError
from modelyard.job import Job
from modelyard.kinds import kind_named
from modelyard.model import Evaluation, Model, load_folder
from modelyard.tables.handover import load_table
from modelyard.tables.table import Table


def policy_of(model: Model) -> GatePolicy[Any]:
    return cast(GatePolicy[Any], kind_named(model.job.kind).gate_policy(model))


@dataclass(frozen=True)
class Champion:
    version: int
    model: Model
    row_hashes: RowHashes | None = None
    load_evaluated: Callable[[], Model | None] = lambda: None
    """After a time split, this gives the champion as it was before its refit."""

    @cached_property
    def profile(self) -> Profile | None:
        return Profile.from_files(self.model.files)


@dataclass(frozen=True)
class Candidate:
    job: Job
    digests: dict[str, str]
    """Of each input and the code; under "training" of the training data and settings; under "fingerprint" of all."""
    evaluation: Evaluation
    evaluated_folder: Path
    """The model that never saw the held-out rows."""
    shipped_folder: Path
    """The same with its index or, after a time split, refitted on all rows."""
    rows: Path
    _matched: dict[str, NewData] = field(default_factory=dict, init=False)

    @cached_property
    def evaluated(self) -> Model:
        return load_folder(self.evaluated_folder)

    @cached_property
    def shipped(self) -> Model:
        model = load_folder(self.shipped_folder)
        return cast(Model, policy_of(self.evaluated).with_evaluated_settings(model)) if self.job.refits else model

    @cached_property
    def held_out(self) -> Table:
        return load_table(self.rows, "holdout")

    @cached_property
    def table(self) -> Table:
        """All the rows of the job's data that have a target."""
        return policy_of(self.evaluated).data(self.rows)

    @property
    def leaks(self) -> list[Leak]:
        return [Leak(**row) for row in self.evaluation.tables.get(LEAKS, [])]

    def data_against(self, champion: Champion | None) -> NewData:
        """The rows, matched with the champion's. It raises `UserError` if the champion cannot read them."""
        key = champion.model.digest if champion else ""
        if key not in self._matched:
            summary, holdout = read_summary(self.rows), self.held_out if isinstance(self.job.holdout, str) else None
            unlabelled = max(0, summary.unlabelled - summary.pending)
            self._matched[key] = NewData(self.table, unlabelled, self._match(champion), summary.pending, holdout)
        return self._matched[key]

    def _match(self, champion: Champion | None) -> RowMatch:
        if champion is None or self.evaluated.differs_from(champion.model):
            return RowMatch(np.zeros(len(self.table), bool), 0, 0)
        if champion.row_hashes is None:
            return RowMatch(champion.model.has_learned(self.table), 0, 0)
        return policy_of(champion.model).row_hashes(self.table).match(champion.row_hashes)

    def with_profile(self, champion: Champion | None) -> Model:
        """The model to register. Its profile is what the next run's data is checked against."""
        try:
            data = self.data_against(champion)
        except UserError:  # The gate says why the champion cannot read them.
            data = self.data_against(None)
        profile = profile_of(policy_of(self.evaluated), data, self.held_out)
        profile.leaks = list(dict.fromkeys(column for leak in self.leaks for column in leak.columns))
        return type(self.shipped)(self.shipped.job, self.shipped.files | profile.files())
