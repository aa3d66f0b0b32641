"""Weigh the members by their out-of-fold answers, drop those that add nothing, and calibrate the rest."""

from collections.abc import Callable

import numpy as np

from modelyard.components.learners.calibration import fit_head
from modelyard.components.learners.ensemble import Blend, log_odds
from modelyard.components.learners.member import Trained
from modelyard.components.learners.task import METRICS, RARE_CLASS_ROWS, Task
from modelyard.tables.table import Array

ROUNDS = 20
WORTH_KEEPING = 3e-4
"""The least share of the loss that a member must save."""
PRICE_OF_SPEED = 2e-3
"""The share of the loss that must be saved for each doubling of the time that prediction takes."""
ENCODING_COST = 2
FLATTERED_WEIGHT = 0.25
CALIBRATION_CAUTION = 50.0
MOST_CELLS = 400_000


def blend(task: Task, trained: list[Trained], labels: Array, minds_speed: bool = False) -> Blend:
    trusted = [one for one in trained if not one.member.flattered]
    if trusted and len(trusted) < len(trained):
        return _with_flattered(
            blend(task, trusted, labels, minds_speed), [one for one in trained if one.member.flattered]
        )
    rows = slice(MOST_CELLS // task.width)
    answers, labels = np.stack([member.out_of_fold[rows] for member in trained]), labels[rows]
    # Counts of right choices move in jumps, which weights would overfit; the choice is tuned afterwards.
    metric = "log_loss" if METRICS[task.metric].judges_choice else task.metric
    weights = choose_weights(
        lambda weights: task.loss(np.tensordot(weights, answers, 1), labels, metric),
        np.array([member.cost for member in trained]),
        PRICE_OF_SPEED if minds_speed else 0,
    )
    members = [
        one.member.model_copy(update={"weight": weight}) for one, weight in zip(trained, weights.tolist(), strict=True)
    ]
    result = Blend(task=task, members=[member for member in members if member.weight])
    mixed = np.tensordot(weights, answers, 1)
    if task.shape != "number" and trusted:
        result.calibration = fit_head(task, log_odds(task, mixed), labels, slopes=1, caution=CALIBRATION_CAUTION)
    if METRICS[task.metric].judges_choice:
        result.task = _with_leanings(task, result.calibrated(mixed), labels)
    return result


def _with_flattered(trusted: Blend, flattered: list[Trained]) -> Blend:
    """Out-of-fold answers would give these members far too much, so their weight is fixed."""
    members = [
        member.model_copy(update={"weight": member.weight * (1 - FLATTERED_WEIGHT)}) for member in trusted.members
    ]
    members += [one.member.model_copy(update={"weight": FLATTERED_WEIGHT / len(flattered)}) for one in flattered]
    return trusted.model_copy(update={"members": members})


def choose_weights(loss: Callable[[Array], float], costs: Array, price_of_speed: float) -> Array:
    """Add whichever member helps most, again and again; then take out those that are not worth their cost."""
    each = np.eye(len(costs))
    votes = np.zeros(len(costs))
    for round_number in range(1, ROUNDS + 1):
        votes += min(each, key=lambda vote: loss((votes + vote) / round_number))

    def burden(weights: Array) -> float:
        doublings = np.log2(ENCODING_COST + costs[weights > 0].sum())
        return float(loss(weights) * (1 + WORTH_KEEPING * np.count_nonzero(weights) + price_of_speed * doublings))

    weights = votes / ROUNDS
    while np.count_nonzero(weights) > 1:
        leanest = min((others / others.sum() for others in weights * (1 - each[weights > 0])), key=burden)
        if burden(leanest) > burden(weights):
            break
        weights = leanest
    return weights


def _with_leanings(task: Task, chances: Array, labels: Array) -> Task:
    """Favour rare classes as far as the metric rewards it. The chances themselves stay calibrated."""
    # Nothing is known of a class with a handful of rows, so it is not favoured.
    known = np.bincount(labels, minlength=task.width) >= RARE_CLASS_ROWS
    rarity = 1 / np.where(known, task.naive, 1)
    # For accuracy the likeliest class is best, and for balanced accuracy the likeliest relative to its base rate.
    powers = {"accuracy": [0.0], "balanced_accuracy": [1.0]}.get(task.metric, np.linspace(0, 1, 21).tolist())
    options = [task.model_copy(update={"leanings": (rarity**power).tolist()}) for power in powers]
    if task.metric == "f1" and task.width == 2:  # Even classes have no rarer one to lean to by a power.
        options = [task.model_copy(update={"leanings": [1, odds]}) for odds in np.geomspace(0.02, 50, 61).tolist()]
    return min(options, key=lambda option: option.loss(chances, labels))
