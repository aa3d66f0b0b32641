"""Hashes of a version's rows and of their labels, which show what the next export added and what it rewrote.

Someone who knew a whole row could find its label from them, so they stay in the registry and out of the saved model.
"""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from modelyard.components.features.hashing import mixed
from modelyard.model_format import packed, unpacked
from modelyard.tables.table import Array


class RowMatch(NamedTuple):
    is_known: Array
    """For each new row, whether the earlier data had it."""
    compared: int
    """How many rows occur exactly once in both, so that their labels can be compared."""
    relabelled: int


class RowHashes(NamedTuple):
    rows: Array
    """Of each row's key and inputs. A customer whose inputs have moved on is a new row, and may have a new label."""
    labels: Array

    def to_bytes(self) -> bytes:
        return packed({"rows": self.rows, "labels": self._label_checks()})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**unpacked(content))

    def _label_checks(self) -> Array:
        return mixed(self.rows + self.labels).astype(np.uint16)

    def match(self, stored: "RowHashes") -> RowMatch:
        """`stored` comes from `from_bytes`."""
        old = pl.DataFrame({"row": stored.rows, "old": stored.labels})
        new = pl.DataFrame({"row": self.rows, "new": self._label_checks()})
        pairs = new.unique("row", keep="none").join(old.unique("row", keep="none"), "row")
        is_known = new["row"].is_in(old["row"].implode()).to_numpy()
        return RowMatch(is_known, len(pairs), int((pairs["old"] != pairs["new"]).sum()))
