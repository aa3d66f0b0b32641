"""How the gate reads a quantity job's target."""

import polars as pl

from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.features.keys import cell_hashes
from modelyard.components.learners.gate_policy import TablePolicy
from modelyard.components.thresholds.model import QuantityModel
from modelyard.tables.table import Array, Table


class QuantityPolicy(TablePolicy[QuantityModel]):
    def target(self, table: Table) -> Column:
        return Column(self.model.job.target, "number", self.model.amounts(table), is_target=True)

    def truth(self, table: Table) -> Array:
        return self.model.task.truth(self.model.labels(table))

    def label_hashes(self, table: Table) -> Array:
        return cell_hashes(table.with_columns(pl.Series("amount", self.model.amounts(table))), "amount", "number")


POLICY = QuantityPolicy
