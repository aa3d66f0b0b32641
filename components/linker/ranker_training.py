"""Train the ranker by replaying the past: each period's records are linked with what was known before it."""

from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl

from modelyard.components.features.hashing import mixed
from modelyard.components.learners.boosters import FIXED, boost
from modelyard.components.learners.deadline import Deadline
from modelyard.components.learners.graph_runner import Graph
from modelyard.components.learners.tree_export import booster_trees, to_onnx
from modelyard.components.linker.candidates import Candidates, find_candidates
from modelyard.components.linker.gru import Gru
from modelyard.components.linker.history import LISTED, PERIODS
from modelyard.components.linker.index import Index
from modelyard.components.linker.job import LinkerJob
from modelyard.components.linker.promise import Promise, choose_cut_off, with_previous_threshold
from modelyard.components.linker.ranking import chances_among, rank
from modelyard.process import cores
from modelyard.tables.table import Array

WITHHELD_SHARE, WITHHELD_WEIGHT = 0.15, 0.5
SURE_WEIGHT = 0.2
"""A record that weighs less is left out of training at random, and weighs this much if it is kept."""
JUDGED_PERIODS = 3
ROUNDS = 200
PARAMETERS = {
    "objective": "custom",
    "learning_rate": 0.12,
    "num_leaves": 48,
    "feature_fraction": 0.4,
    "extra_trees": True,
    "lambda_l2": 5.0,
    "max_bin": 63,
}


class Examples(NamedTuple):
    """For the ranker, a row a pair."""

    matrix: Array
    is_right: Array
    weights: Array
    is_first: Array
    """Of its record's pairs."""


class Period(NamedTuple):
    records: pl.DataFrame
    candidates: Candidates
    examples: list[Examples]
    omitted_links: int
    """How many more automatic links the sample would have if it were fair to them, as it is to checked records."""


def replay(history: pl.DataFrame, period: int, gru: Gru, master_count: int, by_time: bool, most: int) -> Period | None:
    """Without times, the periods are random folds, and all the others count as known."""
    known = history.filter(pl.col("period") < period if by_time else pl.col("period") != period)
    asked = history.filter((pl.col("period") == period) & pl.col("sampled"))
    # Today's list of masters would hide that some of them were new back then.
    is_listed = pl.col("period") == LISTED
    known = known.filter(~(is_listed.all().over("master") & pl.col("master").is_in(asked["master"].implode())))
    if asked.is_empty() or known.is_empty():
        return None
    # Checked records first: only they can support the promise.
    order = np.lexsort((mixed(np.arange(len(asked))), ~asked["judges"].to_numpy()))
    kept, unchecked, judges = np.sort(order[:most]), ~asked["is_checked"].to_numpy(), asked["judges"].to_numpy()
    omitted = max(0, int(unchecked.sum() * judges[kept].sum() / max(judges.sum(), 1) - unchecked[kept].sum()))
    asked = asked[kept]
    candidates, _ = find_candidates(asked, Index.of(known, master_count), gru)
    return Period(asked, candidates, _examples(asked, candidates, period), omitted) if len(candidates.records) else None


def _examples(records: pl.DataFrame, candidates: Candidates, seed: int) -> list[Examples]:
    """The records as they were and, to teach "none of these", copies of some in which their master is withheld."""
    truth = records["master"].to_numpy()
    # A daily programme must not outweigh a hundred others.
    weights = np.bincount(truth)[truth] ** -0.75
    is_kept = np.random.default_rng(seed).random(len(truth)) * SURE_WEIGHT < weights
    is_kept[candidates.records[0]] = True

    def examples(some: Candidates, weight: float) -> Examples:
        is_right, is_first = some.masters == truth[some.records], np.diff(some.records, prepend=-1) > 0
        return Examples(some.matrix(), is_right, weight * weights[some.records].clip(SURE_WEIGHT), is_first)

    kept, is_withheld = candidates.only(is_kept[candidates.records]), mixed(truth, seed) / 2.0**64 < WITHHELD_SHARE
    orphans = kept.only(is_withheld[kept.records] & (kept.masters != truth[kept.records]))
    return [examples(kept, 1), examples(orphans, WITHHELD_WEIGHT)]


def _fit(periods: list[Period], seed: int, deadline: Deadline) -> bytes:
    examples = (one for period in periods for one in period.examples)
    matrix, is_right, weights, is_first = map(np.concatenate, zip(*examples, strict=True))
    records, right = np.cumsum(is_first) - 1, weights[is_right].sum()
    start = np.log((right + 0.1) / (weights[is_first].sum() - right + 0.1) * is_first.mean())  # The base rate's score.

    def gradients(scores: Array, _: object) -> tuple[Array, Array]:
        chances = chances_among(start + scores, records)
        return weights * (chances - is_right), weights * chances * (1 - chances)

    parameters = FIXED | PARAMETERS | {"seed": seed, "num_threads": cores()}
    parameters["min_data_in_leaf"] = min(20, max(2, len(matrix) // 200))
    data = lightgbm.Dataset(matrix, is_right.astype(np.float32), params=parameters)
    booster = boost(parameters, (data, None), ROUNDS, deadline, lambda booster: booster.update(fobj=gradients)).booster
    first, *others = booster_trees(booster.model_to_string(), 1)
    return to_onnx([first._replace(values=start + first.values), *others], matrix.shape[1], 1)


def train_ranker(periods: list[Period], job: LinkerJob, deadline: Deadline) -> tuple[bytes, Promise]:
    """The ranker, and the cut-off: chosen on periods that were each ranked by a ranker fitted on earlier ones."""
    judged = [(np.empty(0), np.empty(0, bool), np.empty(0, np.int64), np.empty(0, bool))]
    for count in range(max(1, len(periods) - JUDGED_PERIODS), len(periods)):
        ranker = Graph(_fit(periods[:count], job.seed, deadline.share(1 / (len(periods) + 2 - count))))
        records, candidates, _, omitted = periods[count]
        ranked, truth = rank(ranker, candidates, len(records)), records["master"].to_numpy()
        is_right, clumps = ranked.masters[:, 0] == truth, truth * PERIODS + count
        judged.append((ranked.confidences[:, 0], is_right, clumps, records["judges"].to_numpy()))
        # Unchecked links never count as right. They only tell how many links the known errors are among.
        judged.append((np.ones(omitted), np.zeros(omitted, bool), np.arange(omitted), np.zeros(omitted, bool)))
    confidences, right, clumps, is_checked = map(np.concatenate, zip(*judged, strict=True))
    promise = choose_cut_off(confidences[is_checked], right[is_checked], clumps[is_checked], job.precision)
    if job.previous_threshold:
        masters = clumps // PERIODS
        promise = with_previous_threshold(promise, job.previous_threshold, confidences, right, masters, is_checked)
    return _fit(periods, job.seed, deadline), promise
