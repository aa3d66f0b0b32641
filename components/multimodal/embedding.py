"""Raw features of photos and texts. Each is worked out once for an encoder, and kept under its content's digest."""

import contextlib
import os
import threading
import time
import zipfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL.Image import Image

from modelyard import locations
from modelyard.components.multimodal import photos
from modelyard.components.multimodal.job import CatalogJob
from modelyard.errors import UserError
from modelyard.storage import digest, home
from modelyard.tables.table import Array
from modelyard.words import tell

if TYPE_CHECKING:
    from modelyard.components.multimodal.frozen_networks import Network

CACHE = "MODELYARD_EMBEDDINGS"
"""The variable that moves the cache, for steps that share a bucket but no disk."""
RECIPE = 1
"""Goes up when the same photo and weights would give other features."""
SECONDS_BETWEEN_SAVES = 10
FEWEST_WORTH_LOOKING_UP = 16

Known = dict[str, Array]


def text_key(text: str) -> str:
    return digest(f"text {text.lower()}")


def save(path: Path, known: Known) -> None:
    widths = np.array([len(vector) for vector in known.values()])
    values = np.concatenate([np.zeros(0, np.float16), *known.values()])
    with path.open("wb") as file:
        np.savez(file, keys=np.array(list(known), "S"), ends=np.cumsum(widths, dtype=np.int64), values=values)


def load(path: Path, wanted: set[str] | None = None) -> Known:
    with path.open("rb") as file, np.load(file) as saved:
        keys = saved["keys"].astype(str).tolist()
        if wanted is not None and wanted.isdisjoint(keys):
            return {}
        vectors = zip(keys, np.split(saved["values"], saved["ends"])[:-1], strict=True)
    return {key: vector for key, vector in vectors if wanted is None or key in wanted}


class Embedder:
    """`keep` adds to the cache. Only training and indexing do, so that shoppers' queries are never stored."""

    def __init__(self, job: CatalogJob) -> None:
        self.job, self.known = job, Known()
        root = os.environ.get(CACHE) or str(home() / "cache/embeddings")
        self.folder = locations.joined(root, f"{RECIPE}-{job.revision}")
        self._working = threading.Lock()

    @cached_property
    def network(self) -> "Network":
        return _shared_network(self.job.encoder, self.job.revision)

    def take_in(self, paths: Iterable[Path]) -> None:
        for path in paths:
            self.known |= load(path)

    def photos(self, keys: Sequence[str], sources: Sequence[photos.Source], keep: bool = False) -> Array:
        """(photos, features). The sources have been checked, and `keys` are their contents' digests."""

        def picture(position: int) -> Image:
            with contextlib.suppress(photos.BrokenPhoto):
                if digest(content := photos.read(sources[position])) == keys[position]:
                    return photos.decode(content)
            raise UserError(str(sources[position])[:300], "This photo changed while it was in use.", "Try again.")

        def compute(positions: list[int]) -> Array:
            with ThreadPoolExecutor(photos.READERS) as pool:
                return self.network.photos(list(pool.map(picture, positions)))

        return self._vectors(keys, compute, keep, "photos")

    def texts(self, texts: Sequence[str], keep: bool = False) -> Array:
        keys = [text_key(text) for text in texts]
        return self._vectors(keys, lambda rows: self.network.texts([texts[row] for row in rows]), keep, "texts")

    def _vectors(self, keys: Sequence[str], compute: Callable[[list[int]], Array], keep: bool, what: str) -> Array:
        found = {key: self.known[key] for key in keys if key in self.known}
        if len(wanted := set(keys) - set(found)) >= (1 if keep else FEWEST_WORTH_LOOKING_UP):
            found |= self._cached(wanted)
        if missing := list({key: position for position, key in enumerate(keys) if key not in found}.values()):
            with self._working:
                found |= self._computed(keys, missing, compute, keep, what)
        return np.array([found[key] for key in keys], np.float32)

    def _cached(self, wanted: set[str]) -> Known:
        found = Known()
        for location in locations.files_under(self.folder):
            with contextlib.suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):  # Embed those again.
                found |= load(locations.local_copy(location), wanted)
        return found

    def _computed(
        self, keys: Sequence[str], missing: list[int], compute: Callable[[list[int]], Array], keep: bool, what: str
    ) -> Known:
        from modelyard.components.multimodal.frozen_networks import batch_size

        self.network  # noqa: B018 (Loading is no part of the rate that is shown.)
        done, unsaved, size = Known(), Known(), batch_size()
        started = saved = time.perf_counter()
        for first in range(0, len(missing), size):
            batch = missing[first : first + size]
            # Rounded as the cache rounds them, so that a cached run equals a fresh one.
            unsaved |= zip((keys[position] for position in batch), compute(batch).astype(np.float16), strict=True)
            now = time.perf_counter()
            if now - saved < SECONDS_BETWEEN_SAVES and first + size < len(missing):
                continue
            if keep:
                with locations.written(f"{self.folder}/{digest(''.join(unsaved))[:32]}.npz") as draft:
                    save(draft, unsaved)
            done, unsaved, saved = done | unsaved, Known(), now
            if keep or now - started > SECONDS_BETWEEN_SAVES:
                rate = len(done) / (now - started)
                tell(f"Embedded {len(done):,} of {len(missing):,} new {what}, {rate:.0f} a second.")
        return done


@lru_cache(maxsize=2)
def _shared_network(encoder: str, revision: str | None) -> "Network":
    """Versions of a model mostly share their encoder, which takes seconds to load and most of a gigabyte."""
    from modelyard.components.multimodal.frozen_networks import load_network

    return load_network(CatalogJob(kind="catalog", data="", encoder=encoder, revision=revision))
