"""A trained quantity model."""

import numpy as np

from modelyard.components.learners.model import TableModel
from modelyard.components.thresholds.amounts import amounts_of
from modelyard.components.thresholds.job import QuantityJob
from modelyard.components.thresholds.ranges import Ranges, likely_ranges, range_indexes
from modelyard.model import Answers, Model
from modelyard.model_format import Files
from modelyard.tables.table import Array, Table

RANGES = "ranges.json"


class QuantityModel(TableModel):
    job: QuantityJob

    def __init__(self, job: QuantityJob, files: Files) -> None:
        super().__init__(job, files)
        self.ranges = Ranges.model_validate_json(files[RANGES])

    def amounts(self, table: Table) -> Array:
        return amounts_of(self.job, table).values

    def labels(self, table: Table) -> Array:
        return range_indexes(self.amounts(table), self.job.cuts)

    def output_columns(self, answers: Array) -> Answers:
        return {
            "range": np.array(self.ranges.names, object)[likely_ranges(answers)],
            "expected": self.ranges.expected(answers),
            **{f"p_ge_{threshold}": chances for threshold, chances in zip(self.job.thresholds, answers.T, strict=True)},
        }

    def headline(self, answers: Array, original: Array) -> Array:
        return self.ranges.expected(answers)

    def differs_from(self, champion: Model) -> str | None:
        if isinstance(champion, QuantityModel) and champion.job.cuts != self.job.cuts:
            return f"its thresholds are {', '.join(champion.job.thresholds)}"
        return super().differs_from(champion)


MODEL = QuantityModel
