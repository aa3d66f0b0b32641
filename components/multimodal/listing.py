"""Check a table's photos, and list those that can be used with what is written about them."""

import html
from html.parser import HTMLParser
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL.Image import Resampling

from modelyard.components.multimodal import photos
from modelyard.components.multimodal.job import CatalogJob
from modelyard.errors import UserError
from modelyard.storage import digest
from modelyard.tables import cells
from modelyard.tables.columns import labels, mapped, numbers, python_values
from modelyard.tables.table import Array, Table
from modelyard.words import tell

PHOTO, LOCATION, CONTENT, THUMBNAIL = "__photo__", "__location__", "__content__", "__thumbnail__"
ID, PRODUCT = "__id__", "__product__"
MOST_BROKEN = 0.05
LISTED = 20
GLANCE_SIDE = 16


class Listing(NamedTuple):
    table: Table
    """The rows whose photos open, with each photo's digest, its location or content, and a thumbnail."""
    kept: Array
    """Which of the given rows those are."""
    glances: Array
    """Each photo as a few pixels."""
    skipped: list[UserError]


def _looked_at(source: photos.Source) -> tuple[str, bytes, Array]:
    picture = photos.decode(content := photos.read(source), 2 * photos.THUMBNAIL_SIDE)
    glance = np.asarray(picture.resize((GLANCE_SIDE, GLANCE_SIDE), Resampling.BOX))
    return digest(content), photos.thumbnail(picture), glance


def list_photos(job: CatalogJob, table: Table, sources: list[photos.Source] | None = None) -> Listing:
    assert job.image
    sources = photos.sources(table, job.image, job.image_folders) if sources is None else sources
    seen = photos.each(_looked_at, sources)
    kept = np.array([isinstance(one, tuple) for one in seen], bool)
    skipped = [
        photos.broken_cell(table, job.image, row, one) for row, one in enumerate(seen) if not isinstance(one, tuple)
    ]
    whole = [(source, *one) for source, one in zip(sources, seen, strict=True) if isinstance(one, tuple)]
    listed = (
        _filled_from_same_product(job, table)
        .take(kept)
        .with_columns(
            pl.Series(LOCATION, [row[0] if isinstance(row[0], str) else None for row in whole], pl.String),
            pl.Series(CONTENT, [row[0] if isinstance(row[0], bytes) else None for row in whole], pl.Binary),
            pl.Series(PHOTO, [row[1] for row in whole], pl.String),
            pl.Series(THUMBNAIL, [row[2] for row in whole], pl.Binary),
        )
    )
    return Listing(listed, kept, np.array([row[3] for row in whole]), skipped)


def report_skipped(skipped: list[UserError], rows: int, source: str, tolerated: int = 0) -> None:
    """List the broken photos, or stop if there are too many."""
    if len(skipped) > max(tolerated, MOST_BROKEN * rows) or 0 < rows == len(skipped):
        cause = f"{len(skipped):,} of {rows:,} photos are missing or broken, which is more than {MOST_BROKEN:.0%}."
        first = f"The first is at {skipped[0].place}. {skipped[0].cause}"
        raise UserError(source, f"{cause} {first}", "Replace them, or correct the paths.")
    for error in skipped[:LISTED]:
        tell(f"Skipped {error.place}: {error.cause}")
    if len(skipped) > LISTED:
        rows_left = ", ".join(error.place.rpartition(", column")[0].rpartition(" ")[2] for error in skipped[LISTED:])
        tell(f"Also skipped, in {source}: rows {rows_left}.")


def listed_sources(table: Table) -> list[photos.Source]:
    return [content or location for location, content in table.frame.select(LOCATION, CONTENT).iter_rows()]


class _PlainText(HTMLParser):
    """Collects the text of an HTML fragment, without its scripts and styles."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.feed(markup)
        self.close()

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


def _written(cell: object) -> str:
    """Shops' exports keep descriptions as HTML."""
    if isinstance(cell, list):
        return " ".join(map(_written, cell))
    text = cells.label(cell) or ""
    # Plain text may have words in angle brackets, such as <NEW>, which a parser would drop as tags.
    is_html = any(sign in text.lower() for sign in ("</", "<br", "<p>", "<img ", "<li>"))
    return " ".join((" ".join(_PlainText(text).pieces) if is_html else html.unescape(text)).split())


def _filled_from_same_product(job: CatalogJob, table: Table) -> Table:
    """An export often describes a product only in the first of its rows."""
    key = job.id and table.find(job.id)
    names = [table[name].name for name in (*job.text, *job.attributes) if table.find(name) and table[name].has_nulls()]
    if not key or not names:
        return table
    return table.with_columns(
        *table.frame.select(pl.col(name).fill_null(pl.col(name).drop_nulls().first().over(key)) for name in names)
    )


def texts(table: Table, names: list[str]) -> list[str]:
    """Each row's cells in those of the columns that the table has, as one text."""
    columns = [list(map(_written, python_values(table[name]))) for name in names if table.find(name)]
    return [" ".join(filter(None, row)) for row in zip(*columns, strict=True)] if columns else [""] * len(table)


def descriptions(job: CatalogJob, table: Table, columns: int | None = None) -> list[str]:
    """From the first of the text `columns`; or, for a row without text, its attributes."""
    written = zip(texts(table, job.text[:columns]), texts(table, job.attributes), strict=True)
    return [text or stated for text, stated in written]


def attribute_columns(job: CatalogJob, table: Table) -> dict[str, list[str | None]]:
    return {name: labels(table[name]) for name in job.attributes if table.find(name)}


def ids(job: CatalogJob, table: Table) -> pl.Series:
    """Without an `id`, an item is known by its photo's path or, failing that, its position."""
    assert job.image
    if job.id:
        if None in (keys := mapped(table[job.id], cells.label)):
            raise table.cell_error(job.id, keys.index(None), "The id is empty.", "Fill it in, or remove the row.")
        return table[job.id]
    return table[job.image] if table[job.image].dtype == pl.String else pl.Series(table.row_numbers - 1)


def click_counts(job: CatalogJob, table: Table) -> tuple[Array, Array]:
    assert job.clicks and job.impressions
    clicks, impressions = numbers(table, job.clicks), numbers(table, job.impressions)
    if (wrong := (clicks < 0) | (clicks > impressions)).any():
        row = int(wrong.argmax())
        cause = f"There cannot be {clicks[row]:g} clicks in {impressions[row]:g} impressions."
        raise table.cell_error(job.clicks, row, cause, "Correct the row, or check that the two keys are not swapped.")
    # An export leaves the clicks of a photo that was shown and never clicked empty.
    return np.nan_to_num(clicks), np.nan_to_num(impressions)
