"""What is known of each master from its past records: texts to search, and tallies to look up."""

import io
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from modelyard.components.features.keys import mixed
from modelyard.components.features.text import CJK
from modelyard.components.linker.records import category_columns, hashed, weekday_and_hour
from modelyard.components.linker.search import SIZES, Aspect, Search
from modelyard.components.linker.titles import RERUN
from modelyard.tables.table import Array

TEXTS_A_MASTER: dict[Aspect, int] = {"title": 15, "code": 15, "summary": 60}
MOST_TEXTS = 200_000
WORD = rf"[a-z]+|[0-9]+|[{CJK}]{{1,2}}"
CODE = r"[a-z]*[0-9][a-z0-9]*"


class Tally(NamedTuple):
    """How often, and how lately, each master went with each value."""

    keys: Array
    counts: Array
    latest: Array

    @classmethod
    def of(cls, masters: Array, values: Array, starts: Array) -> Self:
        pairs = pl.DataFrame({"key": _keys(masters, values), "start": pl.Series(starts, nan_to_null=True)})
        tallied = pairs.group_by("key").agg(pl.len(), pl.col("start").max()).sort("key")
        keys = np.append(tallied["key"].to_numpy(), np.iinfo(np.uint64).max)
        return cls(
            keys, np.append(tallied["len"], 0).astype(np.float32), np.append(tallied["start"].to_numpy(), np.nan)
        )

    def find(self, masters: Array, values: Array) -> Array:
        """Positions in `counts` and `latest`; the last one, which counts 0, for a pair never seen."""
        keys = _keys(masters, values)
        positions = np.searchsorted(self.keys, keys)
        return np.where(self.keys[positions] == keys, positions, len(self.keys) - 1)


def _keys(masters: Array, values: Array) -> Array:
    return mixed(mixed(values) + masters.astype(np.uint64))


def traits(records: pl.DataFrame) -> dict[str, Array]:
    """The values, one of each sort a record, that are tallied."""
    weekday, hour = (
        np.nan_to_num(part, nan=99).astype(np.uint64) for part in weekday_and_hour(records["start"].to_numpy())
    )
    categories = {name: records[name].to_numpy() for name in category_columns(records)}
    place, title = sum(categories.values(), np.zeros(len(records), np.uint64)), hashed(records["title"])
    return categories | {
        "exact": title,
        "exact_here": mixed(title) + place,
        "same_summary": hashed(records["summary"]),
        "season": records["season"].to_numpy(),
        "episode": records["episode"].to_numpy(),
        "rerun": records["title"].str.contains(RERUN, literal=True).to_numpy(),
        "hour": mixed(place) + hour,
        "slot": mixed(place) + hour + 100 * weekday,
    }


def words(titles: pl.Series) -> pl.DataFrame:
    """Each title's distinct words and codes: its `row`, the word's `hash`, and whether it has `digits`."""
    both = pl.concat_list(pl.first().str.extract_all(WORD), pl.first().str.extract_all(CODE)).list.unique(
        maintain_order=True
    )
    found = titles.to_frame().select(word=both).with_row_index("row").explode("word").drop_nulls()
    distinct = found["word"].unique()
    known = pl.DataFrame({"word": distinct, "hash": hashed(distinct), "digits": distinct.str.contains("[0-9]")})
    return found.join(known, on="word", maintain_order="left")


@dataclass(frozen=True)
class Index:
    searches: dict[Aspect, Search]
    tallies: dict[str, Tally]
    facts: dict[str, Array]
    """One value a master."""

    @classmethod
    def of(cls, records: pl.DataFrame, master_count: int) -> Self:
        """From records, oldest first, with a `master` column of positions."""
        masters, starts = records["master"].to_numpy(), records["start"].to_numpy()
        tallies = {name: Tally.of(masters, values, starts) for name, values in traits(records).items()}
        texts = {aspect: _latest_texts(records, aspect) for aspect in SIZES}
        searches = {aspect: Search.of(one["text"], one["master"].to_numpy(), aspect) for aspect, one in texts.items()}

        found = words(texts["title"]["text"])
        owners, hashes = texts["title"]["master"].to_numpy()[found["row"].to_numpy()], found["hash"].to_numpy()
        tallies["word"] = Tally.of(owners, hashes, np.zeros(len(hashes)))
        distinct = pl.DataFrame([owners, hashes]).unique().to_series(1).to_numpy()
        tallies["word_masters"] = Tally.of(np.zeros(len(distinct)), distinct, np.zeros(len(distinct)))
        index = cls(searches, tallies, _facts(records, master_count))
        titles, rarity = np.bincount(searches["title"].masters, minlength=master_count).clip(1), index.rarity(hashes)
        index.facts["titles"] = titles
        index.facts["word_mass"] = np.bincount(owners, rarity, master_count) / titles
        index.facts["digit_mass"] = np.bincount(owners, rarity * found["digits"].to_numpy(), master_count) / titles
        return index

    def rarity(self, hashes: Array) -> Array:
        """Of words, by how many masters use them."""
        tally = self.tallies["word_masters"]
        users = tally.counts[tally.find(np.zeros(len(hashes)), hashes)]
        return np.asarray(np.log((np.count_nonzero(self.facts["records"]) + 2) / users.clip(1)))

    def to_bytes(self) -> bytes:
        tables: dict[str, Search | Tally] = {f"search.{name}": search for name, search in self.searches.items()}
        tables |= {f"tally.{name}": tally for name, tally in self.tallies.items()}
        arrays = {
            f"{name}.{field}": array for name, table in tables.items() for field, array in table._asdict().items()
        }
        packed = io.BytesIO()
        np.savez(
            packed, allow_pickle=False, **arrays, **{f"fact.{name}.values": one for name, one in self.facts.items()}
        )
        return packed.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        groups: dict[str, dict[str, dict[str, Array]]] = {"search": {}, "tally": {}, "fact": {}}
        for path, array in np.load(io.BytesIO(content)).items():
            group, name, field = path.split(".")
            groups[group].setdefault(name, {})[field] = array
        return cls(
            {aspect: Search(**groups["search"][aspect]) for aspect in SIZES},
            {name: Tally(**fields) for name, fields in groups["tally"].items()},
            {name: fields["values"] for name, fields in groups["fact"].items()},
        )


def _latest_texts(records: pl.DataFrame, aspect: Aspect) -> pl.DataFrame:
    """A few distinct texts of each master, so that one with many cannot crowd the others out."""
    texts = records.select("master", text="summary" if aspect == "summary" else "title")
    distinct = texts.unique(keep="last", maintain_order=True)
    most = min(TEXTS_A_MASTER[aspect], max(3, MOST_TEXTS // distinct["master"].n_unique()))
    return distinct.filter(pl.int_range(pl.len()).reverse().over("master") < most)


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
