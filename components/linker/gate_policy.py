"""How the gate checks a linker's data and its refit."""

from pathlib import Path

import numpy as np

from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.evaluation.gate_policy import GatePolicy, Measures
from modelyard.components.features.keys import Identity, cell_hashes, content_hashes
from modelyard.components.features.splits import times
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.model import PROMISE, LinkerModel
from modelyard.components.linker.own_links import with_own_links
from modelyard.components.linker.sources import EDITED, OWN, marked
from modelyard.storage import digest
from modelyard.tables.columns import labels
from modelyard.tables.handover import load_table
from modelyard.tables.table import Array, Table
from modelyard.words import Words


class LinkerPolicy(GatePolicy[LinkerModel]):
    error_name = Words("share of wrong first candidates", "第 1 候補の誤り率")
    skill_name = Words("share of right first candidates", "第 1 候補の正解率")
    INHERITED = ("previous_threshold",)

    @classmethod
    def with_champion(cls, job: LinkerJob, champion: LinkerModel | None) -> LinkerJob:
        if champion and job.previous_threshold is None and champion.job.precision >= job.precision:
            job = job.replacing(previous_threshold=champion.promise.cut_off)
        return with_own_links(job, champion)

    @classmethod
    def champion_digest(cls, job: LinkerJob) -> str | None:
        own = marked(job.table("data"), OWN)
        return digest(own.tobytes()) if own.any() else None

    @property
    def learned_rows(self) -> int:
        return len(self.model.learned.sets[0][1])

    def data(self, rows: Path) -> Table:
        """Operators decide the hardest records and correct the data, and neither is a fault of the export."""
        table = super().data(rows)
        return table.take((table.row_numbers > 0) & ~marked(table, EDITED))

    def columns(self, table: Table) -> list[Column]:
        job = self.model.job
        inputs = [Column.read(table, name, job.types[name]) for name in job.features]
        return [Column.read(table, job.target, "text", is_target=True), *inputs]

    def row_hashes(self, table: Table) -> RowHashes:
        job = self.model.job
        rows = Identity.of(job).names(table) + content_hashes(table, {name: job.types[name] for name in job.features})
        return RowHashes(rows, cell_hashes(table, job.target, "id"))

    def times(self, table: Table) -> Array | None:
        return times(self.model.job, table) if self.model.job.time else None

    def predictions(self, table: Table) -> list[Column]:
        linked = self.model.link(table)
        return [
            Column("decision", "category", linked.decision),
            Column("confidence_1", "number", linked.confidences[:, 0]),
        ]

    def measures(self, table: Table) -> Measures:
        """A record of a new master says nothing about the data, unless the model is sure that it knows its master."""
        model, linked = self.model, self.model.link(table)
        truth = model.positions(labels(table[model.job.target]))
        is_wrong = (linked.candidates[:, 0] != truth) | (truth < 0)
        scored = ((truth >= 0) | (linked.decision == "auto")) & (linked.decision != "rule")
        return Measures(
            error=lambda rows: float(is_wrong[rows].mean()),
            naive_error=lambda _: 0.5,
            skill=lambda rows: 1 - float(is_wrong[rows].mean()),
            rows=np.flatnonzero(scored),
        )

    def with_evaluated_settings(self, refit: LinkerModel) -> LinkerModel:
        """A threshold that the refit chose for itself would never have been tested."""
        return LinkerModel(refit.job, refit.files | {PROMISE: self.model.files[PROMISE]})

    def refit_fault(self, refit: LinkerModel, rows: Path) -> Words | None:
        objection = refit.objection(load_table(rows, "holdout"))
        if objection:
            return Words(f"misses the precision target: {objection.en}", f"適合率の目標を満たしません。{objection.ja}")
        return super().refit_fault(refit, rows)


POLICY = LinkerPolicy
