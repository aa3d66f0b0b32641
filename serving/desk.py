"""What the review page shows: a file's records under one version and its edits."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import polars as pl
from scipy.special import betaincinv

from modelyard.components.features.hashing import mixed
from modelyard.components.linker.decisions import cells_of
from modelyard.components.linker.edited_links import Linked, edited_rules
from modelyard.components.linker.history import as_records
from modelyard.components.linker.model import LinkerModel
from modelyard.components.linker.ranking import SHOWN
from modelyard.components.linker.records import hashed
from modelyard.components.linker.rule_check import altered_links
from modelyard.components.linker.titles import plain
from modelyard.edits import Edit
from modelyard.serving.follower import Served
from modelyard.storage import digest
from modelyard.tables.table import Array, Table

AUDIT_SHARE, FEWEST_AUDITS, MOST_AUDITS, AUDIT_EVERY = 0.02, 20, 200, 5
QUEUED, SHOWN_RECORDS, FOUND, SHOWN_EXAMPLES = 30, 5, 8, 3

Shown = dict[str, Any]


class Unedited:
    """All that takes long, and that no edit changes."""

    def __init__(self, model: LinkerModel, table: Table) -> None:
        self.model, self.table, self.linked = model, table, model.unedited_link(table)
        self.cells = cells_of(model.job, table)
        self.digest = digest(str(self.cells))
        self.texts = pl.Series(
            [plain(f"{row[model.job.text[0]]} {row.get(model.job.id or '', '')}") for row in self.cells],
            dtype=pl.String,
        )
        automatic = np.flatnonzero(self.linked.decision == "auto")
        # By a hash of the record, so that the sample is random and yet the same after a restart.
        order = np.argsort(mixed(hashed(str(self.cells[row]) for row in automatic)), kind="stable")
        self.audited = automatic[order[: int(np.clip(AUDIT_SHARE * len(automatic), FEWEST_AUDITS, MOST_AUDITS))]]
        self.examples = [[plain(title) for title in titles] for titles in model.examples]

    @cached_property
    def past(self) -> tuple[pl.DataFrame, Array]:
        """The masters' past titles, as records."""
        pairs = [(title, number) for number, titles in enumerate(self.model.examples) for title in titles]
        titles, masters = [title for title, _ in pairs], [number for _, number in pairs]
        return as_records(self.model.job, titles, masters), np.array(self.model.masters.keys, object)[masters]


class Desk:
    def __init__(self, served: Served, unedited: Unedited) -> None:
        self.served, self.model, self.unedited = served, cast(LinkerModel, served.model), unedited
        self.replay = self.model.replay
        self.linked: Linked = self.replay.over(unedited.table, unedited.linked)

    @cached_property
    def _decided_titles(self) -> dict[int, list[str]]:
        titles: dict[int, list[str]] = {}
        for master, title in zip(
            self.replay.decided.tolist(), self.replay.decisions.table[self.model.job.text[0]], strict=False
        ):
            titles.setdefault(master, []).insert(0, title or "")
        return titles

    def master(self, position: int) -> Shown:
        past = self.model.examples[position] if position < len(self.model.examples) else []
        examples = list(dict.fromkeys([*self._decided_titles.get(position, []), *past]))[:SHOWN_EXAMPLES]
        name = self.model.masters.names[position] or next(iter(examples), "")
        return {"id": self.model.masters.keys[position], "name": name, "examples": examples}

    def item(self, rows: list[int], is_audit: bool = False) -> Shown:
        first, linked = rows[0], self.linked
        chances = dict(zip(linked.candidates[first].tolist(), linked.confidences[first].tolist(), strict=True))
        # The master that a rule gave comes first, since that is what Enter confirms.
        shown = [position for position in dict.fromkeys([int(linked.master[first]), *chances]) if position >= 0]
        return {
            "rows": rows,
            "audit": is_audit,
            "decision": linked.decision[first],
            "linked": self.master(int(linked.master[first])) if linked.master[first] >= 0 else None,
            "title": linked.records["title"][first],
            "records": [self.unedited.cells[row] for row in rows[:SHOWN_RECORDS]],
            "candidates": [self.master(position) | {"confidence": chances.get(position)} for position in shown[:SHOWN]],
        }

    def queue(self, skipped: set[int]) -> Shown:
        """Records with the same title and suggestion go together, and the largest groups come first."""
        linked, rows = self.linked, pl.col("row")
        waiting = (
            linked.records.select("title", "season")
            .with_row_index("row")
            .with_columns(first=np.where(linked.decision == "suggest", linked.candidates[:, 0], -1))
        )
        waiting = waiting.filter(np.isin(linked.decision, ["suggest", "new", "unsure"]))
        alone = pl.when(pl.col("title") == "").then(rows).alias("alone")
        groups = (
            waiting.filter(~rows.is_in(list(skipped)))
            .group_by("title", "season", "first", alone, maintain_order=True)
            .agg(rows)
        )
        items = [
            self.item(group)
            for group in groups.sort(rows.list.len(), descending=True, maintain_order=True)["row"][:QUEUED].to_list()
        ]
        audits = [row for row in self.unedited.audited.tolist() if linked.decision[row] != "person"]
        next_audits = [self.item([row], is_audit=True) for row in audits if row not in skipped][:QUEUED]
        counts = {
            "waiting": len(waiting),
            "audits_waiting": len(audits),
            "decided": int((linked.decision == "person").sum()),
        }
        return {
            "items": items,
            "audits": next_audits,
            **counts,
            "precision": self._precision(),
            "version": self.served.version,
        }

    def _precision(self) -> Shown | None:
        """Of this version's audited links, with a 95% Clopper-Pearson interval. A later decision on one counts."""
        decisions = self.replay.decisions
        audits = [
            n
            for n, edit in enumerate(decisions.edits)
            if edit.action == "audit" and edit.version == self.served.version
        ]
        if not audits:
            return None
        latest = dict(zip(decisions.on(decisions.table.take(np.array(audits))).tolist(), audits, strict=True))
        said = self.replay.survivor[self.model.positions(decisions.edits[audit].said for audit in latest.values())]
        right, count = int((said == self.replay.decided[list(latest)]).sum()), len(latest)
        low = betaincinv(right, count - right + 1, 0.025) if right else 0
        high = betaincinv(right + 1, count - right, 0.975) if right < count else 1
        return {
            "right": right,
            "count": count,
            "low": float(low),
            "high": float(high),
            "promised": self.model.job.precision,
        }

    def find_masters(self, query: str) -> list[Shown]:
        masters, past, wanted = self.model.masters, self.unedited.examples, plain(query)
        names = pl.Series(masters.names, dtype=pl.String).str.normalize("NFKC").str.to_lowercase()
        keys = pl.Series(masters.keys, dtype=pl.String).str.to_lowercase()
        others = pl.Series([" ".join(titles) for titles in past] + [""] * (len(keys) - len(past)), dtype=pl.String)
        frame = pl.DataFrame({"name": names, "key": keys, "all": names + " " + keys + " " + others}).with_row_index()
        is_live = self.replay.survivor[:-1] == np.arange(len(keys))
        found = frame.filter(is_live, *(pl.col("all").str.contains(word, literal=True) for word in wanted.split()))
        order = [pl.col("key") != wanted, ~pl.col("name").str.starts_with(wanted), pl.col("name").str.len_chars()]
        return [self.master(position) for position in found.sort(order, maintain_order=True)["index"][:FOUND]]

    def find_records(self, query: str) -> list[Shown]:
        texts = self.unedited.texts.rename("text").to_frame().with_row_index()
        found = texts.filter(True, *(pl.col("text").str.contains(word, literal=True) for word in plain(query).split()))
        return [self.item([row]) for row in found["index"][: 3 * FOUND]]

    def decisions(self, rows: list[int], master: str | None) -> list[Edit]:
        """A sampled automatic link counts as audited however it was reached, or corrections would flatter the audit."""
        edits, audited, before = [], set(self.unedited.audited.tolist()), self.unedited.linked.master
        for row in rows:
            edit = Edit(action="link", master=master, record=self.unedited.cells[row])
            audit = {"action": "audit", "said": self.model.masters.keys[before[row]], "version": self.served.version}
            edits.append(edit.model_copy(update=audit) if row in audited else edit)
        return edits

    def effect_of(self, rule: Edit) -> Shown:
        """What the rule would do to this file's links, and to the past titles that the model keeps."""
        job, keys = self.model.job, np.array([*self.model.masters.keys, None], object)
        rules, merged = edited_rules(job, [rule]), dict(zip(keys, keys[self.replay.survivor], strict=True))
        altered: list[tuple[str, int]] = []
        for records, links in ((self.linked.records, keys[self.linked.master]), self.unedited.past):
            found = altered_links(records, links, [], rules, merged)
            altered += zip(
                records["title"].gather(found["position"]), self.model.positions(found["linked"]).tolist(), strict=True
            )
        unlinked = np.array([None, "(waiting)"], object)[(self.linked.master < 0).astype(int)]
        settles = len(altered_links(self.linked.records, unlinked, [], rules, {}))
        shown = [
            {"title": title, "master": self.master(position)}
            for title, position in list(dict.fromkeys(altered))[:FOUND]
        ]
        return {"settles": settles, "alters": len(altered), "altered": shown}
