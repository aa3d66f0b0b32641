"""A photo's click rate, from its looks."""

import numpy as np
from pydantic import BaseModel

from modelyard.components.learners.ensemble import sigmoid
from modelyard.tables.table import Array
from modelyard.words import Words

CLICKS = "clicks.json"


class ClickModel(BaseModel):
    base_rate: float
    tested: int
    """Products, each predicted by a model that never saw it."""
    correlation: float
    weights: list[float] = []
    """Empty when the photos do not explain clicks."""
    shift: float = 0

    @property
    def has_signal(self) -> bool:
        return bool(self.weights)

    def __call__(self, looks: Array) -> Array:
        if not self.has_signal:
            return np.full(len(looks), self.base_rate)
        return sigmoid(looks @ np.array(self.weights) + self.shift)

    @property
    def said(self) -> Words:
        correlation, tested, base_rate = f"{self.correlation:.2f}", f"{self.tested:,}", f"{self.base_rate:.2%}"
        figures = f"correlation {correlation} over {tested} products, each held out in turn"
        japanese = f"順に検証用とした {tested} 商品での相関は {correlation}"
        if self.has_signal:
            return Words(f"Photos explain clicks ({figures}).", f"写真からクリック率を予測できます（{japanese}）。")
        return Words(
            f"No signal: photos do not explain clicks ({figures}). Every photo gets the base rate, {base_rate}.",
            f"写真からクリック率は予測できません（{japanese}）。"
            f"すべての写真に全体のクリック率 {base_rate} を返します。",
        )
