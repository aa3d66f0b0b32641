"""What is known of each master from its past records: texts to search, and tallies to look up."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl

from modelyard.components.features.hashing import mixed
from modelyard.components.linker.records import category_columns, hashed, is_among_latest, weekday_and_hour
from modelyard.components.linker.search import Search
from modelyard.components.linker.terms import NGRAM, SORTS, sort_of, summary_terms, title_terms
from modelyard.components.linker.titles import RERUN
from modelyard.model_format import packed, unpacked
from modelyard.tables.table import Array

TITLES_A_MASTER, SUMMARIES_A_MASTER = 15, 60
MOST_TEXTS = 200_000
VALUE_BITS = 38


@dataclass(frozen=True)
class Tally:
    """How often, and how lately, each master went with each value."""

    keys: Array
    counts: Array
    latest: Array

    @classmethod
    def of(cls, masters: Array, values: Array, starts: Array) -> Self:
        pairs = pl.DataFrame({"key": masters << VALUE_BITS | values, "start": pl.Series(starts, nan_to_null=True)})
        tallied = pairs.group_by("key").agg(pl.len(), pl.col("start").max()).sort("key")
        keys, counts = np.append(tallied["key"], np.iinfo(np.int64).max), np.append(tallied["len"], 0)
        return cls(keys, counts.astype(np.float32), np.append(tallied["start"].to_numpy(), np.nan))

    def find(self, masters: Array, values: Array) -> Array:
        """Positions in `counts` and `latest`; the last one, which counts 0, for a pair never seen."""
        keys = masters << VALUE_BITS | values
        positions = np.searchsorted(self.keys, keys)
        return np.where(self.keys[positions] == keys, positions, len(self.keys) - 1)


def traits(records: pl.DataFrame) -> dict[str, Array]:
    """The values, one of each sort a record, that are tallied. No two sorts share a value."""
    weekday, hour = np.nan_to_num(weekday_and_hour(records["start"].to_numpy()), nan=99).astype(np.uint64)
    categories = {name: records[name].to_numpy() for name in category_columns(records)}
    titles = records["title"].to_list()
    place, title = mixed(sum(categories.values(), np.zeros(len(records), np.uint64))), hashed(titles)
    values = {
        "exact": title,
        "exact_here": place + title,
        "same_summary": hashed(records["summary"].to_list()),
        "season": records["season"].to_numpy().astype(np.uint64),
        "episode": records["episode"].to_numpy().astype(np.uint64),
        "rerun": np.array([RERUN in text for text in titles], np.uint64),
        "hour": place + hour,
        "slot": place + hour + 100 * weekday,
        **categories,
    }
    salts = np.arange(len(values), dtype=np.uint64)[:, None] << 48
    keys = mixed(np.array(list(values.values())) + salts) >> 64 - VALUE_BITS
    return dict(zip(values, keys.view(np.int64), strict=True))


@dataclass(frozen=True)
class Index:
    titles: Search
    summaries: Search
    traits: Tally
    words: Tally
    """Of the titles' words, numbers and codes."""
    facts: dict[str, Array]
    """One entry a master."""

    @classmethod
    def of(cls, records: pl.DataFrame, master_count: int) -> Self:
        """From records, oldest first, with a `master` column of positions."""
        values, masters, starts = traits(records), records["master"].to_numpy(), records["start"].to_numpy()
        tally = Tally.of(
            np.tile(masters, len(values)), np.concatenate(list(values.values())), np.tile(starts, len(values))
        )
        texts, owners = _latest_texts(records, "summary", SUMMARIES_A_MASTER)
        summaries = Search.of(summary_terms(texts), owners)
        texts, owners = _latest_texts(records, "title", TITLES_A_MASTER)
        titles = Search.of(found := title_terms(texts), owners)

        facts = _facts(records, master_count) | {"titles": np.bincount(owners, minlength=master_count).clip(1)}
        is_word = sort_of(found.terms) != NGRAM
        users, words = owners[found.rows[is_word]], found.terms[is_word]
        mass = np.bincount(
            users * len(SORTS) + sort_of(words), titles.weights[titles.places(words)], master_count * len(SORTS)
        )
        facts["mass"] = mass.reshape(master_count, -1) / facts["titles"][:, None]
        return cls(titles, summaries, tally, Tally.of(users, words, np.zeros(len(words))), facts)

    def to_bytes(self) -> bytes:
        arrays = {f"facts.{name}": values for name, values in self.facts.items()}
        for name in ("titles", "summaries", "traits", "words"):
            table = getattr(self, name)
            arrays |= {f"{name}.{field.name}": getattr(table, field.name) for field in fields(table)}
        return packed(arrays)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        parts: dict[str, dict[str, Array]] = {}
        for path, array in unpacked(content).items():
            name, field = path.split(".")
            parts.setdefault(name, {})[field] = array
        titles, summaries = Search(**parts["titles"]), Search(**parts["summaries"])
        return cls(titles, summaries, Tally(**parts["traits"]), Tally(**parts["words"]), parts["facts"])


def _latest_texts(records: pl.DataFrame, column: str, most: int) -> tuple[list[str], Array]:
    """A few distinct texts of each master, so that one with many cannot crowd the others out, and their masters."""
    distinct = records.select("master", column).unique(keep="last", maintain_order=True)
    most = min(most, max(3, MOST_TEXTS // distinct["master"].n_unique()))
    kept = distinct.filter(is_among_latest(most))
    return kept[column].to_list(), kept["master"].to_numpy()


def _facts(records: pl.DataFrame, master_count: int) -> dict[str, Array]:
    start, duration = pl.col("start").fill_nan(None), pl.col("duration").fill_nan(None)
    known = records.group_by("master").agg(
        records=pl.len(),
        first=start.min(),
        last=start.max(),
        duration=duration.median(),
        last_episode=pl.col("episode").last(),
        top_episode=pl.col("episode").max(),
    )
    facts = {name: np.full(master_count, 0 if name == "records" else np.nan) for name in known.columns[1:]}
    for name, values in facts.items():
        values[known["master"].to_numpy()] = known[name].cast(pl.Float64).to_numpy()
    return facts
