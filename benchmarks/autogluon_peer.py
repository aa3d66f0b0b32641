"""Fit AutoGluon on one data set and print its figures as a JSON line. Runs in AutoGluon's own environment.

A quantity job becomes a multiclass problem over its ranges, whose summed probabilities cannot cross.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from autogluon.tabular import TabularPredictor
from measure import loss, prediction_speed, read_job, test_table, timed


def fit(folder: Path, job: dict[str, Any], preset: str, seconds: float, workspace: str) -> Any:
    target, task = job["target"], job.get("task", "multiclass")
    unusable = [*job.get("auxiliary", []), *([job["group"]] if "group" in job else [])]
    table = pd.read_parquet(folder / "train.parquet").drop(columns=unusable)
    if job["kind"] == "quantity":
        table[target] = np.searchsorted(job["thresholds"], table[target], side="right")
    metric = "rmse" if task == "regression" else "log_loss"
    predictor = TabularPredictor(target, problem_type=task, eval_metric=metric, path=workspace, verbosity=0)
    return predictor.fit(table, presets=f"{preset}_quality", time_limit=seconds)


def answer(predictor: Any, job: dict[str, Any], rows: pd.DataFrame) -> pd.DataFrame:
    if job.get("task") == "regression":
        return pd.DataFrame({"prediction": predictor.predict(rows)})
    chances: pd.DataFrame = predictor.predict_proba(rows)
    if job["kind"] == "automl":
        return chances.add_prefix("p_")
    reached = enumerate(job["thresholds"], 1)
    return pd.DataFrame({f"p_ge_{cut}": chances.loc[:, chances.columns >= n].sum(axis=1) for n, cut in reached})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--preset", choices=["medium", "best"], default="medium")
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    job = read_job(args.folder)
    rows, truth = test_table(args.folder, job)
    with tempfile.TemporaryDirectory() as workspace:
        predictor, fit_s = timed(lambda: fit(args.folder, job, args.preset, args.seconds, workspace))
        predictor.persist()  # Otherwise every call reads the models from disk, which no endpoint would do.
        speed = prediction_speed(lambda batch: answer(predictor, job, batch), rows)
        print(json.dumps({"loss": loss(job, answer(predictor, job, rows), truth), "fit_s": fit_s, **speed}))


if __name__ == "__main__":
    main()
