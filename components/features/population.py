"""Where the rows that a model learned from differ from the population that it will score."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from modelyard.components.features.encoder import DAY, CategoryEncoding, ChoicesEncoding, DateEncoding, Encoding
from modelyard.tables.columns import DATES, PARSERS, ColumnType, labels, numbers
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
    """One entry for each feature other than free text and nested values, the largest first."""
    compared = [encoding for encoding in encodings if encoding.read_as not in ("text", "nested")]
    found = [_difference(encoding, trained, population) for encoding in compared]
    return sorted(found, key=lambda difference: -difference.distance)


def _difference(encoding: Encoding, trained: Table, population: Table) -> Difference:
    name, read_as = encoding.column, encoding.read_as
    if isinstance(encoding, ChoicesEncoding):
        return _option_difference(encoding, trained, population)
    if isinstance(encoding, DateEncoding):
        sides = _binned([encoding.local_seconds(table) for table in (trained, population)], read_as)
    elif read_as in PARSERS:
        sides = _binned([numbers(table, name, read_as) for table in (trained, population)], read_as)
    else:
        sides = [_levels(encoding, table) for table in (trained, population)]
        # Small samples of many rare values always differ, so only the common ones are compared.
        common = {value for side in sides for value, _ in Counter(side).most_common(2 * BINS)}
        sides = [[value if value in common else "…" for value in side] for side in sides]
    ours, theirs = ({value: count / len(side) for value, count in Counter(side).items()} for side in sides)
    gaps = {value: abs(ours.get(value, 0) - theirs.get(value, 0)) for value in ours | theirs}
    widest = max(gaps, key=lambda value: gaps[value])
    return Difference(name, sum(gaps.values()) / 2, widest, ours.get(widest, 0), theirs.get(widest, 0))


def _option_difference(encoding: ChoicesEncoding, trained: Table, population: Table) -> Difference:
    ours, theirs = (encoding.encode(table)[:, 1:].mean(axis=0).tolist() for table in (trained, population))
    gaps = abs(np.subtract(ours, theirs))
    widest = int(gaps.argmax())
    return Difference(encoding.column, float(gaps[widest]), encoding.options[widest], ours[widest], theirs[widest])


def _levels(encoding: Encoding, table: Table) -> list[str | None]:
    """Each row's label, spelled as the model knows it."""
    assert isinstance(encoding, CategoryEncoding)
    pairs = zip(encoding.codes(table), labels(table[encoding.column]), strict=True)
    return [encoding.levels[code] if code < len(encoding.levels) else label for code, label in pairs]


def _binned(sides: list[Array], read_as: ColumnType) -> list[list[str | None]]:
    def shown(value: float) -> str:
        if read_as == "time":
            return f"{value // 3600:.0f}:{value % 3600 // 60:02.0f}"
        return str(np.datetime64(int(value // DAY), "D")) if read_as in DATES else f"{value:,.6g}"

    known = np.concatenate([side[~np.isnan(side)] for side in sides])
    edges = np.unique(known)
    if len(edges) <= BINS:
        names = [shown(edge) for edge in edges]
    else:
        edges = np.unique(np.quantile(known, np.arange(1, BINS + 1) / BINS, method="lower"))
        lows = [known.min(), *(known[known > edge].min() for edge in edges[:-1])]
        names = [" – ".join(dict.fromkeys([shown(low), shown(high)])) for low, high in zip(lows, edges, strict=True)]
    return [[[*names, None][position] for position in np.searchsorted(edges, side)] for side in sides]
