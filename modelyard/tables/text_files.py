"""Open a text file, which may be compressed, and name its encoding."""

import codecs
import gzip
import io
import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, cast

from modelyard.errors import UserError
from modelyard.tables.limits import MAX_ROW_BYTES, check_bytes
from modelyard.tables.options import ReadOptions
from modelyard.words import tell

UTF_8 = "utf-8"
UNICODE_ENCODINGS = [UTF_8, "utf-16"]
LEGACY_ENCODINGS = ["cp932", "cp1252"]
ENCODING_FIX = "Name its encoding with `read: {encoding: ...}` or --encoding, or save it as UTF-8."
BLOCK_BYTES = 1 << 18
EVIDENCE_LINES, MIN_KANA = 500, 4


def _opened(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def opened_text(path: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(_opened(path), "utf-8-sig" if encoding == UTF_8 else encoding, newline="")


def blocks(path: Path, source: str) -> Iterator[bytes]:
    """Yield the file's unpacked bytes, in blocks of whole lines."""
    with _opened(path) as file:
        for block in iter(lambda: file.read(BLOCK_BYTES) + file.readline(MAX_ROW_BYTES), b""):
            check_bytes(file.tell(), path, source)
            yield block


def encoding_of(path: Path, source: str, options: ReadOptions) -> str:
    """Return Python's name for the file's encoding. Valid UTF-8 is UTF-8, whatever the options say."""
    import charset_normalizer

    # Lines in ASCII read the same in every encoding, and would only drown out the others.
    lines = (line for block in blocks(path, source) if not block.isascii() for line in block.splitlines(keepends=True))
    content = b"".join(islice((line for line in lines if not line.isascii()), EVIDENCE_LINES))
    preferred = [*UNICODE_ENCODINGS, options.encoding or options.likely_encoding]
    matches = charset_normalizer.from_bytes(
        content + b" " * (len(content) % 2),  # A line of UTF-16 ends one byte after its line feed.
        cp_isolation=[*filter(None, preferred), *([] if options.encoding else LEGACY_ENCODINGS)],
        threshold=math.inf,
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    # Two-byte characters are rarely an accident. A few half-width kana often are, since £ and ° have their bytes.
    kana_penalty = 1 if sum(byte > 127 for byte in set(content)) < MIN_KANA else 0.25
    ranked = sorted(
        matches,
        key=lambda one: (
            round(one.chaos + kana_penalty * (one.encoding == "cp932" and not one.multi_byte_usage), 2),
            -one.multi_byte_usage,
        ),
    )
    valid = [codecs.lookup(name).name for match in ranked for name in match.could_be_from_charset]
    if not valid:
        tried = options.encoding or "UTF-16, CP932 or Windows-1252"
        raise UserError(source, f"The text is not in UTF-8, nor in {tried}.", ENCODING_FIX)
    encoding = next((name for name in preferred if name in valid), valid[0])
    if encoding not in (UTF_8, options.encoding):
        tell(f"{source} is read as {encoding}. If that is wrong, set `read: {{encoding: ...}}` or --encoding.")
    return encoding
