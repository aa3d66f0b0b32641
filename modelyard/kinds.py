"""The table of kinds. A new kind is one new folder under `components` and one new row here."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from modelyard.errors import UserError, suggestion

if TYPE_CHECKING:
    from modelyard.job import Job
    from modelyard.model import Evaluation, Model


class Trainer(Protocol):
    """A kind's `train.py`: plain functions over folders, which know nothing of KFP or MLflow."""

    def settle(self, job: Any, champion: Any) -> "Job":
        """Check the job against its data and fill in what it leaves open, from the champion if there is one."""

    def split(self, job: Any, rows: Path, *, hold_out: bool) -> None:
        """Write the training rows, and the held-out ones as `holdout.parquet`, into `rows`."""

    def prepare(self, job: Any, rows: Path, features: Path, *embedded: Path) -> None:
        """Learn the preprocessing from the training rows and apply it. Only kinds with `indexes` get `embedded`."""

    def pretrain(self, job: Any, features: Path, pretrained: Path) -> None:
        """Learn what can be learned before the target is looked at. Only kinds with `pretrains` need it."""

    def plan(self, job: Any, features: Path) -> dict[str, str]:
        """The parts to train: each one's name, and its settings as JSON."""

    def train_part(self, settings: str, features: Path, pretrained: Path | None, part: Path) -> None:
        """Train one part, on its own."""

    def assemble(self, job: Any, features: Path, parts: list[Path]) -> "Model":
        """Join the trained parts into the model."""


class Indexer(Protocol):
    """The `indexing.py` of a kind that embeds its inputs before it trains, and builds an index afterwards."""

    def digests(self, job: Any) -> dict[str, str]:
        """Of the files that the tables point to. A name starts with its table's key and a dot."""

    def portable(self, job: Any, upload: Callable[[str], str], scratch: Path) -> dict[str, Any]:
        """Upload the local files that the tables point to, and give the settings that change, with new tables."""

    def list_items(self, job: Any, items: Path) -> None:
        """Check what is to be indexed, and write it into `items`."""

    def shards(self, listed: Path) -> dict[str, str]:
        """The shards of what `split` or `list_items` wrote: each one's name, and its settings as JSON."""

    def embed(self, settings: str, listed: Path, embedded: Path) -> None:
        """Embed one shard, on its own."""

    def build_index(self, model: Any, items: Path, embedded: list[Path]) -> "Model":
        """The model with an index of the items."""


class Reporter(Protocol):
    """A kind's `report.py`."""

    def evaluate(self, job: Any, model: Any, rows: Path, features: Path, parts: list[Path]) -> "Evaluation":
        """Score the model on the held-out rows and write the report."""


class Kind(NamedTuple):
    name: str
    package: str
    training_step: str
    pretrains: bool = False
    indexes: bool = False
    libraries: tuple[str, ...] = ()
    """What it needs in order to predict, beyond what all kinds do."""
    training_libraries: tuple[str, ...] = ()

    def _module(self, name: str) -> Any:
        return importlib.import_module(f"modelyard.components.{self.package}.{name}")

    @property
    def job_class(self) -> "type[Job]":
        return cast("type[Job]", self._module("job").JOB)

    @property
    def model_class(self) -> "type[Model]":
        return cast("type[Model]", self._module("model").MODEL)

    @property
    def trainer(self) -> Trainer:
        return cast(Trainer, self._module("train"))

    @property
    def indexer(self) -> Indexer:
        return cast(Indexer, self._module("indexing"))

    @property
    def gate_policy(self) -> Any:
        """The kind's subclass of `modelyard.components.evaluation.gate_policy.GatePolicy`."""
        return self._module("gate_policy").POLICY

    @property
    def reporter(self) -> Reporter:
        return cast(Reporter, self._module("report"))


KINDS = {
    kind.name: kind
    for kind in [
        Kind("quantity", package="thresholds", training_step="train thresholds", pretrains=True),
        Kind("automl", package="automl", training_step="train candidates"),
        Kind(
            "linker",
            package="linker",
            training_step="train GRU",
            libraries=("sparse-dot-topn",),
        ),
        Kind(
            "catalog",
            package="multimodal",
            training_step="train catalog",
            indexes=True,
            libraries=("pillow", "sudachidict-core", "sudachipy", "torch", "transformers"),
            training_libraries=("gensim", "keras", "tensorflow", "tf2onnx"),
        ),
    ]
}


def kind_named(name: str, place: str = "kind") -> Kind:
    if name not in KINDS:
        raise UserError(place, f"There is no kind of job called {name!r}.", suggestion(name, KINDS))
    return KINDS[name]
