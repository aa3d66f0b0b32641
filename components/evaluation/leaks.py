"""Find the ways in which a model looks better in its report than it will be in use."""

from typing import NamedTuple

import numpy as np

from modelyard.components.features.encoder import Encoder
from modelyard.components.features.rows import Summary
from modelyard.errors import quoted
from modelyard.tables.table import Array, Table
from modelyard.words import Words

LEAK_SHARE = 0.97
"""Of the variance in the target's ranks or ranges."""
LEAK_SHARE_OF_CLASSES = 0.93
"""A copy of a class that is wrong in one row of a hundred explains about 96%."""
LEAK_SHARE_OF_MODEL = 0.95
"""Of the variance in classes, for a whole model."""
LEAK_SHARE_OF_NUMBER = 0.995
"""Of the variance in a number, which a few honest columns often explain by 98%."""
SAMPLE, FORMULA_SAMPLE, MIN_ROWS, MIN_FILLED_ROWS = 20_000, 3000, 30, 50
MAX_TERMS, MAX_FORMULA_COLUMNS = 6, 500
LEAKS = "leaks"
"""The name of an evaluation's table of leaks."""


class Leak(NamedTuple):
    columns: list[str]
    explained: float
    is_exact: bool = True
    """Whether just these columns do it. Otherwise they are the ones that the model relies on most."""

    def is_accepted(self, known: set[str]) -> bool:
        return known.issuperset(self.columns) if self.is_exact else not known.isdisjoint(self.columns)

    @property
    def evidence(self) -> Words:
        share = f"{self.explained:.1%}" if 0.99 < self.explained < 0.9995 else f"{self.explained:.0%}"
        verb = "alone explains" if len(self.columns) == 1 else "together explain"
        names = "".join(f"「{name}」" for name in self.columns)
        if not self.is_exact:
            return Words(
                f"the model explains {share} of the target, mostly with {quoted(self.columns)}",
                f"モデルは主に{names}から、目的変数の {share} を説明できます",
            )
        return Words(
            f"{quoted(self.columns)} {verb} {share} of the target", f"{names}だけで目的変数の {share} を説明できます"
        )

    @property
    def warning(self) -> Words:
        return Words(
            f"Possible leak: {self.evidence.en}. Put what is not known when you predict under `ignore`.",
            f"リークの疑い: {self.evidence.ja}。予測の時点で分からない列であれば `ignore` に指定してください。",
        )


def _explained(values: Array, signal: Array, jumps: int) -> float:
    """Sorted by a column that settles the target, neighbouring rows have the same target."""
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    order = np.argsort(ranks.astype(np.uint16), kind="stable")  # So narrow, they are sorted by radix.
    steps, repeats = (np.diff(signal[order], axis=0) ** 2).mean(axis=1), counts[ranks[order]] > 1
    # The target may well jump from one repeated value to the next, and it must jump once between its own classes.
    steps = np.sort(steps[(np.diff(ranks[order]) == 0) | ~(repeats[1:] & repeats[:-1])])
    steps = steps[: len(steps) - jumps] if jumps < len(steps) / 10 and counts.max() < 3 else steps
    return float(1 - steps.mean() / (2 * signal.var(axis=0).mean() + 1e-12))


def single_column_leaks(encoder: Encoder, table: Table, matrix: Array, signal: Array, least: float) -> list[Leak]:
    rows = np.random.default_rng(0).permutation(len(matrix))[:SAMPLE]
    table, signal, sample = table.take(rows), signal[rows], np.asfortranarray(matrix[rows])
    jumps, leaks = len(np.unique(signal, axis=0)) - 1, []
    for encoding in encoder.encodings if signal.any() else []:
        first_slot = sample[:, encoder.slots[encoding.column].start]
        values = encoding.codes(table) if encoding.method == "category" else first_slot
        explained, filled = _explained(values, signal, jumps), table[encoding.column].is_not_null().to_numpy()
        # A column that an export has just gained is blank in the older rows.
        if MIN_FILLED_ROWS <= filled.sum() < len(filled) and signal[filled].var(axis=0).mean() > signal.var() / 2:
            explained = max(explained, _explained(values[filled], signal[filled], jumps))
        if explained >= least:
            leaks.append(Leak([encoding.column], explained))
    return leaks


def formula_leak(encoder: Encoder, matrix: Array, amounts: Array) -> Leak | None:
    """A few columns whose sum, difference, product or ratio is the target. Trees only come near such a formula."""
    rows = np.random.default_rng(0).permutation(len(matrix))[:FORMULA_SAMPLE]
    numeric = [encoding for encoding in encoder.encodings if encoding.method in ("number", "date")]
    values = matrix[rows][:, [encoder.slots[encoding.column].start for encoding in numeric]].astype(np.float64)
    values += [encoding.origin if encoding.method == "number" else 0 for encoding in numeric]
    with np.errstate(all="ignore"):
        scales = [(values, amounts[rows]), (np.log(values), np.log(amounts[rows]))]
    for columns, target in scales if len(numeric) > 1 else []:
        if found := _fewest_terms(columns[np.isfinite(target)], target[np.isfinite(target)]):
            return Leak([numeric[place].column for place in sorted(found[0])], found[1])
    return None


def _fewest_terms(columns: Array, target: Array) -> tuple[list[int], float] | None:
    """Fit all the columns at once, since neither end of a difference looks useful alone, and try the heaviest few."""
    if len(target) < MIN_ROWS or not np.ptp(target):
        return None
    known = np.isfinite(columns)
    means = np.where(known, columns, 0).sum(axis=0) / known.sum(axis=0).clip(1)
    centred = np.where(known, columns - means, 0)
    standard, residual = centred / (centred.std(axis=0) + 1e-12), target - target.mean()
    tried = np.argsort(-abs(residual @ standard))[: min(MAX_FORMULA_COLUMNS, len(target) // 5)]
    gram = standard[:, tried].T @ standard[:, tried] + 1e-6 * len(target) * np.eye(len(tried))
    heaviest = tried[np.argsort(-abs(np.linalg.solve(gram, residual @ standard[:, tried])))]
    for count in range(1, min(MAX_TERMS, len(heaviest)) + 1):
        whole = known[:, heaviest[:count]].all(axis=1)
        if whole.sum() < min(MIN_FILLED_ROWS, len(target)):
            return None
        terms = np.column_stack([standard[whole][:, heaviest[:count]], np.ones(whole.sum())])
        explained = _share_explained(terms @ np.linalg.lstsq(terms, target[whole])[0], target[whole])
        if explained >= LEAK_SHARE_OF_NUMBER:
            return heaviest[:count].tolist(), explained
    return None


def _share_explained(predicted: Array, actual: Array) -> float:
    """R², or less if it rests on a few huge values, which say nothing of the other rows."""
    errors, deviations = abs(predicted - actual), abs(actual - np.median(actual, axis=0))
    usual = deviations <= np.quantile(deviations, 0.95) if actual.ndim == 1 else np.ones(len(actual), bool)
    shares = [
        1 - (errors[rows] ** 2).mean() / variance
        for rows in (slice(None), usual)
        if (variance := actual[rows].var(axis=0).mean()) > 0
    ]
    return float(min(shares, default=0))


def model_leak(answers: Array, truth: Array, shape: str, importance: dict[str, float]) -> Leak | None:
    """Whatever the rule that gives the target away, a model that has found it is nearly perfect on held-out rows."""
    if len(truth) < MIN_ROWS:
        return None
    explained = _share_explained(answers[:, 0], truth[:, 0]) if shape == "number" else _share_explained(answers, truth)
    if explained < {"number": LEAK_SHARE_OF_NUMBER, "classes": LEAK_SHARE_OF_MODEL}.get(shape, LEAK_SHARE):
        return None
    count = int(np.searchsorted(np.cumsum(list(importance.values())), 0.9)) + 1
    return Leak(list(importance)[: min(count, MAX_TERMS)], explained, is_exact=False)


def duplicates_across(summary: Summary) -> list[Words]:
    count, share = summary.duplicates_across, summary.duplicates_across / max(summary.held_out, 1)
    if share < 0.01:
        return []
    return [
        Words(
            f"Possible leak: {count:,} held-out rows ({share:.0%}) repeat a training row, which flatters the scores. "
            "Remove the duplicates, or name a `group` that keeps them together.",
            f"リークの疑い: 検証用の {count:,} 行（{share:.0%}）が学習用の行と同一で、成績が実際より良く見えます。"
            "重複を除くか、`group` でまとめてください。",
        )
    ]
