"""Where the rows that a model learned from differ from the population that it will score."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from modelyard.components.features.encoder import DAY, Encoding
from modelyard.tables.columns import DATES, PARSERS, labels, numbers
from modelyard.tables.table import Array, Table

BINS = 5


class Difference(NamedTuple):
    column: str
    distance: float
    """The share of one side's rows that would have to change for the two to match."""
    values: str | None
    """The value or span in which they differ most; None stands for empty cells."""
    trained_share: float
    population_share: float


def differences(encodings: list[Encoding], trained: Table, population: Table) -> list[Difference]:
    """One entry for each feature other than free text, the largest first."""
    found = [_difference(encoding, trained, population) for encoding in encodings if encoding.read_as != "text"]
    return sorted(found, key=lambda difference: -difference.distance)


def _difference(encoding: Encoding, trained: Table, population: Table) -> Difference:
    name, read_as = encoding.column, encoding.read_as
    if read_as in PARSERS:
        sides = _binned([numbers(table, name, read_as) for table in (trained, population)], is_date=read_as in DATES)
    else:
        sides = [labels(table[name]) for table in (trained, population)]
        # Small samples of many rare values always differ, so only the common ones are compared.
        common = {value for side in sides for value, _ in Counter(side).most_common(2 * BINS)}
        sides = [[value if value in common else "…" for value in side] for side in sides]
    ours, theirs = ({value: count / len(side) for value, count in Counter(side).items()} for side in sides)
    gaps = {value: abs(ours.get(value, 0) - theirs.get(value, 0)) for value in ours | theirs}
    widest = max(gaps, key=lambda value: gaps[value])
    return Difference(name, sum(gaps.values()) / 2, widest, ours.get(widest, 0), theirs.get(widest, 0))


def _binned(sides: list[Array], is_date: bool) -> list[list[str | None]]:
    def shown(value: float) -> str:
        return str(np.datetime64(int(value // DAY), "D")) if is_date else f"{value:,.6g}"

    known = np.concatenate([side[~np.isnan(side)] for side in sides])
    edges = np.unique(known)
    if len(edges) <= BINS:
        names = [shown(edge) for edge in edges]
    else:
        edges = np.unique(np.quantile(known, np.arange(1, BINS + 1) / BINS, method="lower"))
        lows = [known.min(), *(known[known > edge].min() for edge in edges[:-1])]
        names = [" – ".join(dict.fromkeys([shown(low), shown(high)])) for low, high in zip(lows, edges, strict=True)]
    return [[[*names, None][position] for position in np.searchsorted(edges, side)] for side in sides]
