"""A trained blend, as it predicts: ONNX graphs give scores, and heads turn those into answers."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel

from modelyard.components.learners.graph_runner import Graph, in_chunks
from modelyard.components.learners.task import LEAST_CHANCE, Task
from modelyard.tables.table import Array

Link = Literal["chain", "cumulative", "sigmoid", "binary", "softmax", "identity", "exp"]


def sigmoid(scores: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(scores / 2))


def softmax(scores: Array) -> Array:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))


LINKS: dict[Link, Callable[[Array], Array]] = {
    # Each score is for "at least this, given at least the one before", so the running product cannot rise.
    "chain": lambda scores: np.cumprod(sigmoid(scores), axis=1),
    "cumulative": lambda scores: np.minimum.accumulate(sigmoid(scores), axis=1),
    "sigmoid": sigmoid,
    "binary": lambda scores: sigmoid(scores * [-1, 1]),
    "softmax": softmax,
    "identity": lambda scores: scores,
    "exp": np.exp,
}


class Head(BaseModel):
    """answers = link(scores × scale + shift) + offset"""

    link: Link
    scale: list[float] = [1]
    shift: list[float] = [0]
    offset: float = 0

    def __call__(self, scores: Array) -> Array:
        return LINKS[self.link](scores * np.array(self.scale) + self.shift) + self.offset


class Member(BaseModel):
    name: str
    head: Head
    weight: float = 1
    flattered: bool = False
    """It was pretrained by a model that had seen its validation rows."""

    @property
    def file(self) -> str:
        return f"{self.name}.onnx"


def log_odds(task: Task, answers: Array) -> Array:
    """The scores that the task's own link would turn back into these chances."""
    logs = np.log(answers.clip(LEAST_CHANCE))
    return np.asarray(logs - np.log((1 - answers).clip(LEAST_CHANCE)) if task.shape == "ordinal" else logs)


class Blend(BaseModel):
    task: Task
    members: list[Member]
    calibration: Head | None = None

    def calibrated(self, answers: Array) -> Array:
        return self.calibration(log_odds(self.task, answers)) if self.calibration else answers


class Ensemble:
    def __init__(self, blend: Blend, files: Mapping[str, bytes]) -> None:
        self.blend = blend
        self.graphs = [Graph(files[member.file]) for member in blend.members]

    def __call__(self, matrix: Array) -> Array:
        return in_chunks(self._answer, matrix) if len(matrix) else self.blend.task.naive_answers(0)

    def _answer(self, matrix: Array) -> Array:
        matrix, members = np.ascontiguousarray(matrix), zip(self.blend.members, self.graphs, strict=True)
        weighted = (member.weight * member.head(graph(matrix)) for member, graph in members)
        return self.blend.calibrated(np.asarray(sum(weighted)))
