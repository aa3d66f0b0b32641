"""Score task inference on a table of target columns: the rules, the model, and the two together."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from modelyard.components.automl.target_shape import TargetShape
from modelyard.components.automl.task_inference import by_model, by_rules, infer_task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV file with value_counts, label and autogluon")
    targets = pd.read_csv(parser.parse_args().table).dropna(subset="value_counts")
    shapes = [TargetShape.of(*np.array(sorted(json.loads(counts))).T) for counts in targets["value_counts"]]
    guesses = {
        "AutoGluon": targets["autogluon"],
        "rules": [by_rules(shape).task for shape in shapes],
        "model": [by_model(shape)[0] for shape in shapes],
        "together": [infer_task(shape).task for shape in shapes],
    }
    for name, guessed in guesses.items():
        print(f"{name}: {(targets['label'] == guessed).sum()} of {len(targets)} right")


if __name__ == "__main__":
    main()
