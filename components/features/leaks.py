"""Warn of the two ways in which a model looks better in its report than it will be in use."""

import numpy as np

from modelyard.components.features.encoder import Encoder
from modelyard.components.features.rows import Summary
from modelyard.tables.table import Array, Table
from modelyard.words import Words

GIVES_AWAY = 0.97
SAMPLE = 20_000


def _explained(values: Array, signal: Array, jumps: int) -> float:
    """Sorted by a column that settles the target, neighbouring rows have the same target."""
    _, ranks, counts = np.unique(values, return_inverse=True, return_counts=True)
    order = np.argsort(ranks.astype(np.uint16), kind="stable")  # So narrow, they are sorted by radix.
    steps, repeats = (np.diff(signal[order], axis=0) ** 2).mean(axis=1), counts[ranks[order]] > 1
    # The target may well jump from one repeated value to the next, and it must jump once between its own classes.
    steps = np.sort(steps[(np.diff(ranks[order]) == 0) | ~(repeats[1:] & repeats[:-1])])
    steps = steps[: len(steps) - jumps] if jumps < len(steps) / 10 and counts.max() < 3 else steps
    return float(1 - steps.mean() / (2 * signal.var(axis=0).mean() + 1e-12))


def giveaway_columns(encoder: Encoder, table: Table, matrix: Array, signal: Array) -> list[Words]:
    rows = np.random.default_rng(0).permutation(len(matrix))[:SAMPLE]
    table, signal, sample = table.take(rows), signal[rows], np.asfortranarray(matrix[rows])
    jumps = len(np.unique(signal, axis=0)) - 1
    warnings = []
    for encoding in encoder.encodings:
        first_slot = sample[:, encoder.slots[encoding.column].start]
        explained = _explained(encoding.codes(table) if encoding.method == "category" else first_slot, signal, jumps)
        if explained >= GIVES_AWAY and signal.any():
            name = encoding.column
            warnings.append(
                Words(
                    f"Possible leak: {name!r} alone explains {explained:.0%} of the target. "
                    "If it is not known when you predict, put it under `ignore`.",
                    f"リークの疑い: 「{name}」だけで目的変数の {explained:.0%} を説明できます。"
                    "予測の時点で分からない列であれば `ignore` に指定してください。",
                )
            )
    return warnings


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
