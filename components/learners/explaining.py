"""What a model's answers rest on, found by changing one column at a time. It works for any blend of members."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from modelyard.components.features.encoder import Encoder
from modelyard.tables import cells
from modelyard.tables.columns import mapped
from modelyard.tables.table import Array, Table

Predict = Callable[[Array], Array]
SHUFFLED_ROWS = 3000
REASONS = 3
LONGEST_VALUE = 40


def importance(predict: Predict, encoder: Encoder, matrix: Array) -> dict[str, float]:
    """Each column's share of how far the answers move when columns are shuffled, the largest first."""
    random = np.random.default_rng(0)
    count = max(40, min(SHUFFLED_ROWS // len(encoder.slots), 500))
    rows, donors = (matrix[random.integers(len(matrix), size=count)] for _ in range(2))
    shuffled = np.tile(rows, (len(encoder.slots) + 1, 1, 1))
    for copy, slots in zip(shuffled[1:], encoder.slots.values(), strict=True):
        copy[:, slots] = donors[:, slots]
    answers = predict(shuffled.reshape(-1, matrix.shape[1])).reshape(len(shuffled), -1)
    moves = abs(answers[1:] - answers[0]).mean(axis=1)
    shares = zip(encoder.slots, (moves / (moves.sum() or 1)).round(6).tolist(), strict=True)
    return dict(sorted(shares, key=lambda pair: -pair[1]))


def _shown(cell: object) -> str | None:
    return cells.label(float(f"{cell:.7g}") if isinstance(cell, float) and not cell.is_integer() else cell)


def reasons(headline: Predict, encoder: Encoder, table: Table, matrix: Array) -> dict[str, Array]:
    """Each row's top reasons, such as "age = 61 (+0.42)": how far the headline is from that with typical values."""

    def instead(slots: slice, value: tuple[float, ...]) -> Array:
        changed = matrix.copy()
        changed[:, slots] = value
        return headline(changed)

    own, effects = headline(matrix), []
    for encoding in encoder.encodings:
        typical = Counter(map(tuple, encoding.typical))
        others = [instead(encoder.slots[encoding.column], value) for value in typical]
        effects.append(own - np.average(others, axis=0, weights=list(typical.values())))
    by_row = np.column_stack(effects)
    top = np.argsort(-abs(by_row), axis=1, kind="stable")[:, :REASONS]
    names = list(encoder.slots)
    values = {position: mapped(table[names[position]], _shown) for position in np.unique(top).tolist()}

    def reason(row: int, rank: int) -> str | None:
        if rank >= len(names) or abs(effect := by_row[row, position := top[row, rank]]) <= 1e-6 * abs(own[row]):
            return None
        value = (values[position][row] or "empty")[:LONGEST_VALUE]
        return f"{names[position]} = {value} ({effect:{'+,.0f' if abs(effect) >= 100 else '+.3g'}})"

    return {
        f"reason_{rank + 1}": np.array([reason(row, rank) for row in range(len(matrix))], object)
        for rank in range(REASONS)
    }
