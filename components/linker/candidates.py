"""Each record's candidate masters, and the evidence for each that the ranker weighs."""

from typing import NamedTuple

import numpy as np
import polars as pl

from modelyard.components.features.encoder import DAY
from modelyard.components.linker.gru import Gru, Opinion
from modelyard.components.linker.index import Index, traits, words
from modelyard.components.linker.records import months
from modelyard.components.linker.search import Aspect, Hits
from modelyard.tables.table import Array

TEXTS_AND_MASTERS: dict[Aspect, tuple[int, int]] = {"title": (50, 8), "code": (25, 3), "summary": (8, 2)}
CLOSE = 0.4
"""A candidate's cosine is at least this share of the best."""
CONTESTED = (
    *("title", "code", "summary", "gru_score", "exact_count", "exact_age", "exact_here_age", "same_summary_count"),
    *("words_found", "words_shared", "digits_found", "digits_missing", "age", "slot_age", "season_share"),
)
"""Evidence that is also given as a lead over the record's best other candidate."""


class Candidates(NamedTuple):
    records: Array
    """For each pair, in order, its record's position."""
    masters: Array
    evidence: dict[str, Array]

    def only(self, kept: Array) -> "Candidates":
        return Candidates(
            self.records[kept], self.masters[kept], {name: one[kept] for name, one in self.evidence.items()}
        )

    def matrix(self) -> Array:
        # Less is better for ages and for what is missing.
        signs = [-1 if name.endswith(("age", "missing")) else 1 for name in CONTESTED]
        leads = lead(np.column_stack([self.evidence[name] for name in CONTESTED]) * signs, self.records)
        return np.concatenate([np.column_stack(list(self.evidence.values())), leads], axis=1, dtype=np.float32)


def lead(values: Array, records: Array) -> Array:
    """Each (pairs, k) value less the best among the record's other pairs; NaN counts as far behind."""
    if not len(records):
        return values
    values, firsts = np.nan_to_num(values, nan=-1e4), np.flatnonzero(np.diff(records, prepend=-1))
    group = np.cumsum(np.diff(records, prepend=-1) > 0) - 1
    best = np.maximum.reduceat(values, firsts)[group]
    is_only_best = (values == best) & (np.add.reduceat(values == best, firsts, dtype=np.int32)[group] == 1)
    runner_up = np.maximum.reduceat(np.where(values == best, -1e4, values), firsts)[group]
    return np.asarray(values - np.where(is_only_best, runner_up, best))


def find_candidates(records: pl.DataFrame, index: Index, gru: Gru) -> tuple[Candidates, Opinion]:
    opinion = gru.read(records)
    rows, masters, evidence = _retrieved(records, index, opinion)
    score = gru.scores(opinion.vectors[rows], masters)
    return Candidates(
        rows,
        masters,
        {"gru_score": score, "gru_log_chance": score - opinion.log_total[rows], **evidence}
        | _history(records, index, rows, masters)
        | _word_overlap(records, index, rows, masters),
    ), opinion


def _retrieved(records: pl.DataFrame, index: Index, opinion: Opinion) -> tuple[Array, Array, dict[str, Array]]:
    """Sorted (record, master) pairs with their cosines. Each distinct text is searched for once."""
    has_text = ((records["title"] != "") | (records["summary"] != "")).to_numpy()
    named = np.flatnonzero(has_text & (index.facts["records"][opinion.best] > 0))
    chosen, searched = [named << 32 | opinion.best[named]], {}
    for aspect, (texts, most) in TEXTS_AND_MASTERS.items():
        column = records["summary" if aspect == "summary" else "title"]
        asked = column.rank("dense").to_numpy().astype(np.int64) - 1
        hits = index.searches[aspect].nearest(column.unique().sort(), aspect, texts)
        searched[aspect], firsts = (asked, hits), np.searchsorted(hits.queries, hits.queries)
        is_candidate = (hits.cosines >= CLOSE * hits.cosines[firsts]) & (np.arange(len(firsts)) - firsts < most)
        shortlists = np.full((len(records), most), -1)
        shortlists[hits.queries[is_candidate], (np.arange(len(firsts)) - firsts)[is_candidate]] = hits.masters[
            is_candidate
        ]
        rows, places = np.nonzero(shortlists[asked] >= 0)
        chosen.append(rows << 32 | shortlists[asked[rows], places])
    pairs = np.unique(np.concatenate(chosen))
    rows, masters = pairs >> 32, pairs & 0xFFFFFFFF
    return rows, masters, {aspect: _cosines(hits, asked[rows], masters) for aspect, (asked, hits) in searched.items()}


def _cosines(hits: Hits, queries: Array, masters: Array) -> Array:
    """Of each pair; 0 for one that the search did not find."""
    keys, wanted = np.append(hits.queries << 32 | hits.masters, np.iinfo(np.int64).max), queries << 32 | masters
    order = np.argsort(keys)
    found = order[np.searchsorted(keys[order], wanted)]
    return np.asarray(np.append(hits.cosines, np.float32(0))[found] * (keys[found] == wanted))


def _history(records: pl.DataFrame, index: Index, rows: Array, masters: Array) -> dict[str, Array]:
    """How well each record fits what its candidate has been before."""
    start, duration, season, episode = (
        records[name].to_numpy()[rows] for name in ("start", "duration", "season", "episode")
    )
    facts = {name: values[masters] for name, values in index.facts.items()}
    evidence = {
        "records": facts["records"],
        "titles": facts["titles"],
        "age": (start - facts["last"]) / DAY,
        # Programmes that go on unchanged often get a new master when a quarter begins.
        "new_quarters": months(start) // 3 - months(facts["last"]) // 3,
        "span": (facts["last"] - facts["first"]) / DAY,
        "duration_ratio": (duration + 60) / (facts["duration"] + 60),
        "has_season": season > 0,
        "episode_step": np.where(episode > 0, episode - facts["last_episode"], np.nan),
        "episode_beyond": np.where(episode > 0, episode - facts["top_episode"], np.nan),
        "title_length": records["title"].str.len_chars().to_numpy()[rows],
    }
    for name, values in traits(records).items():
        tally = index.tallies[name]
        found = tally.find(masters, values[rows])
        evidence[f"{name}_count"], evidence[f"{name}_share"] = (
            tally.counts[found],
            tally.counts[found] / facts["records"],
        )
        evidence[f"{name}_age"] = (start - tally.latest[found]) / DAY
    return evidence


def _word_overlap(records: pl.DataFrame, index: Index, rows: Array, masters: Array) -> dict[str, Array]:
    """Which of the record's words its candidate has used, and which of the candidate's the record lacks."""
    titles = records["title"].rank("dense").to_numpy().astype(np.int64) - 1
    distinct, pair_of = np.unique(titles[rows] << 32 | masters, return_inverse=True)
    found, masters = words(records["title"].unique().sort()), distinct & 0xFFFFFFFF
    found = found.with_columns(rarity=index.rarity(found["hash"].to_numpy()))
    asked = pl.DataFrame({"row": (distinct >> 32).astype(np.uint32)}).with_row_index("pair")
    spread = asked.join(found.drop("word"), on="row", maintain_order="left_right")
    pair, hashes, rarity, digits = (spread[name].to_numpy() for name in ("pair", "hash", "rarity", "digits"))
    tally = index.tallies["word"]
    share = tally.counts[tally.find(masters[pair], hashes)] / index.facts["titles"][masters[pair]]

    def total(weights: Array) -> Array:
        return np.bincount(pair, rarity * weights, len(distinct))

    overlap = {
        "words_found": total(share > 0) / (total(np.ones(len(pair))) + 1e-6),
        "words_shared": total(share) / (index.facts["word_mass"][masters] + 1e-6),
        "words_missing": total(share == 0),
        "words_lacked": index.facts["word_mass"][masters] - total(share),
        "digits_found": total(digits * (share > 0)),
        "digits_missing": total(digits * (share == 0)),
        "digits_lacked": index.facts["digit_mass"][masters] - total(digits * share),
    }
    return {name: values[pair_of] for name, values in overlap.items()}
