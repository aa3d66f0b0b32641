"""The encoded training rows, on their way from "build features" to the members."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from modelyard.components.learners.task import Task
from modelyard.tables.table import Array


class Outline(BaseModel):
    """All that the plan knows of the table."""

    task: Task
    rows: int
    dense_slots: int
    flag_slots: int
    folds: int
    by_time: bool
    pairs_per_row: float
    """How many thresholds a row is asked about, on average, when each is asked given the one before."""
    skewed: bool
    """The target is a number with a long upper tail and no negative values."""
    other_labels: int
    pretraining_rows: int
    pretraining_saw_rows: bool = False

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / "outline.json").read_text())


@dataclass(frozen=True)
class Dataset:
    outline: Outline
    matrix: Array
    labels: Array
    folds: Array
    other_labels: Array
    """(rows, k) yes/no labels from the auxiliary columns, NaN where unknown."""
    pretraining_matrix: Array
    pretraining_labels: Array

    @property
    def task(self) -> Task:
        return self.outline.task

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "outline.json").write_text(self.outline.model_dump_json())
        for name, array in vars(self).items():
            if name != "outline":
                np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Outline.load(folder), **{path.stem: np.load(path, "c") for path in folder.glob("*.npy")})
