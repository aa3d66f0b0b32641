"""The settings of a job that predicts one column of a table from the others."""

import re
from typing import ClassVar, Self
from zoneinfo import available_timezones

from pydantic import field_validator, model_validator

from modelyard.errors import suggestion
from modelyard.job import Job
from modelyard.settings import OneOrMore
from modelyard.tables.columns import ColumnType
from modelyard.tables.table import Table

OUTPUT_COLUMN = r"range|expected|prediction|master|decision|p_ge_.+|(reason|candidate|confidence)_[123]"


class TableJob(Job):
    INPUTS: ClassVar[tuple[str, ...]] = (*Job.INPUTS, "population")
    COLUMN_KEYS: ClassVar[tuple[str, ...]] = ("target", *Job.COLUMN_KEYS, "split_by")
    ALLOWS_UNDATED_ROWS: ClassVar[bool] = False
    UNKNOWN_COLUMN_ADVICE: ClassVar[str] = ""

    target: str
    population: str | None = None
    types: dict[str, ColumnType] = {}
    timezone: str | None = None
    split_by: OneOrMore[str] = []

    @property
    def answer_column(self) -> str:
        return self.target

    @property
    def other_labels(self) -> list[str]:
        """Columns that may be learned as labels but are not known at prediction."""
        return []

    @property
    def non_features(self) -> set[str]:
        return {name for name in (self.target, self.id, self.group, *self.ignore, *self.other_labels) if name}

    @property
    def features(self) -> list[str]:
        """The columns to learn from. Complete once the job is settled."""
        excluded = self.non_features
        return [name for name, column_type in self.types.items() if name not in excluded and column_type != "id"]

    def with_headers(self, table: Table) -> Self:
        types = {self.header(table, "types", name): read_as for name, read_as in self.types.items()}
        return super().with_headers(table).replacing(types=types)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone and zone not in (zones := available_timezones()):
            raise ValueError(f"Give a zone such as Asia/Tokyo. {suggestion(zone, sorted(zones))}".rstrip("."))
        return zone

    @model_validator(mode="after")
    def _roles_are_distinct(self) -> Self:
        if self.target in (self.id, self.group, self.time, *self.ignore, *self.other_labels, *self.split_by):
            raise ValueError(f"{self.target!r} is the target, so take it out of the other keys")
        if self.id and re.fullmatch(OUTPUT_COLUMN, self.id):
            raise ValueError(f"The predictions have a column {self.id!r} of their own, so rename the `id` column")
        return self
