"""The settings of a linker job."""

from typing import ClassVar

from pydantic import Field

from modelyard.components.features.job import TableJob
from modelyard.job import Stage
from modelyard.settings import OneOrMore


class LinkerJob(TableJob):
    INPUTS: ClassVar[tuple[str, ...]] = (*TableJob.INPUTS, "rules", "masters")
    COLUMN_KEYS: ClassVar[tuple[str, ...]] = (*TableJob.COLUMN_KEYS, "text", "categories", "start", "end", "source")
    LEARNS_FROM_EDITS: ClassVar[bool] = True
    ALLOWS_UNDATED_ROWS: ClassVar[bool] = True
    FIRST_USED: ClassVar[dict[str, Stage]] = TableJob.FIRST_USED | dict.fromkeys(
        ["precision", "suggest", "previous_threshold"], Stage.TRAINING
    )

    text: OneOrMore[str] = []
    """The title, then any summaries."""
    categories: OneOrMore[str] = []
    loose_categories: OneOrMore[str] = []
    """Those whose values match whatever their zeros, decimals or spaces. The run fills this in from the data."""
    start: str | None = None
    end: str | None = None
    rules: str | None = None
    masters: str | None = None
    source: str | None = None
    history: float = Field(13, gt=0)
    """Months before the latest record."""
    precision: float = Field(0.99, ge=0.5, lt=1)
    suggest: float = Field(0.7, gt=0, lt=1)
    previous_threshold: float | None = Field(None, gt=0, le=1)
    """The champion's threshold. It is kept unless the checked records support a lower one or speak against it."""

    @property
    def features(self) -> list[str]:
        return [*self.text, *self.categories, *filter(None, (self.start, self.end))]

    def drafted(self) -> dict[str, tuple[object, str]]:
        return {
            "text": (self.text, "The title, then any summaries."),
            "categories": (self.categories, "Such as the station or the shop."),
            "start": (self.start or "", "When the record starts. The latest records are held out."),
            "end": (self.end or "", "When it ends."),
            "precision": (self.precision, "At least this share of automatic links must be right."),
        }


JOB = LinkerJob
