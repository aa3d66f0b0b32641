"""What the ranker weighs for each pair of a record and a candidate master."""

import numpy as np
import polars as pl

from modelyard.components.features.encoder import DAY
from modelyard.components.linker.index import Index, traits
from modelyard.components.linker.records import months
from modelyard.components.linker.terms import CODE, NGRAM, NUMBER, SORTS, WORD, Terms, sort_of
from modelyard.tables.table import Array

Evidence = dict[str, Array]

CONTESTED = (
    *("title", "summary", "gru_score", "exact_count", "exact_age", "exact_here_age", "same_summary_count", "age"),
    *("words_found", "words_shared", "numbers_found", "numbers_missing", "codes_found", "slot_age", "season_share"),
)
"""Evidence that is also given as a lead over the record's best other candidate."""
# Less is better for ages and for what is missing.
_SIGNS = np.array([-1 if name.endswith(("age", "missing")) else 1 for name in CONTESTED], np.float32)[:, None]
FAR_BEHIND = np.float32(-1e4)


def past_of_master(records: pl.DataFrame, index: Index, rows: Array, masters: Array) -> Evidence:
    """How well each record fits what its candidate has been before."""
    start, duration, season, episode = (
        records[name].to_numpy()[rows] for name in ("start", "duration", "season", "episode")
    )
    facts = {name: values[masters] for name, values in index.facts.items()}
    quarter, last_quarter = months(np.array([start, facts["last"]])) // 3
    evidence = {
        "records": facts["records"],
        "titles": facts["titles"],
        "age": (start - facts["last"]) / DAY,
        # Programmes that go on unchanged often get a new master when a quarter begins, or has gone by.
        "new_quarters": quarter - last_quarter,
        "tenure": (start - facts["first"]) / DAY,
        "span": (facts["last"] - facts["first"]) / DAY,
        "duration_ratio": (duration + 60) / (facts["duration"] + 60),
        "has_season": season > 0,
        "episode_step": np.where(episode > 0, episode - facts["last_episode"], np.nan),
        "episode_beyond": np.where(episode > 0, episode - facts["top_episode"], np.nan),
        "title_length": records["title"].str.len_chars().to_numpy()[rows],
    }
    values = traits(records)
    found = index.traits.find(masters[:, None], np.column_stack(list(values.values()))[rows]).T
    counts, ages = index.traits.counts[found], (start - index.traits.latest[found]) / DAY
    for name, count, share, age in zip(values, counts, counts / facts["records"], ages, strict=True):
        evidence |= {f"{name}_count": count, f"{name}_share": share, f"{name}_age": age}
    return evidence


def word_overlap(found: Terms, weights: Array, index: Index, titles: Array, masters: Array) -> Evidence:
    """Which of the title's words its candidate has used, and which of the candidate's the title lacks."""
    pairs, pair_of = np.unique(titles << 32 | masters, return_inverse=True)
    titles, masters, is_word = pairs >> 32, pairs & 0xFFFFFFFF, sort_of(found.terms) != NGRAM
    rows, words, weights = found.rows[is_word], found.terms[is_word], weights[is_word]
    firsts = np.searchsorted(rows, titles)
    sizes = np.searchsorted(rows, titles, "right") - firsts
    pair = np.repeat(np.arange(len(pairs)), sizes)
    word = np.arange(len(pair)) + (firsts - np.cumsum(sizes) + sizes)[pair]
    words, weights, users = words[word], weights[word], masters[pair]
    share = index.words.counts[index.words.find(users, words)] / index.facts["titles"][users]
    cells = sort_of(words) * len(pairs) + pair
    own, known, shared = (
        np.bincount(cells, part, len(SORTS) * len(pairs)).reshape(len(SORTS), -1)
        for part in (weights, weights * (share > 0), weights * share)
    )
    theirs = index.facts["mass"][masters].T
    measures = {"found": known / (own + 1e-6), "missing": own - known}
    measures |= {"shared": shared / (theirs + 1e-6), "lacked": theirs - shared}
    return {
        f"{name}_{measure}": values[sort][pair_of]
        for name, sort in (("words", WORD), ("numbers", NUMBER), ("codes", CODE))
        for measure, values in measures.items()
    }


def as_matrix(evidence: Evidence, records: Array) -> Array:
    """(pairs, k): the evidence; how many candidates the record has, and how many have had its title; the leads."""
    contested = np.array([evidence[name] for name in CONTESTED], np.float32) * _SIGNS
    rivals = [np.bincount(records, counted)[records] for counted in (None, evidence["exact_count"] > 0)]
    columns = np.concatenate([np.array([*evidence.values(), *rivals], np.float32), _leads(contested, records)])
    return np.ascontiguousarray(columns.T)


def _leads(values: Array, records: Array) -> Array:
    """Each (k, pairs) value less the best among the record's other pairs; NaN counts as far behind."""
    if not len(records):
        return values
    is_first = np.concatenate([[True], records[1:] != records[:-1]])
    values, firsts, group = np.fmax(values, FAR_BEHIND), np.flatnonzero(is_first), np.cumsum(is_first) - 1
    best = np.maximum.reduceat(values, firsts, axis=1)[:, group]
    is_best = values == best
    is_alone = np.add.reduceat(is_best, firsts, axis=1, dtype=np.int32)[:, group] == 1
    runner_up = np.maximum.reduceat(np.where(is_best, FAR_BEHIND, values), firsts, axis=1)[:, group]
    return np.asarray(values - np.where(is_best & is_alone, runner_up, best))
