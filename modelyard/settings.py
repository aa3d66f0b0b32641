"""What a job's settings are made of, and the sections that it nests."""

from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from modelyard.tables import cells

T = TypeVar("T")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
Figure = Annotated[float, BeforeValidator(lambda value: cells.number(value) if isinstance(value, str) else value)]
"""A number, which may be written as a percentage."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class GateSettings(Settings):
    tolerance: Annotated[Figure, Field(ge=0, lt=1)] | None = None
    """The share of the champion's loss by which a new version may be worse. If it is given, it is never widened."""
    segments: OneOrMore[str] = []
    at_least: dict[str, Figure] = {}
    at_most: dict[str, Figure] = {}
    promote: Literal["auto", "manual"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, given: object) -> object:
        return {"promote": given} if isinstance(given, str) else given
