"""The one interface of every learner: a recipe goes in, and a graph with its out-of-fold answers comes out."""

import importlib
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, cast

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter

from modelyard.components.learners.dataset import Dataset
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.ensemble import Member
from modelyard.tables.table import Array
from modelyard.words import Words


class BaseRecipe(BaseModel):
    name: str
    title: Words
    family: str
    validated: int = 1
    """How many folds, from the first, get out-of-fold answers. It is the same for all members of a blend."""
    seed: int = 0
    seconds: float | None = None
    """This member's share of the time budget."""
    on_logs: bool = False
    """Learn the logarithm of a skewed target."""


class BoosterRecipe(BaseRecipe):
    learner: Literal["boosters"] = "boosters"
    view: Literal["plain", "chain", "score"] = "plain"
    parameters: dict[str, float | int | bool]
    rounds: int
    tuned: bool = False
    trials: int = 0
    """As many as the budget leaves room for, if the member is `tuned`."""
    refit: bool = False
    """Ship one booster trained on all rows, which predicts faster than the bag of the folds' boosters."""
    most_rows: int | None = None


class NetRecipe(BaseRecipe):
    learner: Literal["nets"] = "nets"
    hidden: list[int]
    bins: int
    epochs: int
    dropout: float = 0.2
    copies: int = 1
    """Nets for each fold, averaged."""
    multitask: bool = False
    pretrained: bool = False


class ForestRecipe(BaseRecipe):
    learner: Literal["forest"] = "forest"
    trees: int
    leaf_rows: int


Recipe = BoosterRecipe | NetRecipe | ForestRecipe
RECIPES: TypeAdapter[Recipe] = TypeAdapter(Annotated[Recipe, Field(discriminator="learner")])


@dataclass
class Trained:
    member: Member
    graph: bytes
    out_of_fold: Array
    """Answers for the rows of the validated folds, in the dataset's order."""
    cost: float = 0
    """Roughly the microseconds that predicting a row takes, counted from the graph's size so that it repeats."""
    trials: list[dict[str, Any]] = field(default_factory=list)


class Learner(Protocol):
    def train(self, recipe: Any, dataset: Dataset, pretrained: Path | None, deadline: Deadline) -> Trained: ...


class Part(BaseModel):
    """A trained member as it lies in its folder, beside its graph and its out-of-fold answers."""

    recipe: Annotated[Recipe, Field(discriminator="learner")]
    member: Member
    seconds: float
    cost: float
    trials: list[dict[str, Any]]


def train_part(settings: str, features: Path, pretrained: Path | None, part: Path) -> None:
    recipe = RECIPES.validate_json(settings)
    # Imported on demand, so that a booster's process does not wait for torch.
    learner = cast(Learner, importlib.import_module(f"modelyard.components.learners.{recipe.learner}"))
    start = time.perf_counter()
    trained = learner.train(recipe, Dataset.load(features), pretrained, Deadline.after(recipe.seconds))
    seconds = time.perf_counter() - start
    record = Part(recipe=recipe, member=trained.member, seconds=seconds, cost=trained.cost, trials=trained.trials)
    part.mkdir(parents=True, exist_ok=True)
    (part / "part.json").write_text(record.model_dump_json(), encoding="utf-8")
    (part / "graph.onnx").write_bytes(trained.graph)
    np.save(part / "out_of_fold.npy", trained.out_of_fold)


def load_parts(folders: list[Path]) -> list[tuple[Part, Trained]]:
    """In the order of their names, since a cluster collects them in the order in which they finish."""
    loaded = []
    for folder in folders:
        part = Part.model_validate_json((folder / "part.json").read_bytes())
        graph, answers = (folder / "graph.onnx").read_bytes(), np.load(folder / "out_of_fold.npy")
        loaded.append((part, Trained(part.member, graph, answers, part.cost, part.trials)))
    return sorted(loaded, key=lambda pair: pair[0].member.name)
