"""A trained blend, as it predicts: ONNX graphs give scores, and heads turn those into answers."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from modelyard.components.learners.task import LEAST_CHANCE, Task
from modelyard.process import cores
from modelyard.tables.table import Array

Link = Literal["chain", "cumulative", "sigmoid", "binary", "softmax", "identity", "exp"]
CHUNK_ROWS = 512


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


def with_positions(matrix: Array, rows: Array, positions: Array) -> Array:
    """(row, threshold) pairs: those rows of the matrix, with the threshold's position as one more feature."""
    return np.concatenate([matrix[rows], positions[:, None]], axis=1, dtype=np.float32)


class Graph:
    """An ONNX graph from the matrix to scores. With `pairs`, it scores each of that many thresholds in turn."""

    def __init__(self, content: bytes, pairs: int = 0) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Rows are shared out instead, so one row and a batch sum in the same order.
        options.log_severity_level = 3
        self.session: Any = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.pairs = pairs

    def __call__(self, matrix: Array) -> Array:
        rows = len(matrix)
        if self.pairs:
            # A row's pairs lie side by side: they take much the same paths, which the processor then foresees.
            repeated, positions = np.divmod(np.arange(rows * self.pairs), self.pairs)
            stacked = self.session.run(None, {"matrix": with_positions(matrix, repeated, positions)})[0]
            return np.asarray(stacked.reshape(rows, self.pairs))
        return np.asarray(self.session.run(None, {"matrix": matrix})[0])


def in_chunks(function: Callable[[Array], Array], matrix: Array) -> Array:
    """`function` of the matrix, a cache-sized piece at a time on every core."""
    if len(matrix) <= CHUNK_ROWS:
        return function(matrix)
    chunks = np.array_split(matrix, cores() * -(-len(matrix) // (CHUNK_ROWS * cores())))
    with ThreadPoolExecutor(cores()) as pool:
        return np.concatenate(list(pool.map(function, [chunk for chunk in chunks if len(chunk)])))


class Member(BaseModel):
    name: str
    head: Head
    pairs: int = 0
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
        self.graphs = [Graph(files[member.file], member.pairs) for member in blend.members]

    def __call__(self, matrix: Array) -> Array:
        return in_chunks(self._answer, matrix) if len(matrix) else self.blend.task.naive_answers(0)

    def _answer(self, matrix: Array) -> Array:
        pairs = zip(self.blend.members, self.graphs, strict=True)
        return self.blend.calibrated(
            np.asarray(sum(member.weight * member.head(graph(matrix)) for member, graph in pairs))
        )
