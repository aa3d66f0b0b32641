"""Train the ranker by replaying the past: each period's records are linked with what was known before it."""

from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl

from modelyard.components.features.keys import mixed
from modelyard.components.learners.boosters import FIXED, boost
from modelyard.components.learners.ensemble import Graph
from modelyard.components.learners.member import Deadline
from modelyard.components.learners.tree_export import booster_trees, to_onnx
from modelyard.components.linker.candidates import Candidates, find_candidates
from modelyard.components.linker.gru import Gru
from modelyard.components.linker.history import LISTED, PERIODS
from modelyard.components.linker.index import Index
from modelyard.components.linker.promise import Promise, choose_cut_off
from modelyard.components.linker.ranking import rank
from modelyard.process import cores
from modelyard.tables.table import Array

WITHHELD_SHARE = 0.15
ROUNDS = 200
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.08,
    "num_leaves": 48,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.4,
    "lambda_l2": 5.0,
    "max_bin": 127,
}


class Replay(NamedTuple):
    """One period's records, and their candidates."""

    records: pl.DataFrame
    candidates: Candidates
    examples: tuple[Array, Array, Array]
    """For the ranker: the matrix, whether each pair is right, and weights."""


def replay(history: pl.DataFrame, period: int, gru: Gru, master_count: int, by_time: bool, most: int) -> Replay | None:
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
    asked = asked[np.sort(order[:most])]
    candidates, _ = find_candidates(asked, Index.of(known, master_count), gru)
    truth = asked["master"].to_numpy()
    # "None of these" is learned from copies of some records, in which their master is withheld.
    withheld = (mixed(truth, salt=period) / 2.0**64 < WITHHELD_SHARE)[candidates.records]
    orphans = candidates.only(withheld & (candidates.masters != truth[candidates.records]))
    # A daily programme must not outweigh a hundred others.
    weights = asked.select(pl.len().over("master", "title") ** -0.5).to_series().to_numpy()
    examples = (
        np.concatenate([candidates.matrix(), orphans.matrix()]),
        np.append(candidates.masters == truth[candidates.records], np.zeros(len(orphans.records), bool)),
        np.append(weights[candidates.records], weights[orphans.records]),
    )
    return Replay(asked, candidates, examples) if len(candidates.records) else None


def _fit(replays: list[Replay], seed: int, deadline: Deadline) -> bytes:
    matrix, right, weights = map(np.concatenate, zip(*(one.examples for one in replays), strict=True))
    parameters = FIXED | PARAMETERS | {"seed": seed, "num_threads": cores()}
    parameters["min_data_in_leaf"] = min(20, max(2, len(right) // 200))
    data = lightgbm.Dataset(matrix, right.astype(np.float32), weight=weights, params=parameters)
    booster = boost(parameters, (data, None), ROUNDS, deadline).booster
    return to_onnx(list(booster_trees(booster.model_to_string(), 1)), matrix.shape[1], 1)


def train_ranker(replays: list[Replay], precision: float, seed: int, deadline: Deadline) -> tuple[bytes, Promise]:
    """The ranker, and the cut-off: chosen on periods that were each ranked by a ranker fitted on earlier ones."""
    judged = [(np.empty(0), np.empty(0, bool), np.empty(0, np.int64))]
    for count in range(max(1, len(replays) - 3), len(replays)):
        ranker = Graph(_fit(replays[:count], seed, deadline.share(1 / (len(replays) + 2 - count))))
        records, candidates, _ = replays[count]
        ranked, truth, judges = (
            rank(ranker, candidates, len(records)),
            records["master"].to_numpy(),
            records["judges"].to_numpy(),
        )
        clumps = truth * PERIODS + count
        judged.append((ranked.confidences[judges, 0], (ranked.masters[:, 0] == truth)[judges], clumps[judges]))
    confidences, right, clumps = map(np.concatenate, zip(*judged, strict=True))
    return _fit(replays, seed, deadline), choose_cut_off(confidences, right, clumps, precision)
