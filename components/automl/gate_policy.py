"""How the gate reads an AutoML job's target."""

import numpy as np
import polars as pl

from modelyard.components.automl.model import AutomlModel
from modelyard.components.automl.target import class_keys
from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.features.keys import cell_hashes
from modelyard.components.learners.gate_policy import TablePolicy
from modelyard.tables.table import Array, Table


class AutomlPolicy(TablePolicy[AutomlModel]):
    def target(self, table: Table) -> Column:
        job = self.model.job
        if self.model.classes:
            names: dict[str | None, str] = dict(zip(self.model.classes.keys, self.class_names(), strict=True))
            values = np.array([names.get(key, key) for key in class_keys(job, table)], object)
            return Column(job.target, "category", values, is_target=True)
        return Column(job.target, "number", self.model.labels(table), is_target=True)

    def class_names(self) -> list[str]:
        return list(map(str, self.model.classes.typed)) if self.model.classes else []

    def truth(self, table: Table) -> Array:
        values, classes = self.target(table).values[:, None], self.model.classes
        return np.asarray(values == np.array(self.class_names(), object), float) if classes else values

    def label_hashes(self, table: Table) -> Array:
        job = self.model.job
        if not self.model.classes:
            return cell_hashes(table, job.target, job.types[job.target])
        return cell_hashes(table.with_columns(pl.Series("key", class_keys(job, table), pl.String)), "key", "category")


POLICY = AutomlPolicy
