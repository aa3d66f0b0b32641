"""The settings that every kind of job shares."""

from collections.abc import Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from modelyard.edits import Edit
from modelyard.errors import UserError, suggestion
from modelyard.settings import CloudSettings, DeploySettings, Figure, GateSettings, OneOrMore, ReadSettings, Settings
from modelyard.tables.missing_marks import without_missing_marks
from modelyard.tables.options import ReadOptions
from modelyard.tables.reading import read_table
from modelyard.tables.renaming import with_renamed_columns
from modelyard.tables.table import Table, find_header
from modelyard.words import Language

if TYPE_CHECKING:
    from modelyard.model import Model

NAME_PATTERN = r"^\w[\w.-]{0,99}$"
SECTIONS = ("gate", "cloud", "deploy")
"""They say what becomes of a model, and are no part of it."""


class Stage(IntEnum):
    """The pipeline's stages. A setting is kept from the stages before its own, so that their caches outlive it."""

    SPLIT = 0
    FEATURES = 1
    TRAINING = 2
    REPORT = 3
    INDEX = 4
    GATE = 5


class Job(Settings):
    INPUTS: ClassVar[tuple[str, ...]] = ("data", "holdout")
    """The keys that may name a table."""
    MODEL_INPUTS: ClassVar[tuple[str, ...]] = ()
    """Those of them that may name a model instead."""
    FOLDERS: ClassVar[tuple[str, ...]] = ()
    """The keys that say where to look for inputs."""
    LEARNS_FROM_EDITS: ClassVar[bool] = False
    COLUMN_KEYS: ClassVar[tuple[str, ...]] = ("id", "group", "time", "ignore")
    FIRST_USED: ClassVar[dict[str, Stage]] = {
        "seed": Stage.FEATURES,
        "time_budget": Stage.TRAINING,
        "name": Stage.REPORT,
        "language": Stage.REPORT,
        **dict.fromkeys(SECTIONS, Stage.GATE),
    }

    name: str = Field("model", pattern=NAME_PATTERN)
    kind: str
    data: str
    read: ReadSettings = ReadSettings()
    rename: dict[str, str] = {}
    """For a column that has two names, the one that the job does not use and the one that it does."""
    id: str | None = None
    ignore: OneOrMore[str] = []
    group: str | None = None
    time: str | None = None
    holdout: Figure | str = Field(0.2, union_mode="left_to_right")
    holdout_from: str | None = None
    holdout_share: Figure | None = Field(None, gt=0, le=1)
    """The share of the rows from `holdout_from` onward that is held out, if not all of them are."""
    time_budget: float | None = Field(None, gt=0)
    seed: int = Field(0, ge=0, lt=2**31)
    language: Language = "en"
    gate: GateSettings = GateSettings()
    cloud: CloudSettings = CloudSettings()
    deploy: DeploySettings | None = None

    _tables: dict[str, Table] = PrivateAttr(default_factory=dict)
    _models: dict[str, "Model"] = PrivateAttr(default_factory=dict)
    _edits: list[Edit] = PrivateAttr(default_factory=list)
    _places: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("holdout")
    @classmethod
    def _share_leaves_both_sides(cls, holdout: float | str) -> float | str:
        if isinstance(holdout, float) and not 0 < holdout < 1:
            raise ValueError("A share must lie between 0 and 1, such as 0.2")
        return holdout

    @field_validator("rename")
    @classmethod
    def _each_name_has_one_meaning(cls, rename: dict[str, str]) -> dict[str, str]:
        if not rename.keys().isdisjoint(rename.values()):
            raise ValueError("Do not put a name on both sides")
        return rename

    @model_validator(mode="after")
    def _period_needs_time(self) -> Self:
        if (self.holdout_from or self.holdout_share) and not self.time:
            raise ValueError(f"`holdout_{'from' if self.holdout_from else 'share'}` needs `time` to name a column")
        return self

    def column_name(self, name: str) -> str:
        """What the job calls the column of this name."""
        return self.rename.get(find_header(name, self.rename) or "", name)

    def names_of(self, column: str) -> list[str]:
        """The names that one of the job's columns may have in an input."""
        return [column, *(other for other, own in self.rename.items() if own == column)]

    def renamed(self, table: Table) -> Table:
        return with_renamed_columns(table, self.rename)

    def prepared(self, table: Table) -> Table:
        """Return the table with the job's names for its columns, and with empty cells for its missing-value marks."""
        table = self.renamed(table)
        if not self.read.missing:
            return table
        return without_missing_marks(table, self.read.missing, kept=(self.id, self.group))

    def named_columns(self) -> list[str]:
        """List the columns that the job names, apart from those that it ignores."""
        values = [getattr(self, key) for key in self.COLUMN_KEYS if key != "ignore"]
        values.append(list(getattr(self, "types", {})))
        return [name for value in values if value for name in (value if isinstance(value, list) else [value])]

    def read_options(self, columns: Iterable[str], stated: ReadSettings | None = None) -> ReadOptions:
        """Say how to read a file that should have these columns.

        Only `stated` is binding. The job's `read` describes its `data`, so for any other file it is only evidence.
        """
        stated = stated or ReadSettings()
        return ReadOptions(
            encoding=stated.encoding,
            header_rows=stated.header_rows or (1 if self.read.header_rows == 1 else None),
            missing=tuple(self.read.missing),
            labels=tuple(self.read.labels),
            repeated=(*self.read.repeated, *self.ignore),
            likely_encoding=self.read.encoding or ("cp932" if self.language == "ja" else None),
            columns=tuple(name for column in columns for name in self.names_of(column)),
        )

    @property
    def refits(self) -> bool:
        """Whether the latest rows are held out, and so must be taken in once the model is evaluated."""
        return self.time is not None and isinstance(self.holdout, float)

    @property
    def answer_column(self) -> str:
        """The column of `data` that holds what `predict` should say."""
        raise NotImplementedError

    def drafted(self) -> dict[str, tuple[object, str]]:
        """The kind's own keys of a settled job, each with its value and a comment, as `init` writes them."""
        return {}

    def seen_from(self, folder: str, keys: set[str]) -> Self:
        """This job with the paths among `keys` made absolute, where they are the kind's own and name no input."""
        return self

    def with_headers(self, table: Table) -> Self:
        """This job with its columns spelled as the table spells them."""
        for other, own in self.rename.items():
            if not table.find(own):
                cause = f"{table.source} has neither a column {other!r} nor {own!r}."
                raise self.error("rename", cause, suggestion(other, table.frame.columns))
        named: dict[str, object] = {}
        for key in self.COLUMN_KEYS:
            value = getattr(self, key)
            if value:
                is_list = isinstance(value, list)
                named[key] = [self.header(table, key, n) for n in value] if is_list else self.header(table, key, value)
        segments = [self.header(table, "gate", name) for name in self.gate.segments]
        named["ignore"] = _with_repeats([self.header(table, "ignore", name) for name in self.ignore], table)
        found = {
            key: list(value) if isinstance(value, tuple) else value for key, value in table.layout._asdict().items()
        }
        read = self.read.model_copy(update={key: value for key, value in found.items() if value})
        return self.replacing(**named, read=read, gate=self.gate.model_copy(update={"segments": segments}))

    def header(self, table: Table, key: str, name: str) -> str:
        if found := table.find(self.column_name(name)):
            return found
        raise self.error(key, f"{table.source} has no column {name!r}.", suggestion(name, table.frame.columns))

    def inputs(self) -> dict[str, str]:
        """The files and models that this job reads, by key."""
        return {key: value for key in self.INPUTS if isinstance(value := getattr(self, key), str)}

    def table(self, key: str) -> Table:
        """The table that `key` names, read once."""
        if key not in self._tables:
            options = self.read_options(self.named_columns(), self.read if key == "data" else None)
            self._tables[key] = read_table(self.inputs()[key], options)
        return self.prepared(self._tables[key])

    def given(self, tables: dict[str, Table], places: dict[str, str]) -> Self:
        """This job with the frames that stand in for files, and with where each key was written."""
        job = self.model_copy()
        job._tables, job._places = dict(tables), places
        return job

    def holds(self, key: str) -> bool:
        return key in self._tables

    def with_models(self, models: "dict[str, Model]") -> Self:
        job = self.model_copy()
        job._models = models
        return job

    def model(self, key: str) -> "Model | None":
        """The model that `key` names, if it names one."""
        return self._models.get(key)

    @property
    def edits(self) -> list[Edit]:
        """Those in force under this job's name, in the steps that are given them."""
        return self._edits

    def with_edits(self, edits: list[Edit]) -> Self:
        job = self.model_copy()
        job._edits = edits
        return job

    def with_table(self, key: str, table: Table) -> Self:
        return self.given(self._tables | {key: table}, self._places)

    def replacing(self, **settings: Any) -> Self:
        return self.model_copy(update=settings)

    def for_stage(self, stage: Stage) -> Self:
        """This job without what only later stages use and, once the data is split, without paths."""
        later = {key for key, first in self.FIRST_USED.items() if first > stage}
        if stage == Stage.SPLIT:
            return self.model_validate(self.model_dump(exclude=later))
        paths = {key: "(given)" for key in self.inputs() if key not in later}
        return self.model_validate(self.model_dump(exclude={*later, *self.FOLDERS}) | paths)

    def error(self, key: str, cause: str, fix: str) -> UserError:
        return UserError(f"{self._places.get(key, 'the job')} (`{key}`)", cause, fix)


def _with_repeats(names: list[str], table: Table) -> list[str]:
    """Add the other columns that have one of these names in the file."""
    repeated = set(names).intersection(table.layout.repeated)
    repeats = [header for header in table.frame.columns if header.rpartition(".")[0] in repeated]
    return list(dict.fromkeys([*names, *repeats]))
