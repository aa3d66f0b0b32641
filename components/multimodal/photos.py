"""Turn a cell of the image column into the picture that a person sees."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import polars as pl
from PIL import Image, ImageCms, ImageOps

from modelyard import locations
from modelyard.errors import UserError
from modelyard.tables.table import Table

Source = bytes | str | None
"""A photo's bytes, or its absolute location."""
T = TypeVar("T")

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
MOST_PIXELS = 89_000_000
WORKING_SIDE = 512
THUMBNAIL_SIDE = 160
READERS = 8


class BrokenPhoto(Exception):
    """Says what is wrong, in words that follow "The photo"."""


def sources(table: Table, column: str, folders: Sequence[str] = (".",)) -> list[Source]:
    """Relative paths start at the table's own folder or, if the photos are not there, at one of `folders`."""
    if table[column].dtype == pl.List:
        raise UserError(
            f"{table.source}, column {column!r}", "Its cells are lists.", "Give each photo a row, with the same id."
        )
    # Hugging Face's image columns hold a struct of bytes and a path.
    cells = [cell.get("bytes") or cell.get("path") if isinstance(cell, dict) else cell for cell in table[column]]
    cells = [cell if isinstance(cell, bytes) else str("" if cell is None else cell).strip() or None for cell in cells]
    paths = [cell for cell in cells if isinstance(cell, str)]
    if not paths:
        return cells
    tried = paths[:: max(1, len(paths) // 10)]
    starts = dict.fromkeys(locations.joined(".", start) for start in (locations.folder_of(table.source), *folders))
    start = max(starts, key=lambda folder: sum(locations.exists(locations.joined(folder, path)) for path in tried))
    return [locations.joined(start, cell) if isinstance(cell, str) else cell for cell in cells]


def sent(table: Table, column: str) -> list[Source]:
    """A request's images are base64. No cell of one is ever taken for a path or an address."""

    def decoded(row: int, cell: Any) -> bytes:
        try:
            return base64.b64decode("".join(cell.split()), validate=True)
        except (AttributeError, ValueError):
            fix = "Send the file's bytes in base64; a server reads no path and fetches no address."
            raise table.cell_error(column, row, "This is not an image in base64.", fix) from None

    return [decoded(row, cell) for row, cell in enumerate(table[column].to_list())]


def read(source: Source) -> bytes:
    if not source:
        raise BrokenPhoto("is missing: the cell is empty")
    try:
        return source if isinstance(source, bytes) else locations.read_bytes(source)
    except (OSError, ValueError) as error:
        raise BrokenPhoto(f"cannot be read ({getattr(error, 'strerror', error)}: {str(source)[-200:]})") from None


def decode(content: bytes, side: int = WORKING_SIDE) -> Image.Image:
    """Upright, in sRGB, on white where it was transparent, and no larger than `side`."""
    try:
        opened = Image.open(io.BytesIO(content), formats=FORMATS)
        if opened.width * opened.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        opened.draft(None, (side, side))
        picture = _in_colour(ImageOps.exif_transpose(opened))
    except Image.DecompressionBombError:
        raise BrokenPhoto(f"has more than {MOST_PIXELS // 10**6} million pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError):
        raise BrokenPhoto("is damaged, or is no JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF image") from None
    picture.thumbnail((side, side))
    return picture


def _in_colour(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit greys to white.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    profile = picture.info.get("icc_profile")
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    picture = picture if picture.mode == "CMYK" else picture.convert("RGB")
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
        except ImageCms.PyCMSError:
            pass  # Viewers also ignore a profile that does not fit its picture.
    return picture.convert("RGB")


def thumbnail(picture: Image.Image) -> bytes:
    small, picture = io.BytesIO(), picture.copy()
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    picture.save(small, "JPEG", quality=75, icc_profile=None)
    return small.getvalue()


def each(function: Callable[[Source], T], photos: Iterable[Source]) -> list[T | BrokenPhoto]:
    """`function` of each photo, several at a time. A broken one keeps its place, so no row's data shifts."""

    def tried(source: Source) -> T | BrokenPhoto:
        try:
            return function(source)
        except BrokenPhoto as broken:
            return broken

    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(tried, photos))


def broken_cell(table: Table, column: str, position: int, broken: BrokenPhoto) -> UserError:
    return table.cell_error(column, position, f"The photo {broken}.", "Replace it.")
