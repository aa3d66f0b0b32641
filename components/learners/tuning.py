"""Search a booster's settings with Optuna, pruning the trials that fall behind."""

from collections.abc import Callable
from typing import Any

import optuna

from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.member import BoosterRecipe

RunTrial = Callable[[dict[str, Any], Deadline, Callable[[int, float], None]], float]
TRIAL_RATE = 0.1
"""Trials learn at least this fast. The winner's shape carries over to the recipe's own slower rate."""
WARM_UP_ROUNDS = 40


def tune(
    run_trial: RunTrial, recipe: BoosterRecipe, rows: int, deadline: Deadline
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The best settings, and a table of all trials. The recipe's own settings are tried first."""
    given = recipe.parameters
    rate = max(TRIAL_RATE, given["learning_rate"])

    def objective(trial: optuna.Trial) -> float:
        def on_check(rounds: int, loss: float) -> None:
            trial.report(loss, rounds)
            if trial.should_prune():
                raise optuna.TrialPruned

        tried = {
            "num_leaves": trial.suggest_int("num_leaves", 4, 2 * int(given["num_leaves"]), log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, max(20, min(150, rows // 20)), log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.2, 1),
            "lambda_l2": trial.suggest_float("lambda_l2", 0.1, 50, log=True),
        }
        return run_trial(tried | {"learning_rate": rate}, deadline, on_check)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=recipe.seed, n_startup_trials=6),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=WARM_UP_ROUNDS),
        )
        own = {name: given[name] for name in ("num_leaves", "min_data_in_leaf", "feature_fraction", "lambda_l2")}
        study.enqueue_trial(own)
        study.enqueue_trial(own | {"num_leaves": max(4, int(given["num_leaves"]) // 4), "feature_fraction": 0.35})
        study.optimize(objective, recipe.trials, callbacks=[lambda *_: study.stop() if deadline.passed else None])
    finally:
        optuna.logging.set_verbosity(verbosity)
    return study.best_params, [_row(recipe, trial) for trial in study.trials if trial.duration]


def _row(recipe: BoosterRecipe, trial: optuna.trial.FrozenTrial) -> dict[str, Any]:
    assert trial.duration
    return {
        "member": recipe.name,
        "trial": trial.number,
        "state": trial.state.name.lower(),
        "loss": trial.value,
        "rounds": trial.last_step,
        "seconds": round(trial.duration.total_seconds(), 3),
        **trial.params,
    }
