"""What do auxiliary labels gain when only a few rows have the target?

Each draw keeps the target on some training rows and empties it elsewhere, then fits with and without `auxiliary`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measure import loss, read_job, test_table

import modelyard
from modelyard.words import silenced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a quantity set whose job has auxiliary columns")
    parser.add_argument("--labels", type=int, default=500)
    parser.add_argument("--draws", type=int, default=5)
    args = parser.parse_args()
    job, table = read_job(args.folder), pd.read_parquet(args.folder / "train.parquet")
    rows, truth = test_table(args.folder, job)
    losses = []
    for draw in range(args.draws):
        kept = np.random.default_rng(draw).permutation(len(table)) < args.labels
        data = table.assign(**{job["target"]: table[job["target"]].where(kept)})
        with silenced():
            aided = modelyard.fit(args.folder / "job.yaml", data=data)
            alone = modelyard.fit(args.folder / "job.yaml", data=data, auxiliary=[], ignore=job["auxiliary"])
        losses.append([loss(job, model.predict(rows), truth) for model in (aided, alone)])
        print(f"draw {draw}: {losses[-1][0]:.5f} with auxiliary labels, {losses[-1][1]:.5f} without", flush=True)
    with_labels, without = np.mean(losses, axis=0)
    print(f"mean: {with_labels:.5f} against {without:.5f}, {1 - with_labels / without:.1%} lower")


if __name__ == "__main__":
    main()
