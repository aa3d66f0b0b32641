"""Share the time budget out among members from the table's shape. The clock plays no part, so plans repeat."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from modelyard.components.learners.dataset import Outline
from modelyard.components.learners.member import BoosterRecipe, ForestRecipe, NetRecipe, Recipe
from modelyard.words import Words

Menu = Callable[[Outline, int], list[Recipe]]
"""A kind's members at an effort from 0 to 3, those with most gain a second first."""

EFFORTS = (3, 2, 1, 0)
VALIDATED_ROWS = (5000, 15_000, 40_000, 100_000)
START_UP_SECONDS = 1.5
OPTUNA_SECONDS, TRIAL_SECONDS = 0.5, 0.02
LONGEST_DEFAULT_SECONDS = 120
FEWEST_TRIALS, MOST_TRIALS = 4, 100


class Allowance(NamedTuple):
    """What the job allows."""

    budget: float | None
    default_effort: int
    default_seconds: float
    """The effort, and the estimated work, to plan for when there is no budget."""
    seed: int
    families: Sequence[str] = ()
    """The only ones to try, if any are named."""
    insisted: Sequence[str] = ()
    """Families that get a member whatever it costs."""


def booster(
    name: str, title: Words, outline: Outline, effort: int, leaves: float = 1, pace: float = 1, **settings: Any
) -> BoosterRecipe:
    """A booster sized for the table. `leaves` and `pace` scale the usual size of its trees and of its steps."""
    rows = outline.rows
    parameters = {
        "learning_rate": pace * (0.1 if rows > 5000 else 0.04) * (1.5, 0.7, 0.4, 0.2)[effort],
        "num_leaves": max(4, round(leaves * min(max(rows**0.5 / 4, 8), 255))),
        "min_data_in_leaf": min(max(rows // 100, 2), 20),
        "feature_fraction": 0.6,
        "lambda_l2": 3.0,
    } | settings.pop("parameters", {})
    rounds = round((45 if effort == 0 and rows > 5000 else 80) / parameters["learning_rate"])
    return BoosterRecipe(name=name, title=title, family="lightgbm", parameters=parameters, rounds=rounds, **settings)


def net(name: str, title: Words, outline: Outline, effort: int, **settings: Any) -> NetRecipe:
    """A net sized for the table."""
    usual = {
        "family": "neural",
        "hidden": [(64, 128, 256, 256)[effort]] * 2,
        "bins": min(max(outline.rows // 400, 4), (24, 24, 32, 48)[effort]),
        "epochs": min(
            max((150_000, 600_000, 1_200_000, 2_400_000)[effort] // outline.rows, 4 * 2**effort), 60 * 2**effort
        ),
        # A number needs finer outputs than a chance does, and dropout blurs them.
        "dropout": 0 if outline.task.shape == "number" else 0.2,
        "copies": 1 if effort < 3 else 2,
    }
    return NetRecipe(name=name, title=title, **usual | settings)


def estimate(recipe: Recipe, outline: Outline) -> float:
    """Seconds on two cores, from timings of the learners on tables of many shapes."""
    rows, slots = outline.rows, outline.dense_slots + outline.flag_slots / 5
    if isinstance(recipe, NetRecipe):
        widths = [
            min(outline.dense_slots * recipe.bins / 2, 1500) + outline.flag_slots,
            *recipe.hidden,
            outline.task.width,
        ]
        weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))
        nets = min(recipe.validated + 1, outline.folds) * recipe.copies
        return min(recipe.epochs, 40) * (
            max(16, rows / 384) * 1e-3 + rows * (nets * weights * 3e-11 + widths[0] * 2e-9)
        )
    if isinstance(recipe, ForestRecipe):
        return recipe.trees * ((recipe.validated + 1) * (5e-4 + rows * slots * 3e-8) + rows / recipe.leaf_rows * 1e-6)
    fits = recipe.validated * 0.5 + 0.25 * (recipe.validated % 2) + 0.8 * recipe.refit
    tuning = OPTUNA_SECONDS + TRIAL_SECONDS * recipe.trials if recipe.trials else 0
    return tuning + (fits + recipe.trials * _trial_share(recipe)) * _boosting_seconds(recipe, outline)


def _boosting_seconds(recipe: BoosterRecipe, outline: Outline) -> float:
    """For one booster on one core."""
    rows = (recipe.most_rows or outline.rows) * (outline.pairs_per_row if recipe.view == "chain" else 1)
    trees = outline.task.width if outline.task.shape == "classes" and outline.task.width > 2 else 1
    slots = 10 + outline.dense_slots + outline.flag_slots / 5
    # Small tables stop early.
    rounds = min(0.9 * recipe.rounds, min(outline.rows**0.5 / 4, 45) / recipe.parameters["learning_rate"])
    return rounds * trees * slots * (rows * 1.5e-9 + recipe.parameters["num_leaves"] * 6e-7)


def _trial_share(recipe: BoosterRecipe) -> float:
    """Trials learn faster than the member itself, and many are pruned."""
    return 0.4 * min(1, recipe.parameters["learning_rate"] / 0.1)


def plan(menu: Menu, outline: Outline, allowance: Allowance) -> list[Recipe]:
    """The greatest effort whose members all fit; failing that, as many of the cheapest effort's members as do."""
    budget = allowance.budget
    # A budget also pays for encoding, blending and importing libraries, though never more than half of it.
    overhead = 2 * START_UP_SECONDS + outline.rows * (outline.dense_slots + 10) * 3e-7
    seconds = allowance.default_seconds if budget is None else max(budget / 2, 0.95 * budget - overhead)
    for effort in EFFORTS if budget else [allowance.default_effort]:
        recipes = _sized(menu(outline, effort), outline, effort, allowance)
        if sum(estimate(recipe, outline) for recipe in recipes) <= 0.75 * seconds:
            break
    chosen = _affordable(recipes, outline, seconds, allowance)
    _spend_on_trials(chosen, outline, seconds, FEWEST_TRIALS if budget is None else MOST_TRIALS)
    _shrink_to_fit(chosen, outline, seconds if budget else LONGEST_DEFAULT_SECONDS)
    if budget:
        # The fixed part keeps a short member from being stopped by its own set-up.
        costs = [estimate(recipe, outline) + 0.02 * seconds for recipe in chosen]
        for recipe, cost in zip(chosen, costs, strict=True):
            recipe.seconds = seconds * cost / sum(costs)
    return chosen


def _sized(recipes: list[Recipe], outline: Outline, effort: int, allowance: Allowance) -> list[Recipe]:
    validated = min(outline.folds, max(1, round(VALIDATED_ROWS[effort] / (outline.rows / outline.folds))))
    wanted = [recipe for recipe in recipes if not allowance.families or recipe.family in allowance.families]
    for recipe in wanted:
        recipe.validated, recipe.seed = validated, allowance.seed
        if isinstance(recipe, BoosterRecipe):
            # With many folds, one fold's booster already knows nearly all rows, unless those it lacks are the latest.
            recipe.refit = validated < outline.folds and (outline.folds < 10 or outline.by_time)
    return wanted


def _affordable(recipes: list[Recipe], outline: Outline, seconds: float, allowance: Allowance) -> list[Recipe]:
    """The first member, one of each family that the job names, and then whichever others fit."""
    chosen: list[Recipe] = []
    for recipe in recipes:
        asked_for = recipe.family in allowance.insisted and all(other.family != recipe.family for other in chosen)
        if not chosen or asked_for or sum(estimate(one, outline) for one in [*chosen, recipe]) <= seconds:
            chosen.append(recipe)
    return chosen


def _spend_on_trials(recipes: list[Recipe], outline: Outline, seconds: float, most: int) -> None:
    boosters = [recipe for recipe in recipes if isinstance(recipe, BoosterRecipe) and recipe.tuned]
    for position, recipe in enumerate(boosters[: 1 if most == FEWEST_TRIALS else None]):
        spare = (0.9 * seconds - sum(estimate(one, outline) for one in recipes)) / (len(boosters) - position)
        trials = int(
            (spare - OPTUNA_SECONDS) / (TRIAL_SECONDS + _trial_share(recipe) * _boosting_seconds(recipe, outline))
        )
        recipe.trials = min(trials, most) if trials >= 3 else 0


def _shrink_to_fit(recipes: list[Recipe], outline: Outline, seconds: float) -> None:
    """Under a tight budget, a booster takes larger steps, and then fewer rows, rather than stop half way."""
    excess = sum(estimate(recipe, outline) for recipe in recipes) / seconds
    for recipe in recipes:
        if isinstance(recipe, BoosterRecipe) and excess > 1:
            haste = min(excess, 4)
            recipe.parameters["learning_rate"] = min(0.3, recipe.parameters["learning_rate"] * haste)
            recipe.rounds = round(recipe.rounds / haste)
            recipe.most_rows = min(outline.rows, max(10_000, round(outline.rows * haste / excess)))
