"""Learn click rates from looks, and test whether photos explain them at all."""

import numpy as np
from scipy.special import expit, logit

from modelyard.components.multimodal.clicks import ClickModel
from modelyard.components.multimodal.ridge import fit_ridge
from modelyard.tables.table import Array

FOLDS, SHUFFLES, FEWEST_PRODUCTS = 5, 2000, 30
FALSE_ALARM = 0.002
"""Folds' predictions depend on each other, which makes shuffling too lenient; this gives about one in a hundred."""


def reliability(clicks: Array, impressions: Array) -> Array:
    """A rate's weight grows with its impressions, until chance is small beside the true differences between photos."""
    rate = clicks.sum() / impressions.sum()
    chance = max(rate * (1 - rate), 1e-9) / impressions
    differences = np.average((clicks / impressions - rate) ** 2 - chance, weights=impressions)
    return np.asarray(1 / (chance + max(differences, np.median(chance) / 10)))


def train_clicks(looks: Array, clicks: Array, impressions: Array, units: Array) -> ClickModel:
    shown = impressions > 0
    looks, clicks, impressions = looks[shown], clicks[shown], impressions[shown]
    products = np.unique(units[shown], return_inverse=True)[1]
    base_rate, count = float(clicks.sum() / max(1, impressions.sum())), len(set(products))
    if count < FEWEST_PRODUCTS or not 0 < base_rate < 1:
        return ClickModel(base_rate=base_rate, tested=count, correlation=0)
    weights, rates = reliability(clicks, impressions), clicks / impressions
    said, expected = np.zeros(len(looks)), np.average(rates, weights=weights)
    lifts = ((rates - expected) / (expected * (1 - expected)))[:, None]  # To first order, the change in log-odds.
    for fold in range(FOLDS):
        tested = products % FOLDS == fold
        said[tested] = (looks[tested] @ fit_ridge(looks[~tested], lifts[~tested], weights[~tested]).matrix)[:, 0]
    correlation, chance = _agreement(said, lifts[:, 0], weights, products)
    found = ClickModel(base_rate=base_rate, tested=count, correlation=correlation)
    if chance > FALSE_ALARM:
        return found
    matrix = fit_ridge(looks, lifts, weights).matrix[:, 0]
    shift = float(logit(expected))
    for _ in range(20):  # So that the predicted rates average to the real one.
        shift += float(logit(expected) - logit(np.average(expit(looks @ matrix + shift), weights=weights)))
    return found.model_copy(update={"weights": matrix.tolist(), "shift": shift})


def _agreement(said: Array, actual: Array, weights: Array, products: Array) -> tuple[float, float]:
    """The weighted correlation over products, and how often shuffled predictions agree as well."""
    totals = np.bincount(products, weights)
    said, actual = (np.bincount(products, weights * values) / totals for values in (said, actual))
    said, actual = (values - np.average(values, weights=totals) for values in (said, actual))
    spread, evidence = np.sqrt((totals @ said**2) * (totals @ actual**2)), totals * actual
    random = np.random.default_rng(0)
    as_good = sum(evidence @ random.permutation(said) >= evidence @ said for _ in range(SHUFFLES))
    return float(evidence @ said / spread) if spread else 0, (as_good + 1) / (SHUFFLES + 1)
