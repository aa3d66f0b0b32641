"""The figures of a linker's report, from its answers on held-out records that a person or a rule had linked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from modelyard.components.linker.edited_links import Linked
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.records import category_columns
from modelyard.components.linker.rules import conflicts
from modelyard.tables.table import Array

LEVELS = (0.8, 0.9, 0.95, 0.99, 0.999)
SHOWN = 10


class Links(NamedTuple):
    """Of some records: the share that is linked, and the share of those links that is right."""

    coverage: float
    precision: float | None


def _mean(marks: Array) -> float | None:
    return float(marks.mean()) if len(marks) else None


def _links(made: Array, right: Array) -> Links:
    return Links(_mean(made) or 0, _mean(right[made]))


@dataclass(frozen=True)
class Figures:
    model: LinkerModel
    linked: Linked
    truth: Array
    """Each record's master by position; negative, and its own, for each that the model does not know."""
    sources: Array

    @cached_property
    def checked(self) -> Array:
        return np.asarray(self.sources != "auto")

    @cached_property
    def missed(self) -> Array:
        return np.asarray(self.checked & (self.linked.decision != "rule"))

    @cached_property
    def is_new(self) -> Array:
        return np.asarray((self.truth < 0) | (self.model.index.facts["records"][self.truth.clip(0)] == 0))

    def automatic(self, among: Array) -> Links:
        return _links(self.linked.master[among] >= 0, (self.linked.master == self.truth)[among])

    def by_confidence(self, among: Array, gru_alone: bool) -> tuple[float | None, list[Links]]:
        """Top-1 accuracy on known masters, and the links at each level. The whole includes its rules."""
        linked, ruled = self.linked, self.linked.decision == "rule"
        said = linked.gru_master if gru_alone else np.where(ruled, linked.master, linked.candidates[:, 0])
        confidence = linked.gru_chance if gru_alone else np.where(ruled, 1, linked.confidences[:, 0])
        right = said == self.truth
        return _mean(right[among & ~self.is_new]), [
            _links(confidence[among] >= level, right[among]) for level in LEVELS
        ]

    @property
    def decisions(self) -> dict[str, float]:
        return {
            name: float((self.linked.decision == name).mean()) for name in ("rule", "auto", "suggest", "new", "unsure")
        }

    @property
    def work_saved(self) -> float:
        """Of the records that rules leave to operators, the share that is linked automatically."""
        return _mean(self.linked.decision[self.linked.decision != "rule"] == "auto") or 0

    @property
    def weeks(self) -> list[tuple[str, int, float | None, float | None, Links]]:
        start = self.linked.records["start"].to_numpy()
        mondays = (start // 86400 + 3) // 7 * 7 - 3
        rows = []
        for monday in np.unique(mondays[self.missed & ~np.isnan(mondays)])[-26:]:
            among = self.missed & (mondays == monday)
            whole, gru = (self.by_confidence(among, gru_alone)[0] for gru_alone in (False, True))
            rows.append((str(np.datetime64(int(monday), "D")), int(among.sum()), whole, gru, self.automatic(among)))
        return rows

    @property
    def rules(self) -> list[tuple[int, str, int, int, float | None]]:
        """Each rule's row, master, matches, checked matches and precision. A rule's own links cannot check it."""
        rows = []
        for rule in self.model.masters.rules:
            matched = self.linked.matches.rows_by_rule.get(rule.row, np.empty(0, int))
            checked, [master] = matched[self.sources[matched] == "person"], self.model.positions([rule.master])
            rows.append((rule.row, self.name(master), len(matched), len(checked), _mean(self.truth[checked] == master)))
        return sorted(rows, key=lambda row: 2 if row[-1] is None else row[-1])

    @property
    def conflicts(self) -> list[tuple[int, int, int]]:
        return conflicts(self.model.masters.rules, self.linked.matches)

    @property
    def new_masters(self) -> dict[str, Any]:
        new, called_new = self.missed & self.is_new, self.missed & (self.linked.decision == "new")
        return {
            "records": int(new.sum()),
            "recall": _mean(called_new[new]),
            "precision": _mean(new[called_new]),
            "linked": _mean(self.linked.master[new] >= 0),
        }

    def name(self, master: int) -> str:
        masters = self.model.masters
        return f"{masters.names[master]} ({masters.keys[master]})" if master >= 0 else ""

    @property
    def confused(self) -> list[tuple[str, str, int, int]]:
        """The actual master, the first candidate, the records, and how many of those were linked."""
        first = self.linked.candidates[:, 0]
        pairs = pl.DataFrame({"truth": self.truth, "said": first, "auto": self.linked.decision == "auto"})
        wrong = pairs.filter(self.missed & ~self.is_new & (first >= 0) & (first != self.truth))
        counted = (
            wrong.group_by("truth", "said")
            .agg(pl.len(), pl.col("auto").sum())
            .sort("len", "truth", "said", descending=True)
        )
        return [
            (self.name(truth), self.name(said), records, linked)
            for truth, said, records, linked in counted.head(SHOWN).iter_rows()
        ]

    def labelled_differently(self, history: pl.DataFrame) -> list[tuple[str, int, list[str]]]:
        """Past records with the same title, episode, summary and categories, but different masters."""
        alike = history.filter(pl.col("title") != "").group_by(
            "title", "episode", "summary", *category_columns(history)
        )
        split = alike.agg(pl.len(), pl.col("master").unique().sort()).filter(pl.col("master").list.len() > 1)
        top = split.sort("len", "title", descending=True).unique("title", keep="first", maintain_order=True).head(SHOWN)
        return [
            (title, count, list(map(self.name, masters[:4])))
            for title, count, masters in top["title", "len", "master"].iter_rows()
        ]

    @property
    def metrics(self) -> dict[str, float | None]:
        automatic = self.automatic(self.missed)
        return {
            "top1": self.by_confidence(self.checked, gru_alone=False)[0],
            "gru_top1": self.by_confidence(self.checked, gru_alone=True)[0],
            "auto_coverage": self.work_saved,
            "auto_precision": automatic.precision,
            "work_saved": self.work_saved,
            "cut_off": self.model.promise.cut_off,
            "new_master_recall": self.new_masters["recall"],
            "held_out_rows": len(self.truth),
            "checked_rows": int(self.checked.sum()),
        }
