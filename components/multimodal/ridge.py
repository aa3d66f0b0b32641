"""Ridge regression that chooses its own penalty, by leaving each row out in closed form.

scikit-learn's RidgeCV keeps the left-out predictions of every penalty, which for thousands of targets takes gigabytes.
"""

from typing import NamedTuple

import numpy as np

from modelyard.tables.table import Array

PENALTIES = np.logspace(-2, 3, 16)
"""As multiples of the features' mean eigenvalue."""


class Ridge(NamedTuple):
    matrix: Array
    shift: Array
    left_out: Array
    """Each row's prediction by the fit without it."""


def fit_ridge(features: Array, targets: Array, weights: Array | None = None) -> Ridge:
    """(rows, features) to (rows, targets)."""
    weights = np.ones(len(features)) if weights is None else weights / weights.mean()
    roots = np.sqrt(weights, dtype=np.float32)[:, None]
    centre, level = (np.average(part, axis=0, weights=weights).astype(np.float32) for part in (features, targets))
    inputs, outputs = roots * (features - centre), roots * (targets - level).astype(np.float32)
    values, basis = principal_rows(inputs)
    along, squared = basis.T @ outputs, basis**2

    def errors(penalty: float) -> Array:
        kept = (values / (values + penalty)).astype(np.float32)
        leverage = squared @ kept + roots[:, 0] ** 2 / len(inputs)
        return np.asarray((outputs - basis @ (kept[:, None] * along)) / np.maximum(1 - leverage, 1e-6)[:, None])

    penalty = min(PENALTIES * (values.mean() if len(values) else 1), key=lambda tried: (errors(tried) ** 2).sum())
    matrix = (inputs.T @ (basis @ (along / (values + penalty)[:, None]).astype(np.float32))).astype(np.float32)
    return Ridge(matrix, level - centre @ matrix, targets - errors(penalty) / roots)


def principal_rows(centred: Array) -> tuple[Array, Array]:
    """The squared singular values, largest first, and the left singular vectors, from the smaller Gram matrix."""
    is_wide = centred.shape[1] > len(centred)
    values, vectors = np.linalg.eigh(centred @ centred.T if is_wide else centred.T @ centred)
    real = np.flatnonzero(values > max(1e-6 * values[-1], 1e-12))[::-1]
    values, vectors = values[real], np.ascontiguousarray(vectors[:, real])
    return values, vectors if is_wide else centred @ (vectors / np.sqrt(values))


def whitening(features: Array, width: int, power: float) -> Array:
    """The matrix to the leading principal components, each divided by its spread to that `power`, at mean length 1."""
    centred = features - features.mean(axis=0)
    values, basis = principal_rows(centred)
    if not len(values):
        return np.zeros((features.shape[1], 1), np.float32)
    matrix = centred.T @ basis[:, :width] / np.sqrt(values[:width]) ** (1 + power)
    return np.asarray(matrix / np.linalg.norm(centred @ matrix, axis=1).mean(), np.float32)
