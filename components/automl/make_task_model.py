"""Train the task model on generated targets: `python -m modelyard.components.automl.make_task_model`.

No real data set is used. Short rating scales count as classes, since a chance for each rating serves users best.
"""

from collections.abc import Callable

import lightgbm
import numpy as np
from numpy.random import Generator

from modelyard.components.automl.target_shape import TargetShape
from modelyard.components.automl.task_inference import TASK_MODEL
from modelyard.components.learners.boosters import FIXED
from modelyard.components.learners.tree_export import booster_trees, to_onnx
from modelyard.tables.table import Array

TARGETS = 20_000


def _spread(random: Generator, low: float, high: float) -> float:
    """Evenly on a log scale."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def class_codes(random: Generator, rows: int) -> Array:
    most = random.choice([2, 10, 30, 150], p=[0.25, 0.5, 0.18, 0.07])
    count = max(2, min(round(_spread(random, 2, most + 0.4)), rows // 8))
    shares = random.dirichlet(np.full(count, _spread(random, 0.4, 200)))
    if random.random() < 0.12:  # Codes are sometimes given out by frequency.
        shares = np.sort(shares)[::-1]
    codes = np.arange(count) + random.choice([0, 1, -(count // 2)], p=[0.47, 0.47, 0.06])  # As in -1, 0, 1.
    if random.random() < 0.15:  # Retired classes leave gaps.
        codes = np.sort(random.choice(count + 1 + random.integers(count), count, replace=False))
    elif random.random() < 0.08:
        codes = np.sort(random.choice(900, count, replace=False) + 100) if random.random() < 0.5 else 10 * (codes + 1)
    return np.resize(codes, rows) if random.random() < 0.15 else random.choice(codes, rows, p=shares)


def ratings(random: Generator, rows: int) -> Array:
    top = random.choice([3, 4, 5, 5, 7, 10])
    return random.normal(random.uniform(0.4, 0.8) * top, top / random.uniform(3, 10), rows).round().clip(1, top)


def counts(random: Generator, rows: int) -> Array:
    dispersion = _spread(random, 0.3, 30)
    drawn = random.poisson(random.gamma(dispersion, _spread(random, 0.8, 300) / dispersion, rows))
    return np.asarray(drawn * (random.random(rows) > random.choice([0, 0, 0.3, 0.7])) + (random.random() < 0.15))


def measurements(random: Generator, rows: int) -> Array:
    noise = random.normal(size=rows)
    two_humps = noise + 3 * (random.random(rows) < 0.4)
    shapes = [noise, np.exp(noise * random.uniform(0.3, 1.5)), 3.5 * random.random(rows), two_humps, -np.exp(noise / 2)]
    values = (shapes[random.integers(len(shapes))] + random.choice([0, 3, 10])) * _spread(random, 3, 1000)
    step = random.choice([1, 1, 1, 0.1, 0.01, 0.5, 5, 100])
    return np.asarray(values.round() * step if random.random() < 0.8 else values)


def whole_measures(random: Generator, rows: int) -> Array:
    """Ages, years and scores: a few dozen neighbouring whole numbers, in one hump that may lean or be cut off."""
    shares = random.beta(_spread(random, 1.2, 8), _spread(random, 1.2, 12), rows)
    return np.asarray((shares * _spread(random, 15, 100)).round() + random.choice([0, 1, 18, 1950]))


GENERATORS: list[tuple[Callable[[Generator, int], Array], float, bool]] = [
    (class_codes, 0.45, False),
    (ratings, 0.08, False),
    (counts, 0.17, True),
    (measurements, 0.23, True),
    (whole_measures, 0.07, True),
]
"""Each with its share of the targets, and whether it makes a quantity."""


def generated(count: int, seed: int) -> tuple[list[TargetShape], list[bool]]:
    random = np.random.default_rng(seed)
    shapes: list[TargetShape] = []
    are_quantities = []
    while len(shapes) < count:
        generate, _, is_quantity = GENERATORS[random.choice(len(GENERATORS), p=[row[1] for row in GENERATORS])]
        values, times = np.unique(generate(random, round(_spread(random, 30, 30_000))), return_counts=True)
        if len(values) > 1:
            shapes.append(TargetShape.of(values.astype(float), times))
            are_quantities.append(is_quantity and len(values) > 2)
    return shapes, are_quantities


def main() -> None:
    shapes, are_quantities = generated(TARGETS, seed=0)
    parameters = FIXED | {"objective": "binary", "num_leaves": 15, "learning_rate": 0.15, "seed": 0}
    booster = lightgbm.train(parameters, lightgbm.Dataset(np.array(shapes, np.float32), np.array(are_quantities)), 80)
    TASK_MODEL.write_bytes(to_onnx(list(booster_trees(booster.model_to_string(), 1)), len(TargetShape._fields), 1))


if __name__ == "__main__":
    main()
