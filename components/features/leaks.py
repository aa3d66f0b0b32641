"""Warn of the two ways in which a model looks better in its report than it will be in use."""

import numpy as np

from modelyard.components.features.encoder import Encoder
from modelyard.components.features.rows import Summary
from modelyard.tables.table import Array
from modelyard.words import Words

GIVES_AWAY = 0.97
SAMPLE = 20_000


def giveaway_columns(encoder: Encoder, matrix: Array, signal: Array) -> list[Words]:
    """Columns that alone settle the target: sorted by such a column, neighbouring rows have the same one."""
    rows = np.random.default_rng(0).permutation(len(matrix))[:SAMPLE]
    matrix, signal = matrix[rows], signal[rows]
    warnings = []
    for encoding in encoder.encodings:
        block = matrix[:, encoder.slots[encoding.column]]
        value = block @ np.arange(1, block.shape[1] + 1) if encoding.method == "category" else block[:, 0]
        steps = np.diff(signal[np.argsort(value, kind="stable")], axis=0)
        explained = 1 - (steps**2).mean() / (2 * signal.var(axis=0).mean() + 1e-12)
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
