"""What every table benchmark measures, the same way for modelyard and for its peer."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import yaml

T = TypeVar("T")


def timed(call: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def read_job(folder: Path) -> dict[str, Any]:
    return dict(yaml.safe_load((folder / "job.yaml").read_text()))


def test_table(folder: Path, job: dict[str, Any]) -> tuple[pd.DataFrame, np.ndarray]:
    """The test rows as a user would have them at prediction, and their true targets."""
    table = pd.read_parquet(folder / "test.parquet")
    return table.drop(columns=[job["target"], *job.get("auxiliary", [])]), table[job["target"]].to_numpy()


def loss(job: dict[str, Any], answers: pd.DataFrame, truth: np.ndarray) -> float:
    """Mean Brier score over thresholds, RMSE or log loss, from modelyard's output columns."""
    if job["kind"] == "quantity":
        said = answers[[f"p_ge_{threshold}" for threshold in job["thresholds"]]].to_numpy(float)
        return float(((said - (truth[:, None] >= np.array(job["thresholds"]))) ** 2).mean())
    if job["task"] == "regression":
        return float(np.sqrt(((answers["prediction"].to_numpy(float) - truth) ** 2).mean()))
    classes, index = np.unique(truth, return_inverse=True)
    said = answers[[f"p_{name}" for name in classes]].to_numpy(float)
    return float(-np.log(said[np.arange(len(truth)), index].clip(1e-15)).mean())


def prediction_speed(predict: Callable[[pd.DataFrame], object], rows: pd.DataFrame) -> dict[str, float]:
    def seconds(batch: pd.DataFrame) -> float:
        return timed(lambda: predict(batch))[1]

    seconds(rows[:2])
    return {
        "rows_per_s": len(rows) / float(np.median([seconds(rows) for _ in range(3)])),
        "row_ms": 1e3 * float(np.median([seconds(rows[i : i + 1]) for i in range(25)])),
    }


def link_figures(job: dict[str, Any], test: pd.DataFrame, said: np.ndarray, scores: np.ndarray) -> dict[str, float]:
    """Top-1 accuracy on known masters, and the share linked at the job's precision given the ideal cut-off."""
    right, order = said == test[job["target"]].to_numpy(), np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.diff(scores[order], append=-np.inf)) + 1
    linked = ends[np.cumsum(right[order])[ends - 1] >= job["precision"] * ends].max(initial=0)
    top1 = right[test["master_status"] == "known"].mean()
    return {"top1": round(float(top1), 4), "ideal_coverage": round(float(linked / len(test)), 4)}
