"""Fit heads that turn scores into chances which come true as often as they say."""

import numpy as np
from scipy.optimize import minimize

from modelyard.components.learners.ensemble import Head, sigmoid, softmax
from modelyard.components.learners.task import LEAST_CHANCE, Task
from modelyard.tables.table import Array


def fit_head(task: Task, scores: Array, labels: Array, slopes: int, caution: float) -> Head:
    """Logistic or softmax curves over `scores`, with 1 or `task.width` slopes.

    `caution` pulls them toward leaving the scores alone, which matters when there are few rows.
    """
    truth, ordinal = task.truth(labels), task.shape == "ordinal"
    start = np.append(np.ones(slopes), np.zeros(task.width))
    # Slopes turn about the mean score, so that they change how sure the answers are and not the base rates.
    centre = scores.mean(axis=0)
    scores = scores - centre

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        chances = (sigmoid if ordinal else softmax)(scores * parameters[:slopes] + centre + parameters[slopes:])
        of_truth = abs(1 - truth - chances) if ordinal else chances[np.arange(len(labels)), labels]
        errors, moved = chances - truth, parameters - start
        by_slope = (errors * scores).sum(axis=0).reshape(slopes, -1).sum(axis=1)
        loss = -np.log(of_truth.clip(LEAST_CHANCE**2)).sum() + caution * moved @ moved / 2
        return loss / len(labels), (np.append(by_slope, errors.sum(axis=0)) + caution * moved) / len(labels)

    bounds = [(0.01, None)] * slopes + [(None, None)] * task.width
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    scale, shift = best[:slopes], best[slopes:] + centre * (1 - best[:slopes])
    return Head(link="cumulative" if ordinal else "softmax", scale=scale.tolist(), shift=shift.tolist())
