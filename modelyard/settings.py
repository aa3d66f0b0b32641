"""What a job's settings are made of, and the sections that it nests."""

import codecs
import os
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from modelyard.errors import UserError
from modelyard.tables import cells

T = TypeVar("T")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


OneOrMore = Annotated[list[T], BeforeValidator(_as_list)]
Figure = Annotated[float, BeforeValidator(lambda value: cells.number(value) if isinstance(value, str) else value)]
"""A number, which may be written as a percentage."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class ReadSettings(Settings):
    encoding: str | None = None
    """The encoding of text files that are not in UTF-8."""
    header_rows: int | None = Field(None, ge=1, le=10)
    missing: OneOrMore[str] = []
    """Marks that stand for an empty cell."""
    labels: OneOrMore[str] = []
    """Cells from the last row of a header of several rows, by which that row is known in other files."""
    repeated: OneOrMore[str] = []
    """Names that several columns may have."""

    @field_validator("encoding")
    @classmethod
    def _is_known_to_python(cls, encoding: str | None) -> str | None:
        if encoding is None:
            return None
        try:
            "".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError("Name an encoding such as utf-8, cp932, euc-jp or cp1252") from None
        name = codecs.lookup(encoding).name
        # People say Shift JIS and Latin-1 for what Windows writes, which has more characters.
        return {"shift_jis": "cp932", "iso8859-1": "cp1252", "utf-8-sig": "utf-8"}.get(name, name)

    @classmethod
    def of_options(cls, encoding: str | None, header_rows: int | None) -> Self:
        """Check a command's --encoding and --header-rows."""
        try:
            return cls(encoding=encoding or None, header_rows=header_rows or None)
        except ValidationError as error:
            problem = error.errors()[0]
        option = f"--{problem['loc'][0]}".replace("_", "-")
        raise UserError(
            option, f"It cannot be {problem['input']!r}.", f"{problem['msg'].removeprefix('Value error, ')}."
        )


class GateSettings(Settings):
    tolerance: Annotated[Figure, Field(ge=0, lt=1)] | None = None
    """The share of the champion's loss by which a new version may be worse. If it is given, it is never widened."""
    segments: OneOrMore[str] = []
    at_least: dict[str, Figure] = {}
    at_most: dict[str, Figure] = {}
    promote: Literal["auto", "manual"] = "auto"
    accept_leaks: OneOrMore[str] = []
    """Columns that explain nearly all of the target, and really are known at prediction."""
    show_ids: bool = False
    """Whether the report names rows by their ids, which may be people's."""

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, given: object) -> object:
        return {"promote": given} if isinstance(given, str) else given


StepKey = Literal[
    "default",
    "split",
    "embed",
    "features",
    "pretrain",
    "train",
    "assemble",
    "evaluate",
    "refit",
    "index",
    "register",
    "predict",
]


class Resources(Settings):
    cpu: str | None = Field(None, pattern=r"^[0-9.]+m?$")
    memory: str | None = Field(None, pattern=r"^[0-9]+[KMGT]i?$")
    gpu: int | None = Field(None, ge=0)
    gpu_type: str | None = None


class CloudSettings(Settings):
    """Each key may instead come from the variable MODELYARD_ and its name in capitals."""

    project: str | None = None
    region: str | None = None
    bucket: str | None = None
    service_account: str | None = None
    image: str | None = None
    serving_image: str | None = None
    kubeflow_host: str | None = None
    namespace: str | None = None
    kubernetes_account: str | None = None
    resources: dict[StepKey, Resources] = {}

    def with_environment(self) -> Self:
        found: dict[str, Any] = {key: os.environ.get(_variable(key)) for key in type(self).model_fields}
        try:
            found["resources"] = yaml.load(found["resources"] or "", yaml.BaseLoader)
            return self.model_validate(
                {key: value for key, value in found.items() if value} | self.model_dump(exclude_defaults=True)
            )
        except (yaml.YAMLError, ValidationError):
            fix = "Write it like {train: {cpu: 8, memory: 32G}}."
            raise UserError(_variable("resources"), "These are not steps' resources.", fix) from None

    def require(self, *keys: str) -> None:
        if missing := [key for key in keys if not getattr(self, key)]:
            fix = f"Set them in the job's `cloud` section, or set {', '.join(map(_variable, missing))}."
            raise UserError("cloud", f"These settings are missing: {', '.join(missing)}.", fix)

    def place(self, folder: str) -> str:
        """One of modelyard's folders in the bucket, which may be given with gs:// and a prefix."""
        return f"gs://{(self.bucket or '').removeprefix('gs://').rstrip('/')}/modelyard/{folder}"


def _variable(key: str) -> str:
    return f"MODELYARD_{key.upper()}"


class DeploySettings(Settings):
    on: Literal["vertex"] = "vertex"
    endpoint: str | None = Field(None, pattern=r"^([a-z][a-z0-9-]{0,61}[a-z0-9]|[0-9]{1,19})$")
    traffic: int = Field(100, ge=1, le=100)
    machine_type: str = "n1-standard-2"
    min_replicas: int = Field(1, ge=1)
    max_replicas: int = Field(1, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _one_word(cls, given: object) -> object:
        return {"on": given} if isinstance(given, str) else given
