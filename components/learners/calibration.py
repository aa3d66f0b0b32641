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
    stiffness = np.append(np.full(slopes, min(caution, 1)), np.full(task.width, caution))

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        chances = (sigmoid if ordinal else softmax)(scores * parameters[:slopes] + parameters[slopes:])
        of_truth = abs(1 - truth - chances) if ordinal else chances[np.arange(len(labels)), labels]
        errors, moved = chances - truth, parameters - start
        by_slope = (errors * scores).sum(axis=0).reshape(slopes, -1).sum(axis=1)
        loss = -np.log(of_truth.clip(LEAST_CHANCE**2)).sum() + stiffness @ moved**2 / 2
        return loss / len(labels), (np.append(by_slope, errors.sum(axis=0)) + stiffness * moved) / len(labels)

    bounds = [(0.01, None)] * slopes + [(None, None)] * task.width
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7).x
    return Head(link="cumulative" if ordinal else "softmax", scale=best[:slopes].tolist(), shift=best[slopes:].tolist())
