"""The settings of a quantity job."""

import math
from typing import ClassVar, Literal

from pydantic import field_validator

from modelyard.components.features.job import TableJob
from modelyard.job import Stage
from modelyard.settings import OneOrMore

Family = Literal["lightgbm", "neural", "multitask", "finetuned"]
MOST_THRESHOLDS = 30


class QuantityJob(TableJob):
    INPUTS: ClassVar[tuple[str, ...]] = (*TableJob.INPUTS, "pretrain")
    MODEL_INPUTS: ClassVar[tuple[str, ...]] = ("pretrain",)
    COLUMN_KEYS: ClassVar[tuple[str, ...]] = (*TableJob.COLUMN_KEYS, "auxiliary")
    FIRST_USED: ClassVar[dict[str, Stage]] = TableJob.FIRST_USED | {"members": Stage.TRAINING}
    UNKNOWN_COLUMN_ADVICE: ClassVar[str] = " List survey answers among them under `auxiliary` to learn from them."

    thresholds: OneOrMore[str] = []
    """Kept as text, because the output's columns spell them as the job does."""
    auxiliary: OneOrMore[str] = []
    pretrain: str | None = None
    members: OneOrMore[Family] = []

    @property
    def other_labels(self) -> list[str]:
        return self.auxiliary

    @property
    def cuts(self) -> list[float]:
        return [float(threshold) for threshold in self.thresholds]

    def drafted(self) -> dict[str, tuple[object, str]]:
        cuts = [int(cut) if cut.is_integer() else cut for cut in self.cuts]
        return {
            "thresholds": (cuts, 'Each is a question: "at least this many?"'),
            "auxiliary": ([], "Other answers that are not known at prediction. Nets learn from them."),
        }

    @field_validator("thresholds")
    @classmethod
    def _distinct_numbers(cls, thresholds: list[str]) -> list[str]:
        try:
            cuts = {float(threshold) for threshold in thresholds}
        except ValueError:
            cuts = {math.nan}
        if not all(map(math.isfinite, cuts)):
            raise ValueError("Give a list of numbers, such as [1, 2, 5, 10]")
        if len(cuts) < len(thresholds):
            raise ValueError("Give each threshold once")
        if len(cuts) > MOST_THRESHOLDS:
            raise ValueError(f"Give at most {MOST_THRESHOLDS} thresholds")
        return sorted(thresholds, key=float)


JOB = QuantityJob
