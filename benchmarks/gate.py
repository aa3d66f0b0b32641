"""How often the gate promotes a worse, an equally good and a better model, on real predictions.

usage: python benchmarks/gate.py FOLDER... [--trials 1000]

Several models are trained, each on its own nine tenths of the training table and with its own seed. A trial takes two
of them as champion and challenger, and draws held-out rows from the test table. Their true gap, over the whole test
table, is set by blending one's answers with those of a weak model, which learned from 3% of the rows.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import brentq

import modelyard
from modelyard.components.evaluation.comparison import compare
from modelyard.registry.gate.tolerance import widest_tolerance, within_tolerance
from modelyard.tables.table import Table
from modelyard.words import silenced

MODELS = 4
CASES = ((3000, 0.02), (600, 0.05))


def promotion_rates(folder: Path, trials: int) -> dict[str, float]:
    train, test = pl.read_parquet(folder / "train.parquet"), Table.of(pl.read_parquet(folder / "test.parquet"))
    with silenced():
        first = modelyard.fit(folder / "job.yaml", data=train.sample(fraction=0.9, seed=0))
        others = [
            modelyard.fit(folder / "job.yaml", data=train.sample(fraction=0.9, seed=n), seed=n)
            for n in range(1, MODELS)
        ]
        weak = modelyard.fit(folder / "job.yaml", data=train.sample(fraction=0.03, seed=0)).raw_answers(test)
    task, labels, random = first.task, first.labels(test), np.random.default_rng(0)
    answers = [model.raw_answers(test) for model in (first, *others)]

    def spoilt(said: np.ndarray, loss: float) -> np.ndarray:
        def blend(share: float) -> np.ndarray:
            return (1 - share) * said + share * weak

        if task.loss(said, labels) >= loss:
            return said
        return blend(brentq(lambda share: task.loss(blend(share), labels) - loss, 0, 2))

    def is_promoted(challenger: np.ndarray, champion: np.ndarray, size: int) -> bool:
        drawn = random.integers(len(test), size=size)
        ours, theirs, truth = challenger[drawn], champion[drawn], labels[drawn]
        paired = compare(
            lambda rows: task.loss(ours[rows], truth[rows]),
            lambda rows: task.loss(theirs[rows], truth[rows]),
            np.arange(size),
        )
        return within_tolerance(paired, widest_tolerance(size, first.counts_errors)).passes

    rates, pairs = {}, list(itertools.permutations(answers, 2))
    for size, gap in CASES:
        cases = {
            "worse": [(spoilt(new, (1 + gap) * task.loss(old, labels)), old) for new, old in pairs],
            "equal": [(spoilt(new, task.loss(old, labels)), spoilt(old, task.loss(new, labels))) for new, old in pairs],
            "better": [(new, spoilt(old, task.loss(new, labels) / (1 - gap))) for new, old in pairs],
        }
        for name, case in cases.items():
            rates[f"{size} {name}"] = np.mean([is_promoted(*case[n % len(case)], size) for n in range(trials)])
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    for folder in args.folders:
        print(
            folder.name,
            {case: f"{rate:.1%}" for case, rate in promotion_rates(folder, args.trials).items()},
            flush=True,
        )
