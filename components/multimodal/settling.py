"""Check a catalog job against its tables, and fill in what it leaves open."""

import contextlib
import re

import polars as pl

from modelyard.components.features.inference import ID_NAME, column_type
from modelyard.components.features.splits import PreviousSplit, with_holdout_period
from modelyard.components.multimodal import encoders, listing
from modelyard.components.multimodal.caption_names import BRAND
from modelyard.components.multimodal.job import CatalogJob
from modelyard.components.multimodal.model import CatalogModel
from modelyard.components.multimodal.splitting import LEARNED, LearnedProducts, row_times
from modelyard.errors import UserError, quoted
from modelyard.extras import require
from modelyard.tables.table import Table
from modelyard.words import tell

PHOTO_PATH = r"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|avif)\s*$"
PRODUCT_ID = re.compile("(?i)^id$|sku|product|item|商品|品番")
PHOTO_ID = re.compile("(?i)photo|image|画像|type|category")
TITLE = re.compile("(?i)title|name|商品名|タイトル")
FEWEST_DESCRIBED = 30
MOST_INFERRED_VALUES = 150


def settle(job: CatalogJob, champion: CatalogModel | None) -> CatalogJob:
    require("catalog")
    require("catalog-training")
    table = job.table("data")
    job = _with_columns(job.with_headers(table), table, champion.job if champion else None)
    assert job.image
    if (described := sum(map(bool, listing.descriptions(job, table)))) < FEWEST_DESCRIBED:
        fix = f"At least {FEWEST_DESCRIBED} are needed. Name the columns under `text` and `attributes`."
        raise UserError(table.source, f"Only {described} rows have text or attributes to learn from.", fix)
    for given in map(job.table, job.photo_tables):
        given.require(filter(None, (job.id, job.image)))
        listing.ids(job, given)
        if not len(given):
            raise UserError(given.source, "The table has no rows.", "Check the export.")
    if "holdout" in job.inputs():
        job.table("holdout").require(filter(None, (*job.text, job.group, job.clicks, job.impressions)))
    if job.clicks:
        listing.click_counts(job, table)
    job = job.replacing(revision=encoders.current_revision(job))
    if job.word_vectors and encoders.reads_text(job):
        raise job.error("word_vectors", "This encoder reads text by itself.", "Leave it out, or set `encoder: linear`.")
    if not job.time:
        return job
    previous = PreviousSplit(champion.job, LearnedProducts(champion.files[LEARNED]).last_time) if champion else None
    return with_holdout_period(job, *row_times(job, table), previous)


def _holds_photos(column: pl.Series) -> bool:
    if column.dtype == pl.String:
        return 2 * column.str.contains(PHOTO_PATH).sum() > len(column)
    return column.dtype == pl.Binary or (isinstance(column.dtype, pl.Struct) and "bytes" in column.struct.fields)


def _with_columns(job: CatalogJob, table: Table, champion: CatalogJob | None) -> CatalogJob:
    def inherited(key: str) -> list[str]:
        names = getattr(champion, key, None) or []
        names = [table.find(name) for name in ([names] if isinstance(names, str) else names)]
        return [name for name in names if name and name not in job.ignore]

    free = [name for name in table.frame.columns if name not in job.ignore]
    photo_columns = [name for name in free if _holds_photos(table[name])]
    if not job.image:
        found = inherited("image") or photo_columns
        if len(found) != 1:
            cause = f"Each of {quoted(found)} holds photos." if found else "No column holds photos or their paths."
            raise UserError(table.source, cause, "Name the column under `image`.")
        job = job.replacing(image=found[0])
        tell(f"The photos are in {job.image!r}.")
    named_ids = [name for name in free if ID_NAME.search(name) or re.fullmatch("(?i)sku|品番", name)]
    filled = [name for name in named_ids if not table[name].has_nulls()]
    # A product's id may repeat over its photos. Any other id that repeats is a brand's or a shop's.
    products = [name for name in filled if PRODUCT_ID.search(name) and not PHOTO_ID.search(name)]
    distinct = products or [name for name in filled if table[name].is_unique().all()]
    if not job.id and (found := inherited("id") if champion else distinct):
        job = job.replacing(id=found[0])
        tell(f"Items are known by {job.id!r}.")
    if job.text or job.attributes:
        return job
    text, attributes = inherited("text"), inherited("attributes")
    if not text and not attributes:
        taken = {job.id, job.group, job.time, job.clicks, job.impressions, *photo_columns, *named_ids}
        text, attributes = _written_columns(table, [name for name in free if name not in taken])
    tell(f"The text is {quoted(text) or 'missing'}, and the attributes are {quoted(attributes) or 'none'}.")
    return job.replacing(text=text, attributes=attributes)


def _written_columns(table: Table, names: list[str]) -> tuple[list[str], list[str]]:
    """Columns of words: those with a few values that repeat are attributes, and the others are text."""
    text, attributes = list[str](), list[str]()
    for name in names:
        with contextlib.suppress(UserError):
            is_words = table[name].dtype in (pl.String, pl.Categorical, pl.Enum)
            if is_words and column_type(table, name) in ("category", "text", "id"):
                values, column = table[name].drop_nulls().n_unique(), table[name].cast(pl.String)
                if values > 1 and not column.str.contains("://").any():
                    (attributes if values <= min(MOST_INFERRED_VALUES, len(table) / 5) else text).append(name)

    def order(name: str) -> tuple[bool, bool, float]:
        """The title first, since captions imitate it: by its name, or else as the shortest that has several words."""
        column = table[name].cast(pl.String).drop_nulls()
        is_wordy = 2 * column.str.contains(r"\S\s+\S|[^\x00-\x7f]").sum() > len(column)
        return not TITLE.search(name) or bool(BRAND.search(name)), not is_wordy, float(column.str.len_chars().sum())

    return sorted(text, key=order), attributes
