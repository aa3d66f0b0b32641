"""A trained catalog model."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import polars as pl
from PIL import Image

from modelyard.components.multimodal import listing, photos, scoring
from modelyard.components.multimodal.attribute_reader import OWN_WORDS, Reader
from modelyard.components.multimodal.captions import Captioner
from modelyard.components.multimodal.clicks import CLICKS, ClickModel
from modelyard.components.multimodal.edited_index import additions, edited
from modelyard.components.multimodal.embedding import Embedder
from modelyard.components.multimodal.index import Index, attribute_column
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.listing import PHOTO, THUMBNAIL
from modelyard.components.multimodal.queries import read_queries
from modelyard.components.multimodal.search import Example, Filters, Searcher
from modelyard.components.multimodal.spaces import JOINT, LOOKS, Projection, load_space
from modelyard.components.multimodal.splitting import LEARNED, LearnedProducts
from modelyard.edits import EDITS, Action, Edit, as_json, edits_in, in_force
from modelyard.errors import UserError
from modelyard.extras import require
from modelyard.model import Answers, Frame, Loss, Model
from modelyard.model_format import Files
from modelyard.tables.columns import labels
from modelyard.tables.table import Array, Table, is_pandas

MOST_RESULTS = 10_000
CHUNK_PHOTOS = 4096
TOLERATED_IN_PREDICTION = 2


class Seen(NamedTuple):
    """What the model makes of some photos."""

    raw: Array
    looks: Array
    chances: Array


class CatalogModel(Model):
    job: CatalogJob
    must_beat_naive = gains_from_merging = False
    takes_edits = True
    most_served_rows = 128

    def __init__(self, job: CatalogJob, files: Files) -> None:
        require("catalog")
        super().__init__(job, files)
        self.embedder, self.looks = Embedder(job), Projection(files[LOOKS])
        self.space, self.reader = load_space(files, self.embedder), Reader(files, json.loads(files[OWN_WORDS]))
        self.clicks = ClickModel.model_validate_json(files[CLICKS]) if CLICKS in files else None
        self.naive_name = "the untrained encoder" if JOINT in files else "a random order"

    @cached_property
    def captioner(self) -> Captioner:
        return Captioner(self.files, self.reader.attributes)

    @cached_property
    def unedited_index(self) -> Index:
        return Index.from_files(self.files)

    @cached_property
    def index(self) -> Index:
        edits = edits_in(self.files)
        return edited(self.job, self.unedited_index, edits, self._index_of_added) if edits else self.unedited_index

    def _index_of_added(self, listed: Table) -> Index:
        """Their features are kept in memory, so that the next edit embeds only its own photos."""
        raw = self.see(listed, keep=not self.is_served).raw
        self.embedder.known |= zip(listed[PHOTO], raw.astype(np.float16), strict=True)
        return self.index_of(listed)

    def with_edits(self, edits: Sequence[Edit]) -> Self:
        if not edits and EDITS not in self.files:
            return self
        model = type(self)(self.job, self.files | {EDITS: as_json(in_force(edits))})
        model.embedder.known = self.embedder.known
        model.unedited_index, model.captioner = self.unedited_index, self.captioner
        return model

    def edits_from(self, table: Table, action: Action | None) -> list[Edit]:
        job = self.job if self.job.id or not table.find("id") else self.job.replacing(id="id")
        if not job.id and table[self.columns[0]].dtype != pl.String:
            raise UserError(table.source, "These products have no ids.", "Add a column called `id`.")
        ids = listing.ids(job, table)
        if action == "remove":
            for row, key in enumerate(labels(ids)):
                if key not in self.index.rows_by_key:
                    raise table.cell_error(ids.name, row, f"The index has no item {key!r}.", "Check the id.")
            return [Edit(action="remove", item=key) for key in dict.fromkeys(labels(ids))]
        listed = self.listed(table.with_columns(ids.alias(listing.ID)), self.columns[0])
        listing.report_skipped(listed.skipped, len(table), table.source)
        return additions(self.job, listed.table)

    def check_edits(self) -> None:
        self.index  # noqa: B018 (Building it replays them.)

    @property
    def columns(self) -> list[str]:
        return [self.job.image or ""]

    @cached_property
    def column_types(self) -> dict[str, str]:
        return {self.columns[0]: "image"}

    def example_row(self) -> dict[str, Any]:
        return {self.columns[0]: base64.b64encode(photos.thumbnail(Image.new("RGB", (1, 160), "red"))).decode()}

    def warm_up(self) -> None:
        super().warm_up()
        self.search(pl.DataFrame({"text": ["red"]}), k=1)

    def see(self, listed: Table, keep: bool = False) -> Seen:
        """`listed` is as `listing.list_photos` gives it."""
        sources = listing.listed_sources(listed) if listing.CONTENT in listed.frame.columns else []
        raw = self.embedder.photos(listed[PHOTO].to_list(), sources, keep).reshape(-1, len(self.looks.mean))
        looks = self.looks(raw)
        return Seen(raw, looks, self.reader.chances(raw, looks))

    def listed(self, table: Table, column: str) -> listing.Listing:
        if PHOTO in table.frame.columns and not self.is_served:  # A step has listed it already.
            return listing.Listing(table, np.ones(len(table), bool), np.empty(0), [])
        sources = photos.sent(table, column) if self.is_served else photos.sources(table, column)
        listed = listing.list_photos(self.job.replacing(image=column), table, sources)
        if self.is_served and listed.skipped:
            raise listed.skipped[0]
        return listed

    def answer(self, batches: Iterable[Table], explain: bool) -> Iterator[tuple[Table, Answers]]:
        if explain:
            raise UserError("explain", "A catalog model gives no reasons.", "Leave it out.")
        skipped, rows = list[UserError](), 0
        for table in batches:
            listed = self.listed(table, self.columns[0])
            seen, skipped, rows = self.see(listed.table), skipped + listed.skipped, rows + len(table)
            answers = {"caption": np.full(len(table), None, object)}
            answers["caption"][listed.kept] = self.captioner(seen.looks, seen.chances)
            if self.clicks:
                answers["click_rate"] = np.full(len(table), np.nan)
                answers["click_rate"][listed.kept] = self.clicks(seen.looks)
            yield table, answers
        listing.report_skipped(skipped, rows, table.source, TOLERATED_IN_PREDICTION)

    def index_of(self, listed: Table) -> Index:
        chunks = np.array_split(np.arange(len(listed)), 1 + len(listed) // CHUNK_PHOTOS)
        return Index.joined([self._indexed(listed.take(rows)) for rows in chunks])

    def _indexed(self, listed: Table) -> Index:
        raw, looks, chances = self.see(listed)
        stated = listing.attribute_columns(self.job, listed)
        values = self.reader.attributes.with_stated(chances, stated)
        unknown = [None] * len(listed)
        columns = {
            "key": labels(listed[listing.ID]),
            "photo": listed[PHOTO],
            "text": listing.texts(listed, self.job.text),
            "caption": self.captioner(looks, chances),
        } | {attribute_column(name): values.get(name, unknown) for name in self.job.attributes}
        items = pl.DataFrame(columns, dict.fromkeys(columns, pl.String)).with_columns(
            id=listed[listing.ID],
            click_rate=pl.Series(self.clicks(looks) if self.clicks else unknown, dtype=pl.Float64),
            thumbnail=listed[THUMBNAIL],
        )
        # Rounded as they are saved, so that a loaded index equals a fresh one.
        return Index(items, self.space.photos(raw, looks).astype(np.float16), chances.astype(np.float16).T)

    def search(self, queries: Frame, k: int = 10, where: Filters | None = None, details: bool = False) -> Frame:
        """The `k` best products for each row of `queries`, which has any of text, image, item, add and remove.

        `where` keeps products by their attributes, as in `{"colour": ["Red", "Pink"]}`. `details` adds each result's
        caption, its own text, its attributes and its photo's digest.
        """
        found = self.results(Table.of(queries, "the queries"), k, where or {}, details)
        return cast(Frame, found.to_pandas() if is_pandas(queries) else found)

    def results(self, table: Table, k: int, where: Filters, details: bool) -> pl.DataFrame:
        if not isinstance(k, int | np.integer) or not 1 <= k <= MOST_RESULTS:
            raise UserError("k", f"There cannot be {k!r} results a query.", f"Ask for 1 to {MOST_RESULTS:,}.")
        index = self.index
        searcher = Searcher(index, self.space, self.reader)
        queries = read_queries(table, searcher, self._examples(table))
        excluded = searcher.excluded_by(where, self.job.attributes)
        meanings = searcher.meanings(queries)
        best = [searcher.best(query, meanings, int(k), excluded) for query in queries]
        rows, scores = (np.concatenate([[], *(found[n] for found in best)]) for n in range(2))
        counts, shown = [len(found[0]) for found in best], index.items[rows.astype(np.int64)]
        ranks = np.array([rank + 1 for count in counts for rank in range(count)], np.int64)
        found = pl.DataFrame(
            {"query": np.repeat(np.arange(len(best)), counts), "rank": ranks, "id": shown["id"], "score": scores}
        )
        return found.hstack(shown.drop("id", "key", "thumbnail")) if details else found

    def _examples(self, table: Table) -> dict[int, Example]:
        if not table.find("image"):
            return {}
        rows = np.flatnonzero(
            [bool(cell.strip() if isinstance(cell, str) else cell) for cell in table["image"].to_list()]
        )
        if not len(rows):
            return {}
        listed = self.listed(table.take(rows), "image")
        if listed.skipped:
            raise listed.skipped[0]
        raw, looks, chances = self.see(listed.table)
        return dict(zip(rows.tolist(), map(Example, self.space.photos(raw, looks), chances), strict=True))

    def most_clicked(self, k: int = 10) -> pl.DataFrame:
        """The indexed photos that are most likely to be clicked, a product once. It is empty if there is no signal."""
        if self.clicks is None:
            raise UserError("the model", "It has no click rate.", "Train it with `clicks` and `impressions`.")
        ranked = self.index.items.sort("click_rate", descending=True, maintain_order=True)
        best = ranked.unique("key", keep="first", maintain_order=True).head(k if self.clicks.has_signal else 0)
        return best.select("id", "click_rate", "caption")

    def loss(self, table: Table, of: Self | None = None) -> Loss:
        return scoring.miss_rate(scoring.ranks(of or self, self.job, table))

    def naive_loss(self, table: Table) -> Loss:
        return scoring.miss_rate(scoring.untrained_ranks(self, table))

    def versus(self, champion: Self, table: Table) -> dict[str, tuple[Loss, Loss]]:
        losses = super().versus(champion, table)
        both = [(model, model.see(table, keep=True)) for model in (self, champion)]
        ours, theirs = (
            scoring.caption_loss(self.job, table, model.captioner(seen.looks, seen.chances)) for model, seen in both
        )
        losses["captions"] = ours, theirs
        rates = [
            scoring.click_loss(self.job, table, model.clicks(seen.looks))
            for model, seen in both
            if self.clicks and model.clicks
        ]
        return losses | ({"click rates": (rates[0], rates[1])} if len(rates) == 2 else {})

    def differs_from(self, champion: Model) -> str | None:
        if isinstance(champion, CatalogModel) and champion.clicks and not self.clicks:
            return "it gives a click rate and this version does not"
        return super().differs_from(champion)

    @property
    def loss_name(self) -> str:
        return "share of searches missed"

    def has_learned(self, table: Table) -> Array:
        listed = self.listed(table, self.columns[0])
        learned = np.zeros(len(table), bool)
        learned[listed.kept] = LearnedProducts(self.files[LEARNED]).covers(self.job, listed.table)
        return learned


MODEL = CatalogModel
