"""How the gate checks a catalog's data and its index."""

from pathlib import Path

import numpy as np

from modelyard.components.evaluation.data_checks.checks import fewer_than_before, relabelled_share
from modelyard.components.evaluation.data_checks.column_changes import describe_change
from modelyard.components.evaluation.data_checks.profile import ColumnProfile
from modelyard.components.evaluation.data_checks.row_hashes import RowHashes
from modelyard.components.evaluation.data_checks.sample import Column
from modelyard.components.evaluation.gate_policy import GatePolicy, Measures, both_sides
from modelyard.components.evaluation.page import percent
from modelyard.components.features.keys import cell_hashes, content_hashes
from modelyard.components.multimodal import listing, scoring
from modelyard.components.multimodal.index import ITEMS, VECTORS, attribute_column
from modelyard.components.multimodal.model import CatalogModel
from modelyard.components.multimodal.splitting import LEARNED, row_times
from modelyard.model_format import Files, unpacked
from modelyard.tables.table import Array, Table
from modelyard.words import Words

GALLERY_SIZE, DEPTH, MAX_GALLERIES = 20, 5, 10
"""Recall depends on the gallery's size, so every score is taken on galleries of one size."""


class CatalogPolicy(GatePolicy[CatalogModel]):
    error_name = Words("share of searches missed", "検索で見つからない割合")
    skill_name = Words("score above chance", "偶然を上回る成績")
    USUAL_RELABELLED_SHARE = 0.1

    @property
    def learned_rows(self) -> int:
        job = self.model.job
        return len(unpacked(self.model.files[LEARNED])["keys"]) // (1 + bool(job.id) + bool(job.group))

    def data(self, rows: Path) -> Table:
        return both_sides(rows)

    def columns(self, table: Table) -> list[Column]:
        job = self.model.job
        columns = [Column(job.image or "", "text", table[listing.PHOTO].str.head(12).to_numpy())]
        columns += [Column.read(table, name, "text") for name in job.text if table.find(name)]
        columns += [Column.read(table, name, "category") for name in job.attributes if table.find(name)]
        if job.clicks and job.impressions and table.find(job.clicks) and table.find(job.impressions):
            clicks, impressions = listing.click_counts(job, table)
            rates = np.divide(clicks, impressions, out=np.full(len(table), np.nan), where=impressions > 0)
            columns.append(Column(f"{job.clicks} / {job.impressions}", "number", rates))
        return columns

    @property
    def label_columns(self) -> list[str]:
        return [*self.model.job.text[:1], *self.model.job.attributes]

    def row_hashes(self, table: Table) -> RowHashes:
        written = [name for name in self.label_columns if table.find(name)]
        return RowHashes(cell_hashes(table, listing.PHOTO, "id"), content_hashes(table, dict.fromkeys(written, "text")))

    def times(self, table: Table) -> Array | None:
        return row_times(self.model.job, table)[0] if self.model.job.time else None

    def predictions(self, table: Table) -> list[Column]:
        model, seen = self.model, self.model.see(table, keep=True)
        columns = [Column("caption", "text", np.array(model.captioner(seen.looks, seen.chances), object))]
        return [*columns, Column("click_rate", "number", model.clicks(seen.looks))] if model.clicks else columns

    def measures(self, table: Table) -> Measures:
        """Only held-out rows still have their photos, which a champion with another encoder needs."""
        held_out, places = np.flatnonzero(table[listing.THUMBNAIL].is_not_null()), np.full(len(table), np.nan)
        count = min(MAX_GALLERIES, len(held_out) // GALLERY_SIZE)
        for rows in held_out[: count * GALLERY_SIZE].reshape(count, GALLERY_SIZE):
            places[rows] = scoring.ranks(self.model, self.model.job, table.take(rows))
        is_missed, by_chance = places > DEPTH, 1 - DEPTH / GALLERY_SIZE
        return Measures(
            error=lambda rows: float(is_missed[rows].mean()),
            naive_error=lambda _: by_chance,
            skill=lambda rows: 1 - float(is_missed[rows].mean()) / by_chance,
            rows=np.flatnonzero(~np.isnan(places)),
            parts=self._attribute_skills(table.take(held_out)) if count else {},
        )

    def _attribute_skills(self, table: Table) -> dict[str, tuple[float, float]]:
        """How far each attribute's accuracy lies above that of its commonest value, as a share of the way to 1."""
        attributes, chances = self.model.reader.attributes, self.model.see(table, keep=True).chances
        values, skills = attributes.numbered(listing.attribute_columns(self.model.job, table), len(table)), {}
        for owner, name in enumerate(attributes.names):
            is_known = values[:, owner] >= 0
            truth = values[is_known, owner]
            if len(truth) >= GALLERY_SIZE and (base := np.bincount(truth).max() / len(truth)) < 0.9:
                predicted = np.where(np.array(attributes.owners) == owner, chances[is_known], -1).argmax(axis=1)
                accuracy = (predicted == truth).mean()
                skills[repr(name)] = ((accuracy - base) / (1 - base), 0.5 / len(truth) ** 0.5 / (1 - base))
        return skills

    @property
    def weights(self) -> Files:
        return {name: content for name, content in super().weights.items() if name not in (ITEMS, VECTORS)}

    def index_changes(self, champion: CatalogModel) -> list[Words]:
        """The champion's own index is the profile that this one is checked against."""
        new, old = self.model.unedited_index, champion.unedited_index
        products = Words("products in the index", "索引の商品")
        changes = [fewer_than_before(products, len(new.rows_by_key), len(old.rows_by_key))]
        new_items, old_items = Table.of(new.items), Table.of(old.items)
        names = {"photo": "photo", "text": "text"} | {attribute_column(name): name for name in champion.job.attributes}
        for column, name in names.items():
            if new_items.find(column):
                now, before = (Column.read(items, column, "text") for items in (new_items, old_items))
                change = describe_change(ColumnProfile.of(before, [np.arange(len(old))], None), [now], follow_on=True)
                if change:
                    changes.append(Words(f"in the index, {name!r} {change.en}", f"索引の「{name}」{change.ja}"))
        added = new_items.take(~new.items["key"].is_in(old.items["key"].implode()).to_numpy())
        photos = ColumnProfile.of(Column.read(old_items, "photo", "text"), [np.arange(len(old))], None)
        if describe_change(photos, [Column.read(added, "photo", "text")], follow_on=True):
            changes.append(Words("many of the new products have the same photo", "新しい商品の多くが同じ写真です"))
        if self.model.job.id and champion.job.id:
            changes.append(_photos_moved(new_items, old_items))
        return list(filter(None, changes))


def _photos_moved(items: Table, champion_items: Table) -> Words | None:
    new, old = (
        RowHashes(*(cell_hashes(one, name, "id") for name in ("photo", "key"))) for one in (items, champion_items)
    )
    share = relabelled_share(new.match(RowHashes.from_bytes(old.to_bytes())))
    if share is None:
        return None
    return Words(
        f"in the index, {percent(share)} of the photos now belong to other ids",
        f"索引の写真の {percent(share)} が別の ID に移っています",
    )


POLICY = CatalogPolicy
